import { describe, expect, it } from "vitest";
import { eventually, services, useServices } from "../library/world.ts";
import { createStage } from "./operator.ts";

useServices();

const notice = (table, handler) => ({
  requestContext: { functionArn: `arn:aws:lambda:eu-west-1:1:function:${handler}` },
  DDBStreamBatchInfo: { batchSize: 3, streamArn: `arn:aws:dynamodb:eu-west-1:1:table/${table}/stream/1` },
});

describe("dlq", () => {
  it("lists without taking, redrives what the retry handler can redo, and deletes only what is named", async () => {
    const retryQueueUrl = services.env.UNSTALE_RETRY_QUEUE_URL;
    const { world, table, unstale } = await createStage({ env: { UNSTALE_RETRY_QUEUE_URL: retryQueueUrl } });
    const depth = () => services.queue.depth(services.deadLetterQueueUrl);
    await table.get({ id: "k0" });
    await world.outside.put({ id: "k0" });
    const invalidation = (id, namespace = world.namespace) => ({
      format: 1,
      namespace,
      invalidate: { keys: [{ source: `table/${world.name}`, id }] },
    });
    const bodies = [
      ...Array.from({ length: 12 }, (_, i) => invalidation(`k${i}`)),
      notice(world.name, "stream"),
      notice("stock", "rollup"),
      invalidation("k0", "\u001b[2Janother"),
    ];
    for (const MessageBody of [...bodies.map((body) => JSON.stringify(body)), "not JSON"]) {
      await services.queue.direct("SendMessage", { QueueUrl: services.deadLetterQueueUrl, MessageBody });
    }

    expect((await unstale("dlq list --limit 3")).out).toContain("16 dead letters; 3 shown");
    const listed = (await unstale("dlq list --limit 16")).out;
    expect(listed).toMatch(/stream-batch +no +rollup gave up on 3 records of stock/);
    expect(listed).not.toContain("\u001b");

    const refused = [];
    services.queue.fail(
      "error",
      ({ operation, body }) => operation === "SendMessage" && refused.push(body.MessageBody) > 0,
    );
    expect((await unstale("dlq redrive")).code).toBe(1);
    // Each message has had all its tries, so none is sent after the command has ended.
    expect(refused).toHaveLength(3 * new Set(refused).size);
    services.heal();
    expect(await depth()).toBe(16);

    const { code, json } = await unstale("dlq redrive --json");
    expect([code, json.redriven]).toEqual([1, 13]);
    expect(json.left.map(({ kind }) => kind).sort()).toEqual(["invalidation", "stream-batch", "unknown"]);
    services.connectRetries(world.cache("retry").retryHandler());
    await eventually(async () => expect(await table.get({ id: "k0" })).toEqual({ id: "k0" }));

    const [{ id }] = json.left;
    expect((await unstale(`dlq delete ${id}`)).code).toBe(2);
    expect(await unstale(`dlq delete ${id} absent -y --json`)).toMatchObject({
      code: 1,
      json: { missing: ["absent"] },
    });
    expect(await depth()).toBe(2);
  });
});
