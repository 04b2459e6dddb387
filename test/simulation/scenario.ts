import { Chance } from "./world.ts";

export const READS = [
  "get",
  "getMany",
  "flood",
  "rate",
  "quote",
  "page",
  "list",
  "warm",
  "basket",
  "total",
  "attachedGet",
  "attachedBatch",
  "indexPage",
  "report",
] as const;
export const WRITES = [
  "put",
  "create",
  "putMany",
  "update",
  "increment",
  "putIf",
  "delete",
  "outside",
  "outsideThenInvalidate",
  "outsideThenClear",
  "rateByKey",
  "rateByTag",
  "rateByClear",
  "quoteByTag",
  "attachedPut",
  "attachedUpdate",
  "attachedDelete",
  "attachedBatch",
] as const;

/** These make some call to Redis fail, or make it forget the terms that containers have announced. */
const REDIS_FAULTS = [
  "evictAny",
  "evictHead",
  "evictWatches",
  "flush",
  "full",
  "cutOne",
  "cutWriters",
  "cutShard",
  "cutAll",
] as const;
const ORIGIN_FAULTS = ["throttle", "controlDown", "originDown", "freeze"] as const;
const OTHER_FAULTS = ["evictEntry", "evictFilter", "logGap", "kill", "clockStep", "queueDown", "streamDown"] as const;

export const FAULTS = [...REDIS_FAULTS, ...ORIGIN_FAULTS, ...OTHER_FAULTS] as const;

/** What a mix may be built from, and the writes that change it. */
const INGREDIENTS = {
  items: ["put", "create", "delete", "outsideThenClear"],
  rates: ["rateByKey", "rateByTag", "rateByClear"],
  quotes: ["quoteByTag"],
  lists: ["update"],
  reports: ["attachedUpdate", "put", "outsideThenClear"],
  index: ["attachedPut", "attachedPut", "attachedDelete", "put", "outsideThenClear"],
} as const;

export type Ingredient = keyof typeof INGREDIENTS;
export type Read = (typeof READS)[number] | "mix";
export type Write = (typeof WRITES)[number];
export type Fault = (typeof FAULTS)[number];

/** How one service's calls go wrong. Each is a probability for each call, or each leg of it. */
export interface Weather {
  readonly stall: number;
  readonly longestStallMs: number;
  readonly loss: number;
  readonly repeat: number;
}

export const CALM: Weather = { stall: 0, longestStallMs: 0, loss: 0, repeat: 0 };

export type Scenario = ReturnType<typeof draw>;

const ONE = [[0]];
const THREE = [[0, 1, 2]];
const SHARD_LISTS: number[][][] = [
  ...[ONE, ONE, ONE, ONE, ONE, THREE, THREE, THREE, THREE, [[0, 1]]],
  [
    [0, 1],
    [0, 1, 2],
  ],
  [
    [1, 0],
    [0, 2],
    [0, 1],
  ],
];

