import { describe, expect, it, onTestFinished } from "vitest";
import { eventually, services, useServices, watch } from "../library/world.ts";
import { manyRows, openDesk } from "../transfer/desk.ts";
import { alterScripts, controlItem, createStage, examine, starting } from "./operator.ts";

useServices({ shards: 3 });

const keys = Array.from({ length: 40 }, (_, i) => ({ id: `k${i}` }));
const putAll = ({ outside }, v) => Promise.all(keys.map((key) => outside.put({ ...key, v })));
const versions = async (table) => [...new Set((await table.getMany(keys)).map((item) => item?.v))];

/** The settings of a container, and of the command, that list these shards. */
function listing(caller, ...numbers) {
  const bridges = numbers.map((n) => services.shards[n].bridge);
  const url = bridges.map((bridge) => bridge.url).join(", ");
  const token = bridges.map((bridge) => bridge.tokenFor(caller)).join(", ");
  return { options: { redis: { url, token } }, env: { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: token } };
}

describe("on three shards", () => {
  it("the commands warm, inspect, audit, clear and filter each of them", async () => {
    const { world, table, unstale } = await createStage({ tableOptions: { stream: true, filter: true } });
    await putAll(world, 1);

    expect((await unstale("warm --scan 100 --json")).json).toMatchObject({ loaded: 40 });
    expect(new Set((await table.readMany(keys)).map(({ tier }) => tier))).toEqual(new Set(["redis"]));
    await putAll(world, 2);
    const { json: report } = await unstale("inspect k0 --json");
    expect(report).toMatchObject({ cached: "item", matches: false });
    expect(await services.shards[report.shard - 1].redis.command("EXISTS", report.redisKey)).toBe(1);

    expect((await unstale("audit --all --recheck-after 1ms --json")).json).toMatchObject({ mismatches: 40 });
    expect(await versions(table)).toEqual([2]);
    await putAll(world, 3);
    await unstale("clear --yes");
    expect(await versions(table)).toEqual([3]);

    expect((await unstale("filter rebuild --rate 0.001 --json")).json).toMatchObject({ outcome: "rebuilt", keys: 40 });
    expect((await table.rebuildFilter()).outcome).toBe("current");
  });

  it("the audit repairs what it can reach before it fails for a shard that is down", async () => {
    const { world, table } = await createStage();
    await table.getMany(keys);
    await putAll(world, 1);
    const { cache } = world.container("auditor");
    services.shards[1].bridge.cutOff("auditor", "reset");

    await expect(cache.auditHandler({ recheckAfter: "1ms" })()).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });

    const unreached = await services.shards[1].redis.command("KEYS", `${world.namespace}:*:entry:*`);
    const repaired = (await table.getMany(keys)).filter(Boolean);
    expect([repaired.length, unreached.length > 0]).toEqual([keys.length - unreached.length, true]);
    expect(cache.events).toContainEqual(expect.objectContaining({ type: "audit", mismatches: repaired.length }));
  });

  it("the doctor checks each, and names the one that fails", async () => {
    const stage = await createStage({ env: { UNSTALE_RETRY_QUEUE_URL: services.env.UNSTALE_RETRY_QUEUE_URL } });
    services.queue.maxWaitSeconds = 0;
    const retries = services.connectRetries(stage.world.cache("retry").retryHandler());
    onTestFinished(() => retries.stop());
    alterScripts((script) => script.replace(/^redis.call\("DEL", unpack\(doomed.*$/m, ""), services.shards[2]);
    alterScripts((script) => script.replace('redis.call("TIME")[1]', "$& + 90"), services.shards[1]);
    expect(await examine(stage, " --wait 1ms")).toMatchObject({
      clocks: starting("failed: .*must agree within a minute"),
      "full batch": starting("failed: shard 3: [^;]*$"),
      "write then read": starting("failed: shard 3: .*old value"),
    });

    services.heal();
    expect(await examine(stage)).toMatchObject({
      code: 0,
      "full batch": starting("ok: each of 3 shards"),
      clocks: starting("ok: the 3 shards"),
      "retry handler": starting("ok"),
    });

    services.shards[1].bridge.fail("error");
    expect((await examine(stage)).redis).toEqual(starting("failed: shard 2: HTTP 500$"));
  });

  it.each([
    ["fewer", [0, 1], "is 3 in the containers and 2 here"],
    ["reordered", [0, 2, 1], "database 2 of 3 is not the one"],
  ])("a tool with %s shards is refused before it changes anything", async (_how, numbers, cause) => {
    const stage = await createStage({ env: listing("operator", ...numbers).env });
    const { generation } = await controlItem(stage.world);
    const refusal = { code: 2, err: expect.stringContaining(cause) };

    for (const line of ["inspect a", "invalidate a", "clear -y", "warm a", "audit", "filter rebuild --rate 0.01"]) {
      expect(await stage.unstale(line)).toMatchObject(refusal);
    }
    expect(await examine(stage)).toMatchObject({ fleet: starting("failed"), "write then read": starting("skipped") });
    const desk = await openDesk(services, stage.world.name);
    expect(await desk.load(manyRows(1), `--stack ${stage.folder}/.local/stack.json`)).toMatchObject(refusal);

    expect([(await controlItem(stage.world)).generation, await desk.items()]).toEqual([generation, []]);
  });

  it("a tool may reach the same databases by other names", async () => {
    const UPSTASH_REDIS_REST_URL = services.env.UPSTASH_REDIS_REST_URL.replaceAll("127.0.0.1", "localhost");
    const { table, unstale } = await createStage({ env: { UPSTASH_REDIS_REST_URL } });
    await table.getMany(keys);
    expect((await unstale("audit --all --json")).json).toMatchObject({ checked: 40 });
  });

  it("an import is seen by a container that watches its products", async () => {
    const { world, table, folder } = await createStage();
    const products = Array.from({ length: 9 }, (_, i) => ({ id: `p${i}` }));
    for (const key of products) await watch(table, key);
    const desk = await openDesk(services, world.name);

    expect(await desk.load(manyRows(9), `--stack ${folder}/.local/stack.json`)).toMatchObject({ code: 0, created: 9 });
    expect(await table.getMany(products)).toMatchObject(products);
  });
});

