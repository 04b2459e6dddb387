import { GetItemCommand, PutItemCommand, QueryCommand } from "@aws-sdk/client-dynamodb";
import { describe, expect, it, vi } from "vitest";
import { Clock } from "../../packages/cache/src/clock.ts";
import { byId, createControlledWorld, createWorld, eventually, services, useServices } from "../library/world.ts";

useServices();

const quick = { recheckAfter: "20ms" };
const ids = (length) => Array.from({ length }, (_, i) => ({ id: `k${i}` }));

/** Lets the first look pass, and holds the audit before its wait ends. */
const holdFirstRead = () => services.table.hold({ caller: "auditor" }, "after");

describe("the audit", () => {
  it("finds a wrong item, a wrong absence and a wrong presence, and repairs them in every container", async () => {
    const world = await createWorld();
    const reader = world.container("reader");
    const auditor = world.container("auditor").cache;
    const keys = ["right", "changed", "created", "deleted", "absent"].map((id) => ({ id }));
    for (const id of ["right", "changed", "deleted"]) await world.outside.put({ id, v: 1 });
    await reader.getMany(keys);
    await world.outside.put({ id: "changed", v: 2 });
    await world.outside.put({ id: "created", v: 2 });
    await world.outside.delete({ id: "deleted" });

    expect(await auditor.auditHandler(quick)()).toEqual({ [world.name]: { checked: 5, mismatches: 3 } });

    expect(auditor.events).toContainEqual({ type: "audit", source: `table/${world.name}`, checked: 5, mismatches: 3 });
    expect((await reader.getMany(keys)).map((item) => item?.v)).toEqual([1, 2, 2, undefined, undefined]);
    expect(await auditor.auditHandler(quick)()).toEqual({ [world.name]: { checked: 5, mismatches: 0 } });
  });

  it("finds a wrong item under a key that is too long to be stored with it", async () => {
    const world = await createWorld();
    const [reader, key] = [world.container("reader"), { id: "k".repeat(2048) }];
    await world.outside.put({ ...key, v: 1 });
    await reader.get(key);
    await world.outside.put({ ...key, v: 2 });

    const result = await world.container("auditor").cache.auditHandler(quick)();

    expect([result, (await reader.get(key)).v]).toEqual([{ [world.name]: { checked: 1, mismatches: 1 } }, 2]);
  });

  it("reports the Redis commands that it is billed for", async () => {
    const world = await createWorld();
    await world.container("reader").getMany(ids(3));
    const auditor = world.container("auditor").cache;
    await auditor.auditHandler(quick)();
    const reported = auditor.events.reduce((sum, { commands = 0 }) => sum + commands, 0);
    expect(reported).toBe(services.bridge.billedCommands({ caller: "auditor" }));
  });

  it("forgives a difference that the stream repairs in time, even if the key differs again by then", async () => {
    const world = await createWorld();
    const table = world.container("reader");
    await world.outside.put({ id: "a", v: 1 });
    await table.get({ id: "a" });
    await world.outside.put({ id: "a", v: 2 });

    const firstRead = holdFirstRead();
    const audit = world.container("auditor").cache.auditHandler(quick)();
    await firstRead.reached;
    // The same value is cached again, by another fill, and is overwritten again.
    await table.put({ id: "a", v: 1 });
    await table.invalidate({ id: "a" });
    await table.get({ id: "a" });
    await world.outside.put({ id: "a", v: 3 });
    firstRead.release();

    expect(await audit).toEqual({ [world.name]: { checked: 1, mismatches: 0 } });
    expect(world.keysRead("auditor")).toBe(2);
  });

  it("raises nothing on a busy, healthy system", async () => {
    const world = await createWorld({}, { ...byId, stream: "new-and-old-images" });
    const table = world.container("app", { stream: true });
    const stream = services.connectStream(world.name, world.container("stream").cache.streamHandler());
    const keys = ids(6);
    await table.getMany(keys);
    let [busy, writes, rechecks] = [true, 0, 0];
    const keepOn = async (work) => {
      for (let n = 0; busy; n++) await work({ ...keys[n % keys.length], v: n });
    };
    const load = [
      keepOn(world.outside.put),
      keepOn((item) => table.put(item).then(() => writes++)),
      keepOn(() => world.container("r").getMany(keys)),
    ];

    // The wait before a second look lasts until every key has been written twice, however slow the machine is.
    const { sleep } = Clock.prototype;
    vi.spyOn(Clock.prototype, "sleep").mockImplementation(function (ms, options) {
      if (ms !== 2000) return sleep.call(this, ms, options);
      rechecks++;
      const enough = writes + 2 * keys.length;
      return eventually(() => expect(writes).toBeGreaterThan(enough));
    });
    const audit = world.container("auditor").cache.auditHandler({ recheckAfter: "2s" });
    let mismatches = 0;
    async function auditUntilSuspects() {
      while (rechecks < 3) {
        const result = await audit();
        mismatches += result[world.name].mismatches;
      }
    }
    await Promise.all(Array.from({ length: 3 }, auditUntilSuspects));
    busy = false;
    await Promise.all(load);
    stream.stop();

    expect(mismatches).toBe(0);
  });

  it("leaves out entries that no reader would get: cleared, damaged, or voided through the outbox", async () => {
    const world = await createControlledWorld({ trust: "1m" });
    const table = world.container("app");
    await table.get({ id: "cleared" });
    await table.clear();
    await table.getMany([{ id: "damaged" }, { id: "voided" }]);
    await services.redis.command("APPEND", await world.entryKey("damaged"), "x");
    for (const id of ["cleared", "damaged"]) await world.outside.put({ id });
    services.bridge.cutOff("app", "reset");
    await table.put({ id: "voided" }, { wait: false });
    expect(await world.redisKeys("entry:*")).toHaveLength(3);

    const result = await world.container("auditor").cache.auditHandler(quick)();

    expect(result).toEqual({ [world.name]: { checked: 0, mismatches: 0 } });
  });

  it("goes on where the last run stopped, so that small samples cover every entry", async () => {
    const world = await createWorld();
    const keys = ids(1500);
    await world.container("reader").getMany(keys);
    const read = new Set();
    services.table.intercept(({ body, tables }) => {
      if (!tables.includes(world.name)) return;
      for (const key of body.RequestItems?.[world.name].Keys ?? [body.Key]) read.add(key.id.S);
    });

    const counts = [];
    while (read.size < keys.length && counts.length < 6) {
      counts.push((await world.container("auditor").cache.auditHandler({ sample: 100 })())[world.name].checked);
    }

    expect(read.size).toBe(keys.length);
    expect(Math.max(...counts)).toBeLessThan(700);
  });

  it("audits an attached table, and skips its queries", async () => {
    const definition = { fields: { pk: "string", sk: "number" }, primaryIndex: { hashKey: "pk", rangeKey: "sk" } };
    const world = await createControlledWorld({ trust: "1m" }, definition);
    const cache = world.cache("app");
    const client = cache.attach(services.optionsFor("app").dynamo, { tables: { [world.name]: { key: ["pk", "sk"] } } });
    const [TableName, Key] = [world.name, { pk: { S: "a" }, sk: { N: "1" } }];
    await client.send(new PutItemCommand({ TableName, Item: Key }));
    await client.send(new GetItemCommand({ TableName, Key }));
    await client.send(
      new QueryCommand({ TableName, KeyConditionExpression: "pk = :a", ExpressionAttributeValues: { ":a": Key.pk } }),
    );
    expect(await world.redisKeys("entry:*")).toHaveLength(2);
    await world.outside.put({ pk: "a", sk: 1, v: 2 });

    expect(await cache.auditHandler(quick)()).toEqual({ [world.name]: { checked: 1, mismatches: 1 } });
    expect((await client.send(new GetItemCommand({ TableName, Key }))).Item.v).toEqual({ N: "2" });
  });

  it("does not compare the items of a table elsewhere with those of the one at home", async () => {
    const world = await createControlledWorld({ trust: "1m" });
    const cache = world.cache("app");
    const tables = { [world.name]: { key: ["id"] } };
    const tenant = cache.attach(services.optionsFor("tenant").dynamo, { tables, anyCredentials: true });
    for (const id of ["a", "k".repeat(300)]) {
      await world.outside.put({ id, v: 1 });
      await tenant.send(new GetItemCommand({ TableName: world.name, Key: { id: { S: id } } }));
      await world.outside.put({ id, v: 2 });
    }
    expect(await world.redisKeys("entry:*")).toHaveLength(2);

    expect(await cache.auditHandler(quick)()).toEqual({ [world.name]: { checked: 0, mismatches: 0 } });
  });

  it("fails when it cannot look, and does not report health", async () => {
    const world = await createWorld();
    const { cache } = world.container("auditor");
    services.bridge.cutOff("auditor", "reset");

    await expect(cache.auditHandler()()).rejects.toMatchObject({ code: "REDIS_UNAVAILABLE" });
    expect(cache.events.filter(({ type }) => type === "audit")).toEqual([]);
    expect(() => cache.auditHandler({ sample: 0 })).toThrow("sample must be a whole number above 0");
  });
});
