import { GetItemCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, test } from "vitest";
import { systemRuntime } from "../../packages/cache/src/runtime.ts";
import { control, key, keys, version, waited } from "./one-key.ts";
import { pass, whileTimePasses } from "./time.ts";
import {
  backgroundEnded,
  createControlledWorld,
  createWorld,
  eventually,
  freeze,
  services,
  useServices,
  useStoppedTime,
  watch,
} from "./world.ts";

useServices();
useStoppedTime();

describe("trust", () => {
  test("after a pause a hit asks Redis and the control table at once, and nothing more", async () => {
    const world = await createControlledWorld({ trust: "200ms" });
    const reader = world.container("reader");
    await reader.get(key);
    await backgroundEnded();
    pass(250);
    expect(await world.redisKeys("trust")).toEqual([]);
    services.bridge.resetCounts();
    const [lookup, look] = [services.bridge.hold(), services.table.hold(control())];
    const reading = reader.read(key);
    await Promise.all([lookup.reached, look.reached]);
    for (const gate of [lookup, look]) gate.release();
    expect([(await reading).tier, services.bridge.calls()]).toEqual(["memory", 1]);
  });

  test("after a pause a write does not wait", async () => {
    const world = await createControlledWorld({ trust: "200ms" });
    const writer = world.container("writer");
    await writer.put(key);
    pass(250);
    expect(await world.redisKeys("trust")).toEqual([]);
    expect(await waited(writer, () => writer.put(key))).toBe(false);
  });

  test("the cache goes on answering while DynamoDB takes a second", async () => {
    const world = await createControlledWorld();
    const { dynamo } = services.optionsFor("reader");
    const reader = world.container("reader", {}, { dynamo });
    await watch(reader, key);
    const send = dynamo.send.bind(dynamo);
    const replies = [];
    dynamo.send = (...call) => {
      const reply = send(...call);
      replies.push(reply);
      return new Promise((resolve) => systemRuntime.after(1000, () => resolve(reply)));
    };
    const tiers = new Set();
    for (let ms = 0; ms < 4500; ms += 20, pass(20)) {
      tiers.add((await reader.read(key)).tier);
      await Promise.all(replies);
    }
    dynamo.send = send;
    pass(1000);
    expect(tiers).toEqual(new Set(["memory"]));
  });

  test("a misspelt control table is refused before anything is written", async () => {
    const world = await createWorld({ controlTable: "contrl" });
    await expect(world.container("a").put(key)).rejects.toMatchObject({
      code: "INVALID_OPTION",
      written: "no",
      message: expect.stringContaining('"contrl"'),
    });
    expect(await world.outside.get(key)).toBeUndefined();
  });

  test("a container that lacks the others' control table caches nothing, and says why", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const [writer, odd] = [world.container("writer"), world.container("odd", {}, { controlTable: false })];
    await writer.put({ ...key, v: 1 });
    await version(writer);
    await version(odd);
    services.bridge.cutOff("writer", "reset");
    await writer.put({ ...key, v: 2 });
    expect(await version(odd)).toBe(2);
    expect(odd.cache.events.find(({ type }) => type === "error").error.message).toContain(control().table);
  });

  test("a container sees its own write that went to the outbox, though Redis is still trusted without it", async () => {
    const world = await createControlledWorld({ trust: "1m" });
    const a = world.container("a");
    await a.put({ ...key, v: 1 });
    await watch(a, key);
    const heal = services.bridge.fail("error");
    await a.put({ ...key, v: 2 }, { wait: false });
    heal();
    freeze(30_001);
    expect([await version(a), await version(a)]).toEqual([2, 2]);
  });
});

