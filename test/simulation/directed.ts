import { CATEGORIES, checkedIndexPage, checkedParts, checkedRead } from "./reads.ts";
import { story } from "./stage.ts";

// Races that are written out, because the promise covers them only in part or because chance rarely finds them.

/** Redis goes back to before a write that the reader has seen, and then takes `laterWrites` others. */
export const rollback = (laterWrites: number) =>
  story(async ({ cloud, world, as, read, write, sleep }) => {
    await write("writer");
    await read("reader");
    const goBack = await world.instantly(() => cloud.redis.snapshot());
    await write("writer");
    await read("reader");
    await world.instantly(goBack);
    for (let i = 0; i < laterWrites; i++) await as("newcomer", ({ probes }) => probes.invalidate("other"));
    await sleep(150);
    await read("reader");
    await read("latecomer");
  });

/** A failover loses nothing but a watch, so the next write of that key is not logged. */
export const lostWatch = story(async ({ cloud, world, read, watch, write, sleep }) => {
  await write("writer");
  await read("reader");
  await sleep(50);
  const goBack = await world.instantly(() => cloud.redis.snapshot());
  await watch("reader");
  await world.instantly(goBack);
  await sleep(150);
  await write("writer");
  await read("reader");
});

/** A value is watched, something is evicted or time passes, and then it is written and read at once. */
export const watchedThenWritten = ({ source = "items", evicted = /^$/, afterMs = 0 }) =>
  story(async ({ read, watch, write, evict, keepReading, sleep }) => {
    await write("writer");
    await read("loader", source);
    await watch("reader", source);
    await evict(evicted);
    if (afterMs > 0) await sleep(afterMs);
    if (afterMs > 0) await read("reader", "rates");
    await write("writer");
    await read("reader", source);
    await keepReading("reader", 150, source);
  });

/** The same for a watch that came with the value's fill: the key is hot, and then expires. */
export const watchedAtFill = story(async ({ read, write, evict }) => {
  await write("writer");
  for (let i = 0; i < 8; i++) {
    await evict(/:entry:/);
    await read("reader", "pages");
  }
  await write("writer");
  await read("reader", "pages");
});

/** A second write returns while the first is still waiting. */
export const twoWriters = story(async ({ read, watch, write, sleep }) => {
  await Promise.all([write("first"), write("second")]);
  await watch("reader");
  const first = write("first");
  await sleep(25);
  await write("second");
  await read("reader");
  await first;
});

/** A container's clock is read before a long freeze, in which its reply waits and its watch runs out. */
export const watchOutlivedByReply = story(async ({ read, write, freezeAfterScript, sleep }) => {
  await write("writer");
  for (let i = 0; i < 4; i++) await read("reader");
  const granted = freezeAfterScript(/ 3000 0 /, "reader", 4000);
  const reading = read("reader");
  await granted;
  await reading;
  await sleep(1300);
  await read("reader", "rates");
  await write("writer");
  await read("reader");
});

/** A lookup is repeated late, and takes a claim again that a write had deleted. */
export const repeatedClaim = story(async ({ cloud, read, write, freezeAfterCall, freezeAfterScript }) => {
  await write("writer");
  await read("loader", "rates");
  const claimed = freezeAfterScript(/claimant/, "loader", 0);
  const loaded = freezeAfterCall(cloud.table, "loader", 200);
  const loading = read("loader");
  await loaded;
  await write("writer");
  await (await claimed)();
  await loading;
  await read("reader");
});

/** A refresh reads what another program wrote, and a write then puts back the very value that Redis holds. */
export const refreshOfKeptEntry = story(async ({ cloud, as, read, write, writes, freezeAfterCall, sleep }) => {
  await write("writer");
  await read("server0");
  const first = cloud.table.items.get("k0");
  await sleep(260);
  writes.outside("k0");
  const loaded = freezeAfterCall(cloud.table, "server0", 200);
  const reading = read("server0");
  await loaded;
  cloud.table.write("k0", first, cloud.recorder(undefined));
  const record = {
    eventSourceARN: "arn:aws:dynamodb:::table/items/stream/1",
    dynamodb: { Keys: { id: first.id }, NewImage: first },
  };
  await as("stream", ({ cache }) => cache.streamHandler()({ Records: [record] }));
  await reading;
  await sleep(350);
  cloud.changes.at(-1).duty();
  await read("reader");
});

