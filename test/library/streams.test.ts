import {
  PurgeQueueCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
  StartMessageMoveTaskCommand,
} from "@aws-sdk/client-sqs";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { queueArn } from "../../packages/local/src/aws.ts";
import { byId, createWorld, eventually, freeze, origin, services, snapshot, useServices } from "./world.ts";

useServices();

const key = { id: "a" };
const version = async (table) => (await table.get(key))?.v;
const retryQueueUrl = () => services.env.UNSTALE_RETRY_QUEUE_URL;

beforeEach(async () => {
  for (const QueueUrl of [retryQueueUrl(), services.deadLetterQueueUrl])
    await services.sqs.send(new PurgeQueueCommand({ QueueUrl }));
});

function stoppedAfterTest(mapping) {
  onTestFinished(() => mapping.stop());
  return mapping;
}

async function streamed(options = {}, definition = {}, tableOptions = {}) {
  const world = await createWorld(options, { ...byId, stream: "new-and-old-images", ...definition });
  const handlers = world.container("handlers", { stream: true, ...tableOptions }).cache;
  const stream = stoppedAfterTest(services.connectStream(world.name, handlers.streamHandler()));
  const connectRetries = () => stoppedAfterTest(services.connectRetries(handlers.retryHandler()));
  const container = (caller) => world.container(caller, { stream: true, ...tableOptions });
  const delivered = async () => {
    await stream.drain();
    freeze(100);
  };
  return { world, handlers, stream, connectRetries, container, delivered, reader: container("reader") };
}

const queueEmpties = () => eventually(async () => expect(await services.queue.depth(retryQueueUrl())).toBe(0));
const records = (world) => services.table.streams.read(world.name, "", Number.POSITIVE_INFINITY);