function draw(chance: Chance) {
  // Each run has only some of the features and faults: with all at once, one's repairs would hide another's damage.
  const subset = <T>(items: readonly T[]) => chance.some(items, chance.pick([0.25, 0.5, 0.9]));
  const weather = (): Weather => ({
    stall: chance.pick([0, 0.005, 0.02, 0.1]),
    longestStallMs: chance.pick([200, 600, 3000]),
    loss: chance.pick([0, 0, 0.005, 0.05]),
    repeat: chance.pick([0, 0.01, 0.1]),
  });
  const controlTable = chance.happens(0.85);
  const mixedTerms = chance.happens(0.2);
  // Without a control table, Redis alone knows the terms in use. Losing it then is a stated limit.
  const redisMustLast = mixedTerms && !controlTable;
  const pauses = chance.happens(0.15);
  const soundOrigin = chance.happens(0.3);
  const stream = chance.happens(0.6);
  const filter = stream && chance.happens(0.6);
  const reads: Read[] = ["get", ...subset(READS)];
  const writes: Write[] = [chance.pick(WRITES), ...subset(WRITES)];
  return {
    /** Traffic comes in this many bursts, with a pause between them that can outlast a watch or a term. */
    bursts: pauses ? 4 : 1,
    longestPauseMs: chance.pick([12_000, 200_000, 700_000]),
    spanMs: pauses ? 1800 : chance.pick([6000, 6000, 14_000]),
    keys: chance.pick([1, 2, 4]),
    lambdas: chance.pick([0, 2, 5]),
    servers: chance.pick([1, 2, 3]),
    /** The mean pause of each container's clients, and of the one stream of writes. */
    readEveryMs: chance.pick([8, 25, 120]),
    writeEveryMs: chance.pick([30, 150, 600]),
    faultEveryMs: chance.pick([150, 600, 3000]),
    reads: filter ? ([...reads, "flood"] as Read[]) : reads,
    writes: filter ? ([...writes, "create", "create"] as Write[]) : writes,
    faults: subset<Fault>([
      ...OTHER_FAULTS,
      ...(redisMustLast ? [] : REDIS_FAULTS),
      ...(soundOrigin ? [] : ORIGIN_FAULTS),
    ]),
    withoutWaiting: chance.pick([0, 0.2]),

    redisWeather: redisMustLast ? { ...weather(), longestStallMs: 110, loss: 0 } : weather(),
    tableWeather: soundOrigin ? CALM : weather(),
    originFailures: soundOrigin ? 0 : chance.pick([0, 0.02, 0.3]),
    originMs: chance.pick([5, 60, 1200]),

    leasesMs: mixedTerms ? [30, 100, 400] : [chance.pick([20, 100, 100, 300])],
    trustsMs: mixedTerms ? [500, 2000] : [chance.pick([400, 2000])],
    memoryItems: chance.pick([2, 6, 1000, 1000]),
    memoryTtlMs: chance.pick([3000, 180_000, 180_000]),
    /** A container gives its table one of these leases, in place of its cache's. */
    tableLeasesMs: chance.pick([[], [], [], [0], controlTable || redisMustLast ? [0, 50, 600] : []]) as number[],
    controlTable,
    /** Each container takes one of these lists of Redis servers. Once the faults end, all take the last. */
    shardLists: controlTable ? chance.pick(SHARD_LISTS) : [[0]],
    attached: controlTable && chance.happens(0.25),
    /** The share of containers that are told of the global index. */
    toldOfIndex: chance.pick([1, 0.6]),
    indexLagMs: chance.pick([0, 300, 2900]),
    queue: chance.happens(0.5),
    stream,
    streamView: chance.pick(["NEW_AND_OLD_IMAGES", "NEW_AND_OLD_IMAGES", "NEW_IMAGE", "KEYS_ONLY"]),
    streamLagMs: chance.pick([50, 500, 3000]),
    filter,
    rebuildEveryMs: chance.pick([400, 2500]),
    invalidates: chance.happens(0.6),
    waitUntil: chance.happens(0.3),
    ttlMs: chance.pick([700, 300_000, 300_000]),
    refreshAfterMs: chance.pick([0, 0, 250]),
    extendOnRead: chance.happens(0.3),
    pinned: chance.happens(0.2),
    maxWaitMs: chance.pick([100, 1000]),
    loadBudget: soundOrigin ? 30_000 : chance.pick([30, 30_000, 30_000]),
    staleIfError: chance.happens(0.25),
    ingredients: ["items"] as Ingredient[],
    /** If not 0, the hot keys give way to others this often, and come back after some seconds. */
    driftMs: 0,
    theme: chance.pick(["none", "none", "none", "none", "derivedValues", "derivedValues", "unreadGifts"] as const),
  };
}