/** A rebuild scans an empty table. Its record is evicted, a key is written, and a repeat of its first call lands. */
export const repeatedBeginning = story(async ({ as, read, write, evict, freezeAfterScript }) => {
  const rebuilding = as("builder", ({ items }) => items.rebuildFilter());
  const beginAgain = await freezeAfterScript(/"begin"/, "builder", 0);
  // The scan is over once its bitmap is sent.
  await freezeAfterScript(/"upload"/, "builder", 1000);
  await evict(/:filter:\w+$/);
  await write("writer");
  await beginAgain();
  await rebuilding;
  await read("reader");
});

/** A basket is listed as hot, one of its items is written, and only then does another busy container wish for it. */
export const outdatedGift = story(async ({ cloud, as, write, sleep }) => {
  const read = (role: string, id: string) => as(role, (app) => checkedParts(cloud, app, () => app.baskets.read(id)));
  const askers = [..."abcde"];
  const becomeBusy = async (role: string) => {
    for (let round = 0; round < 8; round++, await sleep(55)) for (const n of "12345") await read(role, `k1+new${n}`);
  };
  await Promise.all([...askers, "late"].map(becomeBusy));
  for (const role of askers) await read(role, "k0+k1");
  await write("writer");
  for (const id of ["k1+new6", "k1+new7", "k0+k1"]) await read("late", id);
});

/**
 * A busy container is sent k0 with its watch, and does not read it until Redis has lost that watch and the grace is over.
 * A write then overtakes its load of k0.
 */
export const giftWithLostWatch = story(async ({ cloud, world, read, write, freezeAfterCall, sleep }) => {
  const askers = [..."abcde"];
  const becomeBusy = async (role: string) => {
    for (let round = 0; round < 8; round++, await sleep(55))
      for (const n of "12345") await read(role, "items", `k1${n}`);
  };
  await write("writer");
  await Promise.all([...askers, "late"].map(becomeBusy));
  for (const role of askers) await read(role);
  for (const id of ["k16", "k17"]) await read("late", "items", id);
  await world.instantly(() => cloud.redis.flush());
  await read("late", "rates");
  await sleep(6000);
  await Promise.all([read("late", "rates"), write("writer")]);
  const loaded = freezeAfterCall(cloud.table, "late", 40);
  const loading = read("late");
  await loaded;
  await write("writer");
  await loading;
  await read("late");
});

/** While three shards are trusted, a container that knows only two of them rebuilds the filter. */
export const builderWithFewerShards = story(async ({ cloud, as, read, writes }) => {
  const ids = Array.from({ length: 12 }, (_, i) => `k${i}`);
  for (const id of ids) for (const { duty } of writes.outside(id)) duty();
  await as("reader", (app) => checkedRead(cloud, app, "rates", ids));
  cloud.scenario.shardLists = [[0, 1]];
  await as("builder", ({ items }) => items.rebuildFilter());
  for (const id of ids) await read("reader", "items", id);
});

/** A container's copy of the filter refuses k0, which is then created: at once, or when the copy's watch has run out. */
export const filterCopied = (afterMs: number) =>
  story(async ({ cloud, as, read, write, sleep }) => {
    await as("builder", ({ items }) => items.rebuildFilter());
    const absent = Array.from({ length: 120 }, (_, i) => `absent${i}`);
    await as("reader", (app) => checkedRead(cloud, app, "items", absent));
    await sleep(afterMs);
    await write("writer");
    await read("reader", "rates");
    await read("reader");
  });

/** An item's load is overtaken by a write. The same container then builds the item's page, during that load or after. */
export const pageOfOvertakenItem = (when: "during" | "after") =>
  story(async ({ cloud, read, watch, write, evict, freezeAfterCall, sleep }) => {
    await write("writer");
    await watch("server0");
    await write("writer");
    await evict(/:entry:/);
    await sleep(100);
    const itemLoaded = freezeAfterCall(cloud.table, "server0", 40);
    const reading = read("server0");
    await itemLoaded;
    const writing = write("writer");
    if (when === "after") await reading;
    await Promise.all([read("server0", "pages"), writing]);
    await read("reader", "pages");
  });

/** A value is built from more items than it may depend on one by one, and the first of them is written. */
export const wideBasket = story(async ({ cloud, as, write }) => {
  const list = Array.from({ length: 205 }, (_, i) => `k${i}`).join("+");
  const read = () => as("reader", (app) => checkedParts(cloud, app, () => app.baskets.read(list)));
  await read();
  await write("writer");
  await read();
});