describe("the stream", () => {
  test.each(["keys-only", "new-image", "old-image", "new-and-old-images"])(
    "shows outside changes, with %s",
    async (view) => {
      const tags = { invalidates: ({ v }) => [`v${v}`] };
      const { world, reader, delivered } = await streamed({}, { stream: view, ttl: "expires" }, tags);
      const lists = reader.cache.loader({ name: "lists", load: (tag) => tag, tags: (tag) => [tag] });
      const changes = [
        [() => world.outside.put({ ...key, v: 1 }), 1, ["v1"]],
        [() => world.outside.put({ ...key, v: 2 }), 2, ["v1", "v2"]],
        [() => world.outside.delete(key), undefined, ["v2"]],
        [() => world.outside.put({ ...key, v: 3, expires: Math.floor(Date.now() / 1000) - 60 }), 3, ["v3"]],
        [() => services.table.expire(), undefined, ["v3"]],
      ];
      for (const [change, expected, touched] of changes) {
        await Promise.all([version(reader), lists.getMany(touched)]);
        await change();
        await delivered();
        expect(await version(reader)).toBe(expected);
        expect((await lists.readMany(touched)).map(({ tier }) => tier)).toEqual(touched.map(() => "origin"));
      }
    },
  );

  test("covers a table that the handler has not registered, with any kind of key", async () => {
    const fields = { z: "binary", a: "number" };
    const world = await createWorld({}, { fields, primaryIndex: { hashKey: "z", rangeKey: "a" }, stream: "keys-only" });
    const stream = stoppedAfterTest(services.connectStream(world.name, world.cache("handlers").streamHandler()));
    const reader = world.container("reader");
    const item = { z: new Uint8Array([255]), a: 1.5 };
    await reader.get(item);
    await world.outside.put(item);
    await stream.drain();
    freeze(100);
    expect(await reader.get(item)).toEqual(item);
  });

  test("1,000 records are two Redis calls and one message", async () => {
    const { world, stream, container } = await streamed({ retryQueueUrl: retryQueueUrl() });
    stream.paused = true;
    await container("writer").putMany(Array.from({ length: 1000 }, (_, i) => ({ id: `item-${i}` })));
    stream.paused = false;
    await stream.drain();
    expect((await records(world)).length).toBe(1000);
    expect([services.bridge.calls({ caller: "handlers" }), services.queue.calls("SendMessage")]).toEqual([2, 1]);
  });

  test("a batch fails if its second invalidation cannot be queued", async () => {
    const { world, handlers, stream } = await streamed({ retryQueueUrl: retryQueueUrl() });
    stream.paused = true;
    await world.outside.put(key);
    const Records = await records(world);
    services.queue.fail("quota", "SendMessage");
    const itemIdentifier = Records[0].dynamodb.SequenceNumber;
    expect(await handlers.streamHandler()({ Records })).toEqual({ batchItemFailures: [{ itemIdentifier }] });
  });

  test("no message is larger than the queue takes, whatever its keys and tags hold", async () => {
    const send = (bytes) =>
      services.sqs.send(new SendMessageCommand({ QueueUrl: retryQueueUrl(), MessageBody: "é".repeat(bytes / 2) }));
    await expect(send(262_146)).rejects.toThrow(/262144/);
    const invalidates = ({ id }) => [`tag ${id}`];
    const { world, handlers, stream } = await streamed({ retryQueueUrl: retryQueueUrl() }, {}, { invalidates });
    stream.paused = true;
    const ids = Array.from({ length: 80 }, (_, i) => `${i}`.padEnd(600, "\uffff"));
    await Promise.all(ids.map((id) => world.outside.put({ id })));
    const sent = [];
    services.queue.intercept(
      ({ body: { MessageBody } }) => void (MessageBody && sent.push(JSON.parse(MessageBody).invalidate)),
    );
    expect(await handlers.streamHandler()({ Records: await records(world) })).toEqual({ batchItemFailures: [] });
    expect([sent.flatMap(({ keys }) => keys).length, sent.flatMap(({ tags }) => tags).length]).toEqual([80, 80]);
  });

  test("a replay in any order does no harm", async () => {
    const { world, handlers, stream, reader } = await streamed();
    stream.paused = true;
    await world.outside.put({ ...key, v: 1 });
    await version(reader);
    await world.outside.put({ ...key, v: 2 });
    const [first, second] = await records(world);
    for (const Records of [[second, first], [first], [second], [first, first]]) {
      await handlers.streamHandler()({ Records });
      freeze(100);
      expect(await version(reader)).toBe(2);
    }
  });

  test("a bad record is set aside, and the others count", async () => {
    const { world, handlers, stream, reader } = await streamed();
    stream.paused = true;
    await version(reader);
    await world.outside.put({ ...key, v: 1 });
    const [good] = await records(world);
    const bad = [null, {}, { ...good, dynamodb: undefined }, { ...good, dynamodb: { Keys: { id: { BOOL: true } } } }];
    expect(await handlers.streamHandler()({ Records: [...bad, good] })).toEqual({ batchItemFailures: [] });
    freeze(100);
    expect(await version(reader)).toBe(1);
    expect(handlers.events.filter(({ type }) => type === "error")).toHaveLength(3);
  });

  test("a batch that can be recorded nowhere is sent again", async () => {
    const { world, handlers, stream } = await streamed();
    stream.paused = true;
    await world.outside.put(key);
    const Records = await records(world);
    services.bridge.fail("reset");
    expect(await handlers.streamHandler()({ Records })).toEqual({
      batchItemFailures: [{ itemIdentifier: Records[0].dynamodb.SequenceNumber }],
    });
  });

  test("a batch that Lambda gives up on is repaired from its failure notice", async () => {
    const { world, stream, connectRetries, reader } = await streamed({ retryQueueUrl: retryQueueUrl() });
    await version(reader);
    stream.failing = true;
    await world.outside.put({ ...key, v: 1 });
    await stream.drain();
    expect(await version(reader)).toBeUndefined();
    connectRetries();
    await eventually(async () => expect(await version(reader)).toBe(1));
  });

  test("a subscriber that is removed and added again catches up", async () => {
    const { world, handlers, stream, reader } = await streamed();
    await version(reader);
    await stream.stop();
    await world.outside.put({ ...key, v: 1 });
    stoppedAfterTest(services.connectStream(world.name, handlers.streamHandler()));
    await eventually(async () => expect(await version(reader)).toBe(1));
  });

  test("a pinned key is loaded again when someone else changes it", async () => {
    const { world, reader, delivered } = await streamed({}, {}, { pinned: [key] });
    await world.outside.put({ ...key, v: 1 });
    await delivered();
    expect(await reader.read(key)).toMatchObject({ value: { v: 1 }, tier: "redis" });
  });
});