/** Long lives and few faults, so that what one race has left behind is still there when it is read. */
function lasting(chance: Chance, faults: readonly Fault[]): Partial<Scenario> {
  return {
    bursts: 1,
    faults: [chance.pick(faults), ...chance.some(faults, 0.2)],
    redisWeather: chance.pick([CALM, CALM, { ...CALM, stall: 0.05, longestStallMs: 200, repeat: 0.01 }]),
    tableWeather: CALM,
    originFailures: 0,
    originMs: chance.pick([5, 60]),
    controlTable: true,
    memoryItems: 1000,
    memoryTtlMs: 180_000,
    ttlMs: 300_000,
    loadBudget: 30_000,
    // A second invalidation would repair what the first has missed.
    queue: false,
    streamLagMs: 9000,
  };
}

/** Values that are derived from a few kinds of others, which nobody reads directly, while writes reach some shards late. */
function derivedValues(chance: Chance): Partial<Scenario> {
  const kinds = Object.keys(INGREDIENTS) as Ingredient[];
  const ingredients = [chance.pick(kinds), ...chance.some(kinds, chance.pick([0, 0.5]))];
  const lags = ingredients.includes("index");
  return {
    ...lasting(chance, ["cutWriters", "cutWriters", "cutWriters", "cutShard", "cutOne", "evictAny"]),
    ingredients,
    reads: ["mix"],
    writes: ingredients.flatMap((kind) => INGREDIENTS[kind]),
    attached: lags || ingredients.includes("reports"),
    invalidates: true,
    faultEveryMs: 1500,
    spanMs: 9000,
    keys: chance.pick([2, 4]),
    lambdas: 1,
    servers: 2,
    readEveryMs: 200,
    writeEveryMs: chance.pick([400, 1200]),
    // A page of the index is stored only some seconds after a write.
    ...(lags && { spanMs: 30_000, writeEveryMs: 5000, readEveryMs: 600 }),
  };
}

/** Many busy containers on drifting keys. They are sent gifts, which lie unread until their keys come back. */
function unreadGifts(chance: Chance): Partial<Scenario> {
  return {
    ...lasting(chance, ["flush", "flush", "evictWatches", "evictHead", "cutAll", "cutWriters"]),
    ...chance.pick<Partial<Scenario>>([
      { reads: ["rate"], writes: ["rateByKey"] },
      { reads: ["quote"], writes: ["quoteByTag"] },
      { reads: ["get", "page"], writes: ["put"] },
    ]),
    spanMs: 16_000,
    driftMs: 300,
    keys: 8,
    lambdas: 0,
    servers: 8,
    readEveryMs: 100,
    writeEveryMs: 70,
    // Writes often overtake a load, which still ends within a lease.
    originMs: 250,
    faultEveryMs: 7000,
    leasesMs: [300],
    tableLeasesMs: [],
  };
}

/** Races that need many things at once are out of reach of independent choices, so some seeds have a theme. */
const THEMES = { none: () => ({}), derivedValues, unreadGifts };

/** Everything about a run that is fixed before it starts. `focus` overrides what the seed chose. */
export function scenarioFor(seed: number, focus: Partial<Scenario> = {}): Scenario {
  const chance = new Chance(seed);
  const drawn = draw(chance);
  const scenario = { ...drawn, ...THEMES[focus.theme ?? drawn.theme](chance), ...focus };
  // A change of shards while the control table cannot be reached is a stated limit.
  if (scenario.shardLists.length === 1) return scenario;
  const faults = scenario.faults.filter((fault) => fault !== "controlDown" && fault !== "freeze");
  return { ...scenario, faults, tableWeather: CALM };
}

/** Whether all that can go wrong is something that must not fail a request. */
export function mustServeEveryRequest(scenario: Scenario): boolean {
  const { controlTable, tableWeather, originFailures, loadBudget, faults } = scenario;
  const originFaults = ORIGIN_FAULTS.some((fault) => faults.includes(fault));
  return (
    controlTable &&
    tableWeather.stall + tableWeather.loss === 0 &&
    originFailures === 0 &&
    loadBudget >= 30_000 &&
    !originFaults
  );
}