/** A page of the index is loaded while the index lags, and is read again once it cannot. */
export const laggingIndex = story(async ({ cloud, as, write, sleep }) => {
  const readPages = () =>
    as("reader", (app) => Promise.all(CATEGORIES.map((one) => checkedIndexPage(cloud, app, one))));
  for (let i = 0; i < 3; i++) {
    await readPages();
    await write("writer");
    await readPages();
    await sleep(3500);
  }
  await readPages();
});

/** A write's owner cannot be reached, and is still trusted when the reader's home hears of the write. */
export const ownerCutOff = story(async ({ cloud, watch, write, keepReading }) => {
  await write("writer");
  for (const role of ["server0", "server1", "server2"]) await watch(role);
  const { eval: evaluate } = cloud.servers[0];
  let failing = 2;
  for (const server of cloud.servers) {
    server.eval = (...call) =>
      call[2][4].includes("knownIndexes") && failing-- > 0
        ? Promise.reject(new Error("OOM"))
        : evaluate.apply(server, call);
  }
  const writing = write("writer");
  await Promise.all(["server0", "server1", "server2"].map((role) => keepReading(role, writing)));
});

/** One shard hears late of a tag. Meanwhile values at the others are built from a rate there, which has that tag. */
export const tagAtLateShard = story(async ({ cloud, as, read, refuseScripts, write, sleep }) => {
  const readTotals = async () => {
    for (const other of "123456") {
      const total = async (app) => ({ value: await app.total(`k0+k${other}`), tier: "getOrSet" });
      await as("reader", (app) => checkedParts(cloud, app, () => total(app)));
    }
  };
  for (const server of cloud.servers) {
    await read("reader", "rates");
    const mend = refuseScripts(/knownIndexes/, [server]);
    const writing = write("writer");
    await sleep(20);
    await Promise.all([readTotals(), writing]);
    mend();
    await readTotals();
    await sleep(1500);
  }
});

/** Pages of the index are watched, and their item is not. Its write reaches its owner, but not the readers' homes. */
export const unannouncedPage = story(async ({ cloud, as, refuseScripts, write, sleep }) => {
  const readPages = async (times: number) => {
    for (const role of ["server0", "server1", "server2"]) {
      await as(role, async (app) => {
        for (let i = 0; i < times; i++) for (const one of CATEGORIES) await checkedIndexPage(cloud, app, one);
      });
    }
  };
  await readPages(1);
  await write("writer");
  await sleep(3500);
  await readPages(20);
  refuseScripts(/"announce":true/);
  await write("writer");
  await readPages(1);
});

/** A key's owner loses its watches, which the reader does not hear at its home. The key is written long after. */
export const lostWatchesOfOwner = story(async ({ cloud, world, as, read, watch, write, evict, sleep }) => {
  await write("writer");
  await watch("reader");
  await sleep(150);
  await watch("reader");
  for (const server of cloud.servers) {
    const keys = await world.instantly(() => server.keys());
    if (keys.some((key) => key.includes(":entry:"))) await evict(/:watches$/, server);
  }
  await as("other", ({ probes }) => probes.clear());
  await sleep(6000);
  await write("writer");
  await read("reader");
});

/** Between a writer's read and its write, another program moves the item to a category whose list is then cached. */
export const movedMeanwhile = story(async ({ cloud, as, write, writes, freezeAfterCall }) => {
  const readLists = () => as("reader", (app) => checkedRead(cloud, app, "lists", CATEGORIES));
  await write("writer");
  const itemRead = freezeAfterCall(cloud.table, "writer", 500);
  const writing = write("writer");
  await itemRead;
  writes.outside("k0");
  await readLists();
  await writing;
  await readLists();
});

/** A delete fails without a word of its outcome, and another program writes the item before the writer looks again. */
export const lostDelete = story(async ({ cloud: { table }, write, writes }) => {
  const { serve } = table;
  writes.outside("k0");
  table.serve = (...call) => {
    if (call[0] !== "DeleteItem") return serve.apply(table, call);
    table.serve = serve;
    writes.outside("k0");
    throw new Error("socket hang up");
  };
  await write("writer");
});

/** The reply to a create is lost, and another program deletes the item before the writer tries again. */
export const lostCreate = story(async ({ cloud, write, writes }) => {
  const { table } = cloud;
  const { serve } = table;
  table.serve = (...call) => {
    const reply = serve.apply(table, call);
    if (!table.items.has("k0")) return reply;
    table.serve = serve;
    table.write("k0", undefined, cloud.recorder(undefined));
    throw new Error("socket hang up");
  };
  await write("writer");
  writes.judge();
});
