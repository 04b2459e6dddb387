import { describe, expect, it, onTestFinished } from "vitest";
import { streamMapping } from "../../packages/cache/src/wiring.ts";
import { listen } from "../../packages/local/src/http.ts";
import { services, useServices } from "../library/world.ts";
import { createStage } from "./operator.ts";

useServices();

async function examine({ unstale }, more = "") {
  const { code, json } = await unstale(`doctor --json${more}`);
  return { code, ...Object.fromEntries(json.checks.map(({ name, status, detail }) => [name, `${status}: ${detail}`])) };
}

const starting = (text) => expect.stringMatching(new RegExp(`^${text}`));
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
    expect(Object.values(others)).toEqual(Array(11).fill(starting("ok")));
    const calls = (operation) => services.table.calls({ table: stage.world.name, operation });
    expect(calls()).toBe(calls("DescribeTable"));
  });

  it("fails when nothing reads the retry queue", async () => {
    const result = await examine(await createStage(withQueue()), " --wait 100ms");
    expect(result).toMatchObject({ code: 1, "retry handler": starting("failed") });
  });

  const alterScripts = (alter) =>
    services.bridge.intercept(({ body: [command] }) => {
      const script = services.bridge.scriptOf(command);
      if (alter(script) !== script) command.splice(0, 2, "EVAL", alter(script));
    });

  it.each([
    ["keeps an entry that was invalidated", /^redis.call\("DEL", unpack\(doomed.*$/m, "redis"],
    ["does not log a watched write", "Change.log(Call, logged)", "memory"],
  ])("fails on a Redis that %s", async (_fault, step, tier) => {
    const stage = await createStage();
    alterScripts((script) => script.replace(step, ""));
    const diagnosis = starting(`failed: .*old value, from (memory|${tier})`);
    expect(await examine(stage)).toMatchObject({ code: 1, "write then read": diagnosis });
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
