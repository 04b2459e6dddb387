import { GetItemCommand, ScanCommand } from "@aws-sdk/client-dynamodb";
import { cacheAside } from "../../packages/demo/src/traffic/cache-aside.ts";
import { indexPage, sdkClient, withTimeout } from "./attached.ts";
import type { Cloud } from "./cloud.ts";
import { Container } from "./container.ts";
import { stampOf } from "./history.ts";
import type { Library } from "./library.ts";

export type App = ReturnType<ReturnType<typeof unstaleApp>>;

/** Starts the application in a new container. */
export type Deploy = (cloud: Cloud, container: Container) => App;

/** A table, an attached client and some loaders, which between them use every way to cache and to invalidate. */
export function unstaleApp({ Cache, cachingEngine, LazyPort, resolveSettings, date }: Library) {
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
    const engine = cachingEngine(settings, {
      runtime: container.runtime,
      redis: (cloud.healed ? scenario.shardLists.at(-1) : world.chance.pick(scenario.shardLists)).map((server) =>
        cloud.redisPort(container, server),
      ),
      dynamo: new LazyPort(async () => cloud.dynamoPort(container)),
      queue: new LazyPort(async () => cloud.queuePort(container)),
    });
    const cache = new Cache(engine);

    const policy = {
      ttl: `${scenario.ttlMs}ms`,
      memoryTtl: `${Math.min(scenario.ttlMs, scenario.memoryTtlMs)}ms`,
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

    const tableLeaseMs = cloud.healed ? undefined : world.chance.pick(scenario.tableLeasesMs);
    const lease = tableLeaseMs === undefined ? undefined : (`${tableLeaseMs}ms` as const);
    const items = cache.table({
      ...policy,
      lease,
      name: "items",
      key: ["id"],
      stream: scenario.stream,
      // A high rate keeps the bitmap small. With so few keys it still refuses nearly every absent one.
      filter: scenario.filter && { falsePositiveRate: 0.3 },
      pinned: scenario.pinned ? [{ id: "k0" }] : [],
      invalidates: scenario.invalidates ? ({ category }) => [`category:${category}`] : undefined,
    });
    const rates = cache.loader({
      ...policy,
      name: "rates",
      tags: ["rates"],
      pinned: scenario.pinned ? ["k0"] : [],
      load: (id) => cloud.askOrigin(container, () => rateOf(id)),
      loadMany: (ids) => cloud.askOrigin(container, () => ids.map(rateOf)),
    });
    // A value that is built from others lists them as `parts`, and has no tags.
    const baskets = cache.loader({
      ...policy,
      name: "baskets",
      async load(list) {
        const ids = list.split("+");
        const found = await items.getMany(ids.map((id) => ({ id })));
        await cloud.askOrigin(container, () => undefined);
        return { parts: ids.map((id, i) => ["items", id, found[i]?.stamp]) };
      },
    });
    const total = (list: string) =>
      cache.getOrSet(`total:${list}`, async () => {
        const [id] = list.split("+");
        const [{ parts }, rate] = await Promise.all([baskets.get(list), rates.get(id)]);
        return { parts: [...parts, ["rates", id, rate?.stamp]] };
      });
    const db = scenario.attached
      ? sdkClient(withTimeout(cloud.dynamoPort(container).send, container.runtime))
      : undefined;
    const indexes = world.chance.happens(scenario.toldOfIndex) ? { byCategory: { key: ["category"] } } : undefined;
    if (db) cache.attach(db, { tables: { items: { key: ["id"], stream: scenario.stream, lease, indexes } } });

    const quotes = cache.loader({
      ...policy,
      name: "quotes",
      tags: ({ id }) => [`quote:${id}`],
      load: always("quotes"),
    });
    const lists = cache.loader({
      ...policy,
      name: "lists",
      tags: ({ id }) => [`category:${id}`],
      load: always("lists"),
    });
    /** Built from reads that go past the cache: one item, or with the key "all" the whole table. */
    const reports = cache.loader({
      ...policy,
      name: "reports",
      async load(id) {
        const input = { TableName: "items", ConsistentRead: true };
        if (id !== "all") {
          const { Item } = await db.send(new GetItemCommand({ ...input, Key: { id: { S: id } } }));
          return { parts: [["items", id, stampOf(Item)]] };
        }
        const { Items } = await db.send(new ScanCommand(input));
        return { parts: ["k0", "k1"].map((one) => ["items", one, stampOf(Items.find((item) => item.id.S === one))]) };
      },
    });
    const partsOf = async (name: string) => {
      const [source, id] = name.split(":");
      if (source === "index") return [[source, id, await indexPage(db, id)]];
      if (source === "reports") return (await reports.get(id)).parts;
      const value = await (source === "items" ? items.get({ id }) : { rates, quotes, lists }[source].get(id));
      return [[source, id, value?.stamp]];
    };
    // The key of a mix names its ingredients, as in "rates:k0+index:x", and that of a menu names its mixes.
    const mixes = cache.loader({
      ...policy,
      name: "mixes",
      load: async (names) => ({ parts: (await Promise.all(names.split("+").map(partsOf))).flat() }),
    });
    const menus = cache.loader({
      ...policy,
      name: "menus",
      load: async (names) => ({ parts: (await mixes.getMany(names.split(" "))).flatMap(({ parts }) => parts) }),
    });

    return {
      container,
      troubles,
      cache,
      items,
      rates,
      baskets,
      total,
      db,
      reports,
      quotes,
      lists,
      mixes,
      menus,
      pages: cache.loader({
        ...policy,
        name: "pages",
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
