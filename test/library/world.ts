import { randomUUID } from "node:crypto";
import { DeleteCommand, DynamoDBDocumentClient, GetCommand, PutCommand } from "@aws-sdk/lib-dynamodb";
import { type CacheOptions, createCache } from "unstale";
import { type Services, startServices } from "unstale/local";
import { afterAll, afterEach, beforeAll, beforeEach, onTestFinished, vi } from "vitest";
import { keyDigest, sourceHash } from "../../packages/cache/src/coherence/digests.ts";
import { Shard } from "../../packages/cache/src/coherence/shard.ts";
import { Trust } from "../../packages/cache/src/coherence/trust.ts";
import { pass, stopTime, whileTimePasses } from "./time.ts";

export let services: Services;

const PATIENCE_MS = 20_000;

const inBackground = new Set<Promise<unknown>>();

function followCalls(owner, method: string, isInBackground: (...args) => boolean) {
  const original = owner[method];
  owner[method] = function (...args) {
    const work = original.apply(this, args);
    if (!isInBackground(...args)) return work;
    const forget = () => inBackground.delete(work);
    inBackground.add(work);
    work.then(forget, forget);
    return work;
  };
}
followCalls(Trust.prototype, "renew", () => true);
followCalls(Shard.prototype, "ask", (_script, call) => call?.inBackground);

/** Waits for the calls that no read waits for, which a count or a gate may catch: probes and all kinds of renewal. */
export async function backgroundEnded() {
  while (inBackground.size > 0) await Promise.allSettled(inBackground);
}

/** Starts the services for the calling test file. */
export function useServices(options = {}) {
  beforeAll(async () => {
    services = await startServices(options);
  });
  // By now the last test's caches are closed, so nothing of theirs is counted in this one.
  beforeEach(async () => {
    await backgroundEnded();
    await services.redis.fill(false);
    for (const endpoint of [...services.shards.map(({ bridge }) => bridge), services.table, services.queue])
      endpoint.resetCounts();
  });
  afterEach(() => {
    vi.restoreAllMocks();
    services.heal();
  });
  afterAll(() => services.stop());
}

/** Runs each test of the calling file or `describe` on the clock of time.ts. It comes after `useServices`. */
export function useStoppedTime() {
  beforeEach(async () => {
    await stopTime(services.shards.map(({ redis }) => redis));
    onTestFinished(() => whileTimePasses(backgroundEnded()));
  });
}

export const byId = { fields: { id: "string" }, primaryIndex: { hashKey: "id" } } as const;

/** A table and a namespace of its own. Deadlines are long, so that a busy machine is not mistaken for an outage. */
export async function createWorld(shared: CacheOptions = {}, definition = byId) {
  const name = await services.createTable(definition);
  const namespace = `test-${randomUUID().slice(0, 8)}`;
  const documents = DynamoDBDocumentClient.from(services.dynamo);
  const { hashKey, rangeKey } = definition.primaryIndex;

  function cache(caller: string, options: CacheOptions = {}) {
    const events = [];
    const connections = services.optionsFor(caller);
    const made = createCache({
      ...connections,
      namespace,
      controlTable: false,
      retryQueueUrl: false,
      lease: "20ms",
      redisTimeout: "10s",
      tableTimeout: "10s",
      onEvent: (event) => events.push(event),
      ...shared,
      ...options,
    });
    onTestFinished(() => {
      // A handler under way, or the timer that records a lapse, outlives `close` and would run into the next test.
      const refusal = Object.assign(new Error("the test is over"), { $metadata: { httpStatusCode: 400 } });
      for (const client of [connections.dynamo, connections.sqs]) client.send = () => Promise.reject(refusal);
      return made.close();
    });
    return Object.assign(made, { events });
  }

  return {
    name,
    namespace,
    cache,
    /** The table, as one new container sees it. */
    container(caller: string, tableOptions = {}, options: CacheOptions = {}) {
      const own = cache(caller, options);
      const key = rangeKey ? [hashKey, rangeKey] : [hashKey];
      return Object.assign(own.table({ name, key, ...tableOptions }), { cache: own });
    },
    /** Calls that bypass the cache. */
    outside: {
      put: (Item) => documents.send(new PutCommand({ TableName: name, Item })),
      delete: (Key) => documents.send(new DeleteCommand({ TableName: name, Key })),
      get: async (Key) => (await documents.send(new GetCommand({ TableName: name, Key, ConsistentRead: true }))).Item,
    },
    keysRead: (caller?: string) => services.table.keysRead({ table: name, caller }),
    redisKeys: (pattern = "*") => services.redis.command("KEYS", `${namespace}:*:${pattern}`) as Promise<string[]>,
    /** The name in Redis of a key's entry, if it has one. `source` is `table/<name>` or `loader/<name>`. */
    async entryKey(id: string, source = `table/${name}`): Promise<string | undefined> {
      return (await this.redisKeys(`entry:${keyDigest(sourceHash(source), id)}`))[0];
    },
  };
}

