import { Redis as UpstashRedis } from "@upstash/redis";
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster, createSentinel } from "redis";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { CLUSTER_SHARDS } from "../../packages/cache/src/coherence/names.ts";
import { host, startCluster, startReplicated, startSentinel, startSingle, stopServers } from "./redis-servers.ts";
import { createWorld, eventually, origin, services, useServices } from "./world.ts";

useServices();

let single;
let cluster;
let watched;
beforeAll(async () => {
  [single, cluster, watched] = await Promise.all([startSingle(), startCluster(), startSentinel()]);
});
afterAll(stopServers);

function ioredis(client) {
  onTestFinished(() => client.disconnect());
  return client.on("error", () => {});
}

function nodeRedis(client) {
  onTestFinished(() => client.destroy());
  return client.on("error", () => {}).connect();
}

const clients = {
  "Upstash REST": () => services.optionsFor("rest").redis,
  ioredis: () => ioredis(new Redis(single.port, host)),
  "ioredis with a key prefix": () => ioredis(new Redis(single.port, host, { keyPrefix: "app:" })),
  "ioredis Cluster": () => ioredis(new Cluster([{ host, port: cluster[0].port }])),
  "ioredis Sentinel": () => ioredis(new Redis({ name: "main", sentinels: [{ host, port: watched.sentinel.port }] })),
  "node-redis": () => nodeRedis(createClient({ socket: { host, port: single.port } })),
  "node-redis Cluster": () => nodeRedis(createCluster({ rootNodes: [{ socket: { host, port: cluster[0].port } }] })),
  "node-redis Sentinel": () =>
    nodeRedis(createSentinel({ name: "main", sentinelRootNodes: [{ host, port: watched.sentinel.port }] })),
};

const key = { id: "é" };
const version = async (table) => (await table.get(key))?.v;

async function containers(connect, tableOptions = {}) {
  const world = await createWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE, trust: "1m" });
  const container = async (caller) => world.container(caller, tableOptions, { redis: await connect() });
  const [a, b] = [await container("a"), await container("b")];
  const errors = () => [a, b].flatMap(({ cache }) => cache.events.filter(({ type }) => type === "error"));
  return { world, a, b, errors };
}

describe.each(Object.keys(clients))("%s", (client) => {
  test("serves every tier, and follows writes, tags and clear, also after scripts are flushed", async () => {
    const { a, b, errors } = await containers(clients[client], { tags: ["t"] });
    await a.put({ ...key, v: "1" });
    expect([await a.read(key), await b.read(key), await b.read(key)].map(({ tier, value }) => [tier, value.v])).toEqual(
      [
        ["origin", "1"],
        ["redis", "1"],
        ["memory", "1"],
      ],
    );
    await Promise.all([single, watched.primary, ...cluster].map(({ admin }) => admin.script("FLUSH")));
    for (const invalidate of [() => a.put({ ...key, v: 2 }), () => a.cache.invalidateTag("t"), () => a.clear()]) {
      await invalidate();
      expect(await b.read(key)).toMatchObject({ tier: "origin", value: { v: 2 } });
    }
    expect(errors()).toEqual([]);
  });

  test("builds a filter, and shares a rate limit", async () => {
    const { a, b, errors } = await containers(clients[client], { stream: true, filter: true });
    await a.put(key);
    await a.rebuildFilter();
    expect((await b.readMany([key, { id: "absent" }])).map(({ tier }) => tier)).toEqual(["origin", "filter"]);
    const [first, second] = [a, b].map(({ cache }) => cache.limiter({ name: "n", limit: 10, window: "1m" }));
    expect([(await first.take("c", 9)).allowed, (await second.take("c", 9)).allowed]).toEqual([true, false]);
    expect(errors()).toEqual([]);
  });

  test("keeps the promise among concurrent requests in long-lived servers", async () => {
    const world = await createWorld();
    const counts = origin({ k: 0 });
    const servers = [];
    for (const caller of "abc")
      servers.push(world.cache(caller, { redis: await clients[client]() }).loader({ name: "n", load: counts.load }));
    let returned = 0;
    const staleReads = [];
    const read = async (server) => {
      while (returned < 8) {
        const floor = returned;
        const value = await server.get("k");
        if (value < floor) staleReads.push({ value, floor });
        await new Promise(setImmediate);
      }
    };
    const readers = servers.flatMap((server) => Array.from({ length: 10 }, () => read(server)));
    for (let next = 1; next <= 8; next++) {
      counts.values.set("k", next);
      await servers[next % 3].invalidate("k");
      returned = next;
    }
    await Promise.all(readers);
    expect(staleReads).toEqual([]);
  });
});

