import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from "vitest";
import { alterScripts, createOperator, starting, startQuietCloud } from "./operator.ts";

const PROMISE = "a read sees every write that has returned";
const STREAM = "the stream brings an outside write";
const CLEAN = "no test product is left";

/** A pool prefers the container that was used last, so which others a few reads reach would be left to chance. */
function takeTurns(pool) {
  const invoke = pool.invoke.bind(pool);
  let turn = 0;
  pool.invoke = (event) => invoke(event, pool.names[turn++ % pool.names.length]);
}

let cloud;
let stack;
beforeAll(async () => {
  cloud = await startQuietCloud({ maxContainers: 3 });
  takeTurns(cloud.functions.api);
  cloud.services.queue.maxWaitSeconds = 0;
  stack = JSON.parse(readFileSync(join(dirname(cloud.logFile), "stack.json"), "utf8"));
  // Each container starts and loads the AWS SDK now, and not within the time that the command gives a trial.
  const remove = { method: "DELETE", headers: { authorization: `Bearer ${stack.apiKey}` } };
  await Promise.all(cloud.functions.api.names.map((name) => fetch(`${cloud.url}/products/${name}`, remove)));
});
afterEach(() => {
  cloud.services.heal();
  cloud.stream.paused = false;
});
afterAll(() => cloud.stop());

const products = async () => (await cloud.services.dynamo.send(new ScanCommand({ TableName: "products" }))).Items;

/** Runs the command on the stage as `sst deploy` describes it. */
function smokeDeployed(outputs, shell) {
  const operator = createOperator();
  const { url, productsTable, env } = stack;
  operator.save(".sst/outputs.json", { url, productsTable, namespace: env.UNSTALE_NAMESPACE, ...outputs });
  for (const name of ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]) vi.stubEnv(name, env[name]);
  return operator.unstale("smoke", { env: { ...env, UNSTALE_NAMESPACE: "", ...shell } });
}

/** Without Redis's token the checks of the services are left out. */
function local(env = { UPSTASH_REDIS_REST_TOKEN: "" }) {
  const operator = createOperator();
  operator.save(".local/stack.json", { ...stack, env: { ...stack.env, ...env } });
  return operator;
}

async function smoke({ unstale }, more = "") {
  const { code, json } = await unstale(`smoke --json --readers 3 --writes 2${more}`);
  const findings = json.findings.map(({ assumption, verdict, detail }) => [assumption, `${verdict}: ${detail}`]);
  return { code, ...json, ...Object.fromEntries(findings) };
}

describe("smoke", () => {
  it("confirms all that it can on a sound stage, admits the rest, and leaves no product", async () => {
    const { code, containers, findings, latencies } = await smoke(local({}));

    const unconfirmed = findings.filter(({ verdict }) => verdict !== "confirmed");
    expect(unconfirmed).toMatchObject(
      [/failover/, /clocks/, /Redis is down/].map((about) => ({ assumption: expect.stringMatching(about) })),
    );
    expect([code, containers, await products()]).toEqual([0, 3, []]);
    expect(latencies.map(({ call }) => call)).toEqual(
      expect.arrayContaining(["read from memory, no round trip", "write that waited", "reservation"]),
    );
  });

  it("fails if the stream is not read, and tells of an index that lags", async () => {
    cloud.stream.paused = true;
    cloud.services.table.indexLagMs = Infinity;
    const result = await smoke(local(), " --writes 1 --wait 100ms");
    expect(result).toMatchObject({ code: 1, [PROMISE]: starting("confirmed: 0 stale"), [STREAM]: starting("FAILED") });
    expect(result["a global index lags less than 3 s"]).toEqual(starting("not confirmed: .*lacked a write"));
    expect(await products()).toEqual([]);
  });

  it("on Ctrl-C waits for the write that is under way, and then deletes its product", async () => {
    const operator = local();
    const create = cloud.services.table.hold(
      ({ operation, caller }) => operation === "TransactWriteItems" && caller.startsWith("api"),
    );
    const running = smoke(operator);
    await create.reached;
    operator.signals.emit("SIGINT");
    create.release();

    expect(await running).toMatchObject({ code: 1, interrupted: true, [CLEAN]: "confirmed: 1 product deleted" });
    expect([await products(), operator.signals.eventNames()]).toEqual([[], []]);
  });

  it("fails on a stale read, and deletes from the table what the API cannot", async () => {
    alterScripts((script) => script.replace("Change.log(Call, logged)", ""), cloud.services);
    const { table } = cloud.services;
    table.fail("error", ({ operation, caller }) => operation === "DeleteItem" && caller !== "outside");
    const { code, findings } = await smoke(local(), " --writes 20");

    const failures = findings.filter(({ verdict }) => verdict === "FAILED");
    expect([code, failures]).toMatchObject([
      1,
      [{ detail: expect.stringMatching(/STALE READ.* from (memory|filter)/) }],
    ]);
    expect([table.calls({ operation: "DeleteItem", caller: "outside" }) > 0, await products()]).toEqual([true, []]);
  });

  it("fails if the functions cannot reach Redis, although no read is stale", async () => {
    cloud.services.bridge.fail("error");
    const { code, findings } = await smoke(local(), " --writes 1");
    const failures = findings.filter(({ verdict }) => verdict === "FAILED");
    expect([code, failures]).toMatchObject([1, [{ detail: expect.stringMatching(/Redis/) }]]);
  });

  it.each([
    ["without a key", {}, {}, "Set API_KEY"],
    ["with a key that is no header's value", {}, { API_KEY: "a-secret\nof-two-lines" }, "Set API_KEY"],
    ["with a wrong key", {}, { API_KEY: "a-secret-that-the-stage-lacks" }, "answered 401"],
    ["without a URL", { url: "" }, { API_KEY: "a-secret" }, "No API is named"],
    ["with a URL that is not https", { url: "ftp://127.0.0.1" }, { API_KEY: "a-secret" }, "must start with https://"],
  ])("does not start %s", async (_how, outputs, env, remedy) => {
    const { code, err } = await smokeDeployed(outputs, env);
    expect([code, err]).toEqual([2, expect.stringContaining(remedy)]);
    expect(err).not.toContain("a-secret");
  });

  it("asks before it writes to a deployed stage", async () => {
    const { code, err } = await smokeDeployed({}, { API_KEY: stack.apiKey });
    expect([code, err]).toEqual([2, expect.stringContaining("pass --yes")]);
  });
});