/** The same with a control table, whose first epoch needs no grace: only writes of watched keys wait. */
export function createControlledWorld(shared: CacheOptions = {}, definition = byId) {
  return createWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE, ...shared }, definition);
}

/** Reads a key until this container answers it with no round trip, and returns its value. */
export async function watch(view, key) {
  for (const until = performance.now() + PATIENCE_MS; performance.now() < until; ) {
    const askedAt = Date.now();
    const { value, roundTrip } = await view.read(key);
    if (!roundTrip) return value;
    // A term or a takeover may need time. Steps taken side by side must not add up to a lease.
    if (Date.now() === askedAt) pass(10);
  }
  throw new Error("the key was never watched");
}

/** Returns the function that takes these keys of Redis back to this moment, as a failover to a lagging replica does. */
export async function snapshot(redis, pattern) {
  await backgroundEnded();
  const keys = () => redis.command("KEYS", pattern);
  const saved = await Promise.all((await keys()).map(async (key) => [key, await redis.commandBytes("DUMP", [key])]));
  return async () => {
    await backgroundEnded();
    await redis.command("DEL", "none", ...(await keys()));
    for (const [key, dump] of saved)
      if (dump) await redis.command("RESTORE", key, key.endsWith(":trust") ? 1 : 0, dump);
  };
}

/** Moves the wall clock on while the monotonic clock and the timers stand still, as a freeze may. */
export function freeze(ms: number) {
  const before = Date.now.getMockImplementation?.() ?? Date.now;
  vi.spyOn(Date, "now").mockImplementation(() => before() + ms);
}

/** A load function whose next call can be held at a gate. */
export function origin(initial = {}) {
  const values = new Map(Object.entries(initial));
  const calls = [];
  let gate;
  return {
    values,
    calls,
    async load(key) {
      calls.push(key);
      const value = values.get(key);
      const held = gate;
      gate = undefined;
      held?.arrive();
      await held?.released;
      if (value instanceof Error) throw value;
      return value;
    },
    hold() {
      const [reached, released] = [Promise.withResolvers(), Promise.withResolvers()];
      gate = { arrive: reached.resolve, released: released.promise };
      return { reached: reached.promise, release: released.resolve };
    },
  };
}

/** Resolves once each of these caches has found a key claimed by another. */
export function allWaiting(caches) {
  return vi.waitUntil(() => caches.every(({ events }) => events.some(({ type }) => type === "claim-wait")), {
    timeout: PATIENCE_MS,
    interval: 5,
  });
}

/** Tries until `assertion` holds. A stopped clock moves between the tries, and not during one. */
export function eventually(assertion) {
  const interval = 20;
  let tries = 0;
  const attempt = () => {
    if (tries++ > 0) pass(interval);
    return assertion();
  };
  return vi.waitFor(attempt, { timeout: PATIENCE_MS, interval });
}
