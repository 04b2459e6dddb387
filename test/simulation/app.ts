import { cacheAside } from "../../packages/demo/src/traffic/cache-aside.ts";
import type { Cloud } from "./cloud.ts";
import { Container } from "./container.ts";
import { stampOf } from "./history.ts";
import type { Library } from "./library.ts";

export type App = ReturnType<ReturnType<typeof unstaleApp>>;

/** Starts the application in a new container. */
export type Deploy = (cloud: Cloud, container: Container) => App;

/** A table and five loaders, which between them use every way to cache and to invalidate. */
export function unstaleApp({ Cache, LazyPort, resolveSettings, date }: Library) {
  return (cloud: Cloud, container: Container) => {
    const { world, scenario, history } = cloud;
    date.now = () => (Container.active ?? container).runtime.wallMs();
    const troubles = { outbox: 0, redis: 0 };
    const settings = resolveSettings({
      namespace: "simulation",
      controlTable: scenario.controlTable && "control",
      retryQueueUrl: scenario.queue && "queue",
      lease: `${world.chance.pick(scenario.leasesMs)}ms`,
      trust: `${world.chance.pick(scenario.trustsMs)}ms`,
      memory: { maxItems: scenario.memoryItems },
      waitUntil: scenario.waitUntil ? (work) => container.waitUntil(work) : undefined,
      onEvent(event) {
        if (event.type === "redis" || event.type === "table") return;
        if (event.type === "outbox") troubles.outbox++;
        if (event.type === "error" && /Redis/.test(event.during)) troubles.redis++;
        const detail = event.type === "error" ? ` in ${event.during}` : "open" in event ? ` open=${event.open}` : "";
        world.count(`event: ${event.type}${detail}`);
        world.trace?.(`${container.name}: ${event.type}${detail}`);
      },
    });
    const cache = new Cache(settings, {
      runtime: container.runtime,
      redis: [cloud.redisPort(container)],
      dynamo: new LazyPort(async () => cloud.dynamoPort(container)),
      queue: new LazyPort(async () => cloud.queuePort(container)),
    });

    const policy = {
      ttl: `${scenario.ttlMs}ms`,
      maxAge: `${4 * scenario.ttlMs}ms`,
      refreshAfter: scenario.refreshAfterMs ? `${scenario.refreshAfterMs}ms` : undefined,
      extendOnRead: scenario.extendOnRead,
      maxWait: `${scenario.maxWaitMs}ms`,
      loadBudget: scenario.loadBudget,
      staleIfError: scenario.staleIfError,
    } as const;
    const latest = (source: string, id: string) => history.of(source, id).stamps.at(-1);
    const always = (source: string) => (id: string) =>
      cloud.askOrigin(container, () => ({ id, stamp: latest(source, id) }));
    const rateOf = (id: string) => latest("rates", id) && { stamp: latest("rates", id) };

    const items = cache.table({
      ...policy,
      name: "items",
      key: ["id"],
      stream: scenario.stream,
      // A high rate keeps the bitmap small. With so few keys it still refuses nearly every absent one.
      filter: scenario.filter && { falsePositiveRate: 0.3 },
      pinned: scenario.pinned ? [{ id: "k0" }] : [],
      invalidates: scenario.invalidates ? ({ id, category }) => [`item:${id}`, `category:${category}`] : undefined,
    });
    return {
      container,
      troubles,
      cache,
      items,
      rates: cache.loader({
        ...policy,
        name: "rates",
        tags: ["rates"],
        pinned: scenario.pinned ? ["k0"] : [],
        load: (id) => cloud.askOrigin(container, () => rateOf(id)),
        loadMany: (ids) => cloud.askOrigin(container, () => ids.map(rateOf)),
      }),
      quotes: cache.loader({ ...policy, name: "quotes", tags: ({ id }) => [`quote:${id}`], load: always("quotes") }),
      lists: cache.loader({ ...policy, name: "lists", tags: ({ id }) => [`category:${id}`], load: always("lists") }),
      pages: cache.loader({
        ...policy,
        name: "pages",
        tags: ({ id }) => [`item:${id}`],
        load: async (id) => ({ id, stamp: (await items.get({ id }))?.stamp }),
      }),
      probes: cache.loader({
        name: "probes",
        load: (id) => new Promise((resolve) => container.runtime.after(5, () => resolve(id))),
      }),
    };
  };
}

/** The baseline. It can only `get` and `put` items. */
export function cacheAsideApp(memoryTtlMs: number): Deploy {
  return (cloud, container) => {
    const [redis, dynamo] = [cloud.redisPort(container), cloud.dynamoPort(container)];
    const command = (...args: string[]) => redis.eval("return redis.call(unpack(ARGV))", [], args);
    const { read, write } = cacheAside({
      redis: {
        get: (key) => command("GET", key) as Promise<string | null>,
        set: (key, text, ttlMs) => command("SET", key, text, "PX", String(ttlMs)),
        del: (key) => command("DEL", key),
      },
      async load(id) {
        const { Item } = await dynamo.send("GetItem", { Key: { id: { S: id } }, ConsistentRead: true });
        return Item && { stamp: stampOf(Item) };
      },
      now: container.runtime.wallMs,
      ttlMs: cloud.scenario.ttlMs,
      memoryTtlMs,
    });
    const items = {
      read: ({ id }) => read(id),
      get: async ({ id }) => (await read(id)).value,
      put: ({ id, stamp }) =>
        write(id, () => dynamo.send("PutItem", { Item: { id: { S: id }, stamp: { N: String(stamp) } } })),
    };
    return { container, troubles: { outbox: 0, redis: 0 }, items } as App;
  };
}