test.each(["ioredis Cluster", "node-redis Cluster"])("%s spreads a cache over all primaries", async (client) => {
  const { world, a, errors } = await containers(clients[client]);
  await a.getMany(Array.from({ length: 300 }, (_, n) => ({ id: `k${n}` })));

  const held = await Promise.all(cluster.map(({ admin }) => admin.keys(`${world.namespace}:*:entry:*`)));
  expect([held.flat().length, errors()]).toEqual([300, []]);
  for (const keys of held) {
    expect(new Set(keys.map((name) => /{.*}/.exec(name)[0])).size).toBe(CLUSTER_SHARDS / cluster.length);
    expect(keys.length).toBeGreaterThan(50);
  }
});

describe("a replica's promotion", () => {
  const direct = {
    ioredis: (port) => ioredis(new Redis(port, host)),
    "node-redis": (port) => nodeRedis(createClient({ socket: { host, port } })),
  };

  test.each(Object.keys(direct))("%s reads nothing from a primary that was demoted", async (client) => {
    const { primary, replica, caughtUp } = await startReplicated();
    const world = await createWorld();
    const left = world.container("left", {}, { redis: await direct[client](primary.port) });
    const moved = world.container("moved", {}, { redis: await direct[client](replica.port) });
    await left.put({ ...key, v: 1 });
    await version(left);
    await caughtUp();
    await replica.admin.replicaof("NO", "ONE");
    // It follows a server that it cannot sync with, and so keeps its old data.
    await primary.admin.replicaof(host, primary.port);
    await moved.put({ ...key, v: 2 });
    expect(await version(left)).toBe(2);
  });

  test("a container that saw writes which the new primary lost voids the cache for all", async () => {
    const { primary, replica, caughtUp } = await startReplicated();
    const world = await createWorld();
    const connection = direct.ioredis(primary.port);
    const writer = world.container("writer", {}, { redis: connection });
    await writer.put({ ...key, v: 1 });
    await version(writer);
    await caughtUp();
    await replica.admin.replicaof("NO", "ONE");
    await writer.put({ ...key, v: 2 });
    connection.options.port = replica.port;
    await primary.stop();
    const cold = world.container("cold", {}, { redis: direct.ioredis(replica.port) });
    expect(await version(writer)).toBe(2);
    await eventually(async () => expect(await version(cold)).toBe(2));
  });

  test("Sentinel clients follow a failover, with no stale read and no failed request", async () => {
    const world = await createWorld({
      controlTable: services.env.UNSTALE_CONTROL_TABLE,
      trust: "300ms",
      redisTimeout: "250ms",
    });
    const a = world.container("a", {}, { redis: clients["ioredis Sentinel"]() });
    const b = world.container("b", {}, { redis: await clients["node-redis Sentinel"]() });
    let v = 0;
    const writeAndRead = async (writer, reader) => {
      await writer.put({ ...key, v: ++v });
      await version(writer);
      const { value, tier } = await reader.read(key);
      seen.push(value.v === v);
      return tier;
    };
    const seen = [];
    await writeAndRead(a, b);
    await eventually(async () =>
      expect(await watched.sentinel.admin.call("SENTINEL", "REPLICAS", "main")).toHaveLength(1),
    );
    await watched.caughtUp();
    await watched.primary.stop();
    // Any earlier, and a primary that the machine kept waiting would count as down.
    await watched.sentinel.admin.call("SENTINEL", "SET", "main", "down-after-milliseconds", 500);
    await eventually(async () =>
      expect([await writeAndRead(a, b), await writeAndRead(b, a)]).toEqual(["redis", "redis"]),
    );
    expect(new Set(seen)).toEqual(new Set([true]));
    expect(seen).toHaveLength(v);
  });
});

test("an Upstash client is refused with the way to pass it", async () => {
  const redis = new UpstashRedis({ ...services.optionsFor("a").redis, enableTelemetry: false });
  const world = await createWorld();
  expect(() => world.cache("a", { redis })).toThrow("for Upstash pass `{ url, token }`");
});