describe("the second invalidation", () => {
  test("is delayed by 3 s, and spares an entry that matches the write", async () => {
    const { world, stream, connectRetries, container, delivered, reader } = await streamed({
      retryQueueUrl: retryQueueUrl(),
    });
    const sent = [];
    services.queue.intercept(
      ({ operation, body }) => void (operation === "SendMessage" && sent.push(body.DelaySeconds)),
    );
    services.queue.maxWaitSeconds = 0;
    stream.paused = true;
    await container("writer").put({ ...key, v: 1, set: new Set(["b", "a"]), bytes: new Uint8Array([1]), small: 1e-7 });
    await version(reader);
    stream.paused = false;
    await delivered();
    await version(reader);
    connectRetries();
    await queueEmpties();
    freeze(100);
    expect([await version(reader), world.keysRead("reader"), sent]).toEqual([1, 1, [3]]);
  });

  test("comes from the write when there is no stream, and repairs what a failover brought back", async () => {
    const world = await createWorld({ retryQueueUrl: retryQueueUrl() });
    services.queue.maxWaitSeconds = 0;
    const writer = world.container("writer");
    await world.outside.put({ ...key, v: 1 });
    await version(writer);
    const rollBack = await snapshot(services.redis, `${world.namespace}:*`);
    await writer.put({ ...key, v: 2 });
    await rollBack();
    const reader = world.container("reader");
    expect(await version(reader)).toBe(1);
    stoppedAfterTest(services.connectRetries(world.cache("handlers").retryHandler()));
    await eventually(async () => expect(await version(reader)).toBe(2));
  });
});

describe("retries", () => {
  const deadLetters = async () =>
    (
      await services.sqs.send(
        new ReceiveMessageCommand({
          QueueUrl: services.deadLetterQueueUrl,
          VisibilityTimeout: 0,
          MaxNumberOfMessages: 10,
        }),
      )
    ).Messages ?? [];

  test("back off, end in the dead-letter queue with their keys, and can be redriven", async () => {
    const world = await createWorld({ retryQueueUrl: retryQueueUrl() });
    services.queue.maxWaitSeconds = 0;
    const waits = [];
    services.queue.intercept(
      ({ operation, body }) => void (operation === "ChangeMessageVisibility" && waits.push(body.VisibilityTimeout)),
    );
    const odd = { id: "a\uFFFF\u0000" };
    const reader = world.container("reader");
    await reader.get(odd);
    const reconnect = services.bridge.fail("error", ({ caller }) => caller !== "reader");
    await expect(world.container("writer").put({ ...odd, secret: "value" })).rejects.toMatchObject({ written: "yes" });
    stoppedAfterTest(services.connectRetries(world.cache("handlers").retryHandler()));
    await eventually(async () => expect(await deadLetters()).toHaveLength(1));
    const [{ Body }] = await deadLetters();
    expect(JSON.parse(Body).invalidate.keys).toMatchObject([odd]);
    expect(Body).not.toContain("secret");
    expect([waits[0] <= 2, waits.at(-1) >= 128]).toEqual([true, true]);
    expect(await reader.get(odd)).toBeUndefined();
    reconnect();
    await services.sqs.send(new StartMessageMoveTaskCommand({ SourceArn: queueArn(services.deadLetterQueueUrl) }));
    await eventually(async () => expect(await reader.get(odd)).toMatchObject(odd));
  });

  test("only the message that failed comes back, and a key that is not cached is a success", async () => {
    const world = await createWorld({ retryQueueUrl: retryQueueUrl() });
    services.queue.maxWaitSeconds = 0;
    const writer = world.container("writer");
    await writer.invalidate({ id: "first" });
    await services.sqs.send(new SendMessageCommand({ QueueUrl: retryQueueUrl(), MessageBody: "not ours" }));
    await writer.invalidate({ id: "third" });
    stoppedAfterTest(services.connectRetries(world.cache("handlers").retryHandler()));
    await queueEmpties();
    expect((await deadLetters()).map(({ Body }) => Body)).toEqual(["not ours"]);
    expect(services.bridge.calls({ caller: "handlers" })).toBe(2);
  });

  test("a refresh goes through the queue, so that no reader waits for the origin", async () => {
    const world = await createWorld({ retryQueueUrl: retryQueueUrl() });
    const rates = origin({ k: 1 });
    const caches = [world.cache("a"), world.cache("b"), world.cache("handlers")];
    const [a, b] = caches.map((cache) => cache.loader({ name: "r", load: rates.load, refreshAfter: "50ms" }));
    await a.get("k");
    rates.values.set("k", 2);
    await eventually(async () =>
      expect([await a.get("k"), await b.get("k"), services.queue.calls("SendMessage")]).toEqual([1, 1, 1]),
    );
    expect(rates.calls).toHaveLength(1);
    stoppedAfterTest(services.connectRetries(caches[2].retryHandler()));
    await eventually(async () => expect(await b.get("k")).toBe(2));
    expect(caches.map((cache) => cache.stats().loads).slice(0, 2)).toEqual([1, 0]);
  });
});