// The steps of docs/operations.md.
describe("adding a shard", () => {
  const TRUST_MS = 1000;

  /** A stage on two shards with a warm cache, and a container of the deployment that adds the third. */
  async function deployment() {
    const stage = await createStage({ options: { ...listing("app", 0, 1).options, trust: `${TRUST_MS}ms` } });
    await putAll(stage.world, 0);
    await stage.table.getMany(keys);
    await watch(stage.table, keys[0]);
    return { ...stage, before: stage.table, after: stage.world.container("new", {}, listing("new", 0, 1, 2).options) };
  }

  /** Each writes while the other reads. Returns how long the writes took. */
  async function takeTurns({ before, after }): Promise<number[]> {
    const times = [];
    for (const [v, writer, reader] of [
      [1, after, before],
      [2, before, after],
    ]) {
      await reader.getMany(keys);
      const startedAt = performance.now();
      await writer.putMany(keys.map((key) => ({ ...key, v })));
      times.push(performance.now() - startedAt);
      expect(await versions(reader)).toEqual([v]);
    }
    return times;
  }

  async function expectThreeShardsInUse(stage) {
    expect((await stage.unstale("warm --scan 100 --json")).json).toMatchObject({ loaded: keys.length });
    await eventually(async () => {
      const readings = await stage.world.container("later", {}, listing("later", 0, 1, 2).options).readMany(keys);
      expect(new Set(readings.map(({ tier, value }) => `${tier} ${value.v}`))).toEqual(new Set(["redis 2"]));
    });
    expect(await services.shards[2].redis.command("KEYS", `${stage.world.namespace}:*:entry:*`)).not.toEqual([]);
  }

  it("without the bypass is never stale, but makes writes wait out the other list's trust", async () => {
    const stage = await deployment();
    expect(Math.min(...(await takeTurns(stage)))).toBeGreaterThanOrEqual(TRUST_MS);

    await eventually(async () => {
      await stage.after.get({ id: "the last old container has gone" });
      expect(await controlItem(stage.world)).toMatchObject({ shards: { N: "3" } });
    });
    await expectThreeShardsInUse(stage);
  });

  it("under the bypass lets the doctor try the new list, and takes nothing over until the end", async () => {
    const stage = await deployment();
    await stage.unstale("bypass on --yes");
    const { generation } = await controlItem(stage.world);
    expect(await examine(stage)).toMatchObject({ code: 0, "full batch": starting("ok: each of 3") });

    await takeTurns(stage);
    const { generation: later, takingOver } = await controlItem(stage.world);
    expect([later, takingOver]).toEqual([generation, undefined]);

    await stage.unstale("bypass off --yes");
    await stage.after.get({ id: "the first request" });
    await expectThreeShardsInUse(stage);
  });
});
