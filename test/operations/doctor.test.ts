import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { MAX_CALL_BYTES, MAX_CALL_KEYS } from "../../packages/cache/src/coherence/limits.ts";
import { streamMapping } from "../../packages/cache/src/wiring.ts";
import { listen } from "../../packages/local/src/http.ts";
import { services, useServices } from "../library/world.ts";
import { alterScripts, createStage, examine, starting } from "./operator.ts";

useServices();

const withQueue = () => ({ env: { UNSTALE_RETRY_QUEUE_URL: services.env.UNSTALE_RETRY_QUEUE_URL } });

describe("doctor", () => {
  it("passes a healthy stage without touching its items, and admits what it cannot check", async () => {
    const stage = await createStage(withQueue());
    services.queue.maxWaitSeconds = 0;
    const retries = services.connectRetries(stage.world.cache("retry").retryHandler());
    onTestFinished(() => retries.stop());

    const { code, "stream wiring": wiring, ...others } = await examine(stage);

    expect(code).toBe(0);
    expect(wiring).toEqual(starting("skipped: .*no Lambda API"));
    expect(Object.values(others)).toEqual(Array(12).fill(starting("ok")));
    const calls = (operation) => services.table.calls({ table: stage.world.name, operation });
    expect(calls()).toBe(calls("DescribeTable"));
  });

  it("fails when nothing reads the retry queue", async () => {
    const result = await examine(await createStage(withQueue()), " --wait 100ms");
    expect(result).toMatchObject({ code: 1, "retry handler": starting("failed") });
  });

  it.each([
    ["keeps an entry that was invalidated", /^redis.call\("DEL", unpack\(doomed.*$/m],
    ["does not log a watched write", "Change.log(Call, logged)"],
    ["forgets a watch that it has granted", /^redis.call\("ZADD", key, "GT".*$/m],
  ])("fails on a Redis that %s", async (_fault, step) => {
    const stage = await createStage();
    alterScripts((script) => script.replace(step, ""));
    expect(await examine(stage)).toMatchObject({ code: 1, "write then read": starting("failed: .*old value") });
  });

  it("holds a watched copy also from further away than a lease", async () => {
    const stage = await createStage();
    // With no lease on record the doctor takes 100 ms. Its other checks have a namespace of their own, and stay quick.
    services.bridge.intercept(({ body: [command] }) => (command[3].includes(":doctor:") ? undefined : sleep(110)));
    alterScripts((script) => script.replace("Change.log(Call, logged)", ""));
    expect((await examine(stage))["write then read"]).toEqual(starting("failed: .*old value, from memory"));
  });

  it("fails on a Redis whose Lua takes only small batches, and leaves the fleet's cache alone", async () => {
    const stage = await createStage();
    const smallStack = `local unpack = function(list, from, to)
      if (to or #list) - (from or 1) >= 900 then error("registry overflow") end
      return unpack(list, from, to)
    end `;
    alterScripts((script) => smallStack + script);

    const { code, "full batch": batch, ...others } = await examine(stage);

    expect([code, batch]).toEqual([1, starting("failed: .*registry overflow")]);
    expect(others).toMatchObject({ scripts: starting("ok"), "write then read": starting("ok") });
  });

  it("sends the most keys and bytes that the library does, and leaves nothing more for ever each time", async () => {
    const stage = await createStage();
    const most = { keys: 0, bytes: 0 };
    services.bridge.intercept(({ body: [command] }) => {
      most.keys = Math.max(most.keys, Number(command[2]));
      most.bytes = Math.max(most.bytes, command.join("").length);
    });

    expect((await examine(stage))["full batch"]).toEqual(starting("ok"));

    expect(most.keys).toBeGreaterThan(MAX_CALL_KEYS);
    expect(most.bytes).toBeGreaterThan(MAX_CALL_BYTES);
    const scratch = await services.redis.command("KEYS", `${stage.world.namespace}:doctor:*`);
    const lives = await Promise.all(scratch.map((key) => services.redis.command("PTTL", key)));
    const lasting = scratch.filter((_, i) => lives[i] === -1).map((key) => /}:([a-z]+)/.exec(key)[1]);
    // These have fixed names, so each run writes over the last one's.
    expect(new Set(lasting)).toEqual(new Set(["head", "facts", "watches", "journal", "log"]));
  });

  it("fails on a Redis that lets a lagging replica run a script that is sent by hash", async () => {
    const stage = await createStage();
    const lagging = (script) => script.replace('redis.call("GET", KEYS[1]) or ""', '"1"');
    alterScripts((script, command) => (command === "EVALSHA" ? lagging(script) : script));
    expect(await examine(stage)).toMatchObject({ code: 1, "reads by hash": starting("failed: .*latest write") });
  });

  it.each([
    ["grants a lock twice", /if ahead ?== ?0 then/, "if true then"],
    ["keeps a released lock", "Lines.save(Lines.mode, 0)", ""],
  ])("fails on a Redis that %s", async (_fault, sound, broken) => {
    const stage = await createStage();
    alterScripts((script) => script.replace(sound, broken));
    expect(await examine(stage)).toMatchObject({ code: 1, scripts: starting("failed: a lock") });
  });

  it("names a wrong token, prints no secret, and goes on with the other checks", async () => {
    const result = await examine(await createStage({ env: { UPSTASH_REDIS_REST_TOKEN: "wrong-token" } }));

    expect(result).toMatchObject({ code: 1, redis: starting("failed: .*401"), table: starting("ok") });
    expect(result["write then read"]).toEqual(starting("skipped"));
    expect(JSON.stringify(result)).not.toContain("wrong-token");
  });

  const sound = {
    FunctionArn: "arn:aws:lambda:eu-west-1:1:function:stream",
    State: "Enabled",
    StartingPosition: streamMapping.startingPosition,
    FunctionResponseTypes: streamMapping.functionResponseTypes,
    DestinationConfig: { OnFailure: { Destination: "arn:aws:sqs:eu-west-1:1:retries" } },
  };

  it.each([
    ["ok: stream reads", [sound]],
    ["failed: no function reads", []],
    ["failed: .*is Disabled", [{ ...sound, State: "Disabled" }]],
    ["failed: .*lacks ReportBatchItemFailures", [{ ...sound, FunctionResponseTypes: [] }]],
    ["warning: .*starts at LATEST", [{ ...sound, StartingPosition: "LATEST" }]],
    ["warning: no function that reads", [{ ...sound, FunctionArn: "arn:aws:lambda:eu-west-1:1:function:foreign" }]],
  ])("judges the stream's mappings: %s", async (verdict, EventSourceMappings) => {
    const lambda = await listen({ maxBytes: 1000 }, async ({ url }, _body, response) => {
      const UNSTALE_NAMESPACE = url.includes("foreign") ? "another" : stage.world.namespace;
      const reply = url.includes("mappings")
        ? { EventSourceMappings }
        : { Environment: { Variables: { UNSTALE_NAMESPACE } } };
      response.end(JSON.stringify(reply));
    });
    onTestFinished(() => lambda.close());
    const stage = await createStage({ env: { AWS_ENDPOINT_URL_LAMBDA: lambda.url } });

    expect((await examine(stage))["stream wiring"]).toEqual(starting(verdict));
  });
});