describe("outages", () => {
  async function controlItem(world) {
    const Key = { id: { S: `${world.namespace}:outbox` } };
    return (await services.dynamo.send(new GetItemCommand({ TableName: control().table, Key }))).Item;
  }
  const lapsed = (world) => eventually(async () => expect(await controlItem(world)).toHaveProperty("lapsed0"));

  test("once a reader's failure has become a lapse, a new container's write neither asks Redis nor waits out trust", async () => {
    const world = await createControlledWorld({ trust: "300ms", redisTimeout: "100ms" });
    const reader = world.container("reader");
    await watch(reader, key);
    services.bridge.fail("hang");
    await whileTimePasses(reader.get({ id: "fails" }));
    await lapsed(world);
    // With these, either of the two would outlast the test.
    const writer = world.container("new", {}, { trust: "10m", redisTimeout: "10m" });
    await writer.put({ ...key, v: 1 });
    expect(await version(reader)).toBe(1);
  });

  test("a write whose own probe ends the lapse does not wait out trust, and leaves no token to start another", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const reader = world.container("reader");
    await watch(reader, key);
    const heal = services.bridge.fail("error");
    await reader.get({ id: "fails" });
    await lapsed(world);
    heal();
    const raise = services.table.hold(({ body }) => JSON.stringify(body).includes("raises0"));
    const writing = world.container("new", {}, { trust: "10m" }).put({ ...key, v: 1 });
    await eventually(async () => expect(await controlItem(world)).not.toHaveProperty("lapsed0"));
    raise.release();
    await writing;
    expect(await controlItem(world)).not.toHaveProperty("token0");
    expect(await version(reader)).toBe(1);
  });

  test("under a lapse even a new container reads a hot key once a lease", async () => {
    const world = await createControlledWorld({ trust: "300ms", lease: "2s" });
    services.bridge.fail("reset");
    const reader = world.container("reader");
    await reader.get(key);
    await lapsed(world);
    await eventually(async () => expect((await reader.read(key)).roundTrip).toBe(false));
    services.table.resetCounts();
    for (let i = 0; i < 50; i++) await reader.get(key);
    expect(world.keysRead()).toBeLessThanOrEqual(1);
  });

  test("a container that is cut off alone, with no watch, keeps nothing: writers that reach Redis do not wait", async () => {
    const world = await createControlledWorld({ lease: "1m" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    await writer.put({ ...key, v: 1 });
    services.bridge.cutOff("reader", "reset");
    await version(reader);
    await writer.put({ ...key, v: 2 });
    expect(await version(reader)).toBe(2);
  });

  test("one quick failure is tried again, and reaches no outbox", async () => {
    const writer = (await createControlledWorld()).container("writer");
    await writer.put(key);
    services.bridge.fail("error", {}, { times: 1 });
    await writer.put(key);
    expect(writer.cache.events.map(({ type }) => type)).not.toContain("outbox");
  });

  test("a batch that misses Redis costs its own keys, and spares the rest, other tables, tags and the filter", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const filtered = { stream: true, filter: true };
    const [writer, reader] = [world.container("writer", filtered), world.container("reader", filtered)];
    const [written, spared] = [keys("written", 300), keys("spared", 300)];
    const tagged = reader.cache.loader({ name: "tagged", load: (id) => id, tags: ["t"] });
    await writer.putMany([...written, ...spared]);
    await writer.rebuildFilter();
    await Promise.all([reader.getMany([...written, ...spared]), tagged.get("k")]);
    services.bridge.cutOff("writer", "reset");
    await writer.putMany([...written, { id: "new" }].map((item) => ({ ...item, v: 2 })));
    services.heal();
    const reloaded = (await reader.readMany([...written, ...spared])).filter(({ tier }) => tier === "origin");
    expect(reloaded.map(({ value }) => value)).toEqual(written.map((item) => ({ ...item, v: 2 })));
    expect([(await tagged.read("k")).tier, (await reader.get({ id: "new" })).v]).toEqual(["memory", 2]);
    expect(await reader.rebuildFilter()).toMatchObject({ outcome: "current" });
  });

  test("when the keys are too many to name, their table is voided and others are spared", async () => {
    const world = await createControlledWorld({ trust: "300ms" });
    const [writer, reader] = [world.container("writer"), world.container("reader")];
    const other = reader.cache.loader({ name: "other", load: (id) => id });
    await Promise.all([version(reader), other.get("k")]);
    await world.outside.put({ ...key, v: 1 });
    services.bridge.cutOff("writer", "reset");
    await writer.invalidate([key, ...keys("many", 1500)]);
    expect([await version(reader), (await other.read("k")).tier]).toEqual([1, "memory"]);
  });

  test("a large call that fails does not keep reads from Redis", async () => {
    const a = (await createWorld()).container("a");
    await a.get(key);
    services.bridge.fail("error", ({ body }) => body[0].length > 100);
    await a.getMany(keys("large", 100));
    expect([(await a.read(key)).tier, a.cache.stats().breakerOpen]).toEqual(["memory", false]);
  });
});
