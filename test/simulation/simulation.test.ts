import { afterAll, beforeAll, expect, test } from "vitest";
import { RedisServer } from "../../packages/local/src/redis/server.ts";
import { cacheAsideApp, type Deploy, unstaleApp } from "./app.ts";
import { loadLibrary } from "./library.ts";
import { PLAIN, SLOW } from "./mutants/mutant.ts";
import { FAULTS, READS, type Scenario, WRITES } from "./scenario.ts";
import { firstFailure, simulate } from "./simulate.ts";

const SEARCHED_SEEDS = 60;
const USUAL_SEEDS = 4;

const EVERY_FEATURE: Partial<Scenario> = {
  ...PLAIN,
  spanMs: 1800,
  keys: 4,
  writeEveryMs: 30,
  reads: [...READS],
  writes: [...WRITES, "create", "create"],
  queue: true,
  stream: true,
  streamLagMs: 100,
  filter: true,
  rebuildEveryMs: 200,
  invalidates: true,
  refreshAfterMs: 250,
  waitUntil: false,
  staleIfError: true,
  shardLists: [[0, 1, 2]],
};

/** What few seeds reach by themselves is sought under these conditions in turn. */
const SEARCHES: Partial<Scenario>[] = [
  { ...EVERY_FEATURE, faults: ["throttle", "streamDown", "originDown"], tableWeather: { ...SLOW, loss: 0.1 } },
  { ...EVERY_FEATURE, faults: ["kill", "logGap"], faultEveryMs: 80, leasesMs: [30, 400], loadBudget: 30 },
  { ...EVERY_FEATURE, reads: ["flood", "get"], lambdas: 5, faults: ["cutAll"], faultEveryMs: 1500 },
  { ...EVERY_FEATURE, attached: true, spanMs: 1000, shardLists: [[0]] },
  { ...EVERY_FEATURE, faults: [...FAULTS], faultEveryMs: 30, staleIfError: false },
];

const RARE_TURNS = [
  ...FAULTS.map((fault) => `fault: ${fault}`),
  ...WRITES.map((write) => `write: ${write}`),
  ...[
    "memory",
    "redis",
    "origin",
    "filter",
    "own copy of the filter",
    "absent",
    "marked stale",
    "with no round trip",
    "getOrSet",
    "an attached client",
    "an index page",
  ].map((how) => `answer: ${how}`),
  ...["late", "new epoch", "gap in the log", "older pages of the log", "hot entries"].map((what) => `reply: ${what}`),
  ...["busy", "offer", "refresh", "failed", "right", "wrong"].map((finding) => `reply: ${finding}`),
  ...["request lost", "reply lost", "call repeated", "refused as full"].map((what) => `redis: ${what}`),
  ...["outbox", "settings-mismatch", "breaker open=true", "breaker open=false"].map((event) => `event: ${event}`),
  ...["old records again", "out of order", "batch failed", "batch abandoned"].map((what) => `stream: ${what}`),
  ...["rebuilt", "paused", "busy"].map((outcome) => `rebuild: ${outcome}`),
  "items table: key unprocessed",
  ...["keys", "lapsed", "lapses", "tidied"].map((attribute) => `control item: ${attribute}`),
  "dynamo: reply lost",
  "queue: refresh",
  "write: killed after its commit",
  "written: no",
  "written: unknown",
  "failure: OVERLOADED",
  "warmed",
];

let server: RedisServer;
let unstale: Deploy;

beforeAll(async () => {
  server = await RedisServer.start();
  unstale = unstaleApp(await loadLibrary());
});
afterAll(() => server.kill());

test("the promise holds on random schedules, which reach every rare turn", { timeout: 400_000 }, async () => {
  let missing = RARE_TURNS;
  for (let seed = 1; seed <= SEARCHED_SEEDS && (seed <= USUAL_SEEDS || missing.length > 0); seed++) {
    const focus =
      seed <= USUAL_SEEDS
        ? {
            theme: seed === USUAL_SEEDS ? "derivedValues" : "none",
            spanMs: seed === 1 ? 1000 : 2500,
            bursts: seed === 1 ? 4 : 1,
          }
        : SEARCHES[seed % SEARCHES.length];
    const { violation, tally } = await simulate({ server, deploy: unstale, seed, focus });
    expect(
      violation,
      `npm run simulate -- --seed ${seed} --trace --scenario '${JSON.stringify(focus)}'`,
    ).toBeUndefined();
    missing = missing.filter((turn) => !tally[turn]);
  }
  expect(missing).toEqual([]);
});

test("many writes have no need to wait, and many reads need no round trip", async () => {
  // Readers poll the keys that are about to be created, so only brisk writers find many that nobody has read.
  const focus = { ...PLAIN, writes: ["put", "create", "create", "create"], writeEveryMs: 10, readEveryMs: 80 };
  const { violation, tally } = await simulate({ server, deploy: unstale, seed: 1, focus });
  expect(violation).toBeUndefined();
  expect(tally["write: had no need to wait"]).toBeGreaterThan(tally.writes / 3);
  expect(tally["answer: with no round trip"]).toBeGreaterThan(tally.reads / 5);
});

test("a seed replays exactly, and another seed does not", async () => {
  const traceOf = async (seed: number) => {
    const lines: string[] = [];
    const focus = {
      theme: "none",
      spanMs: 1200,
      stream: true,
      filter: true,
      queue: true,
      loadBudget: 30,
      faults: [...FAULTS],
      bursts: 1,
      controlTable: true,
      attached: true,
    };
    await simulate({ server, deploy: unstale, seed, focus, print: (line) => lines.push(line) });
    return lines.join("\n");
  };
  const first = await traceOf(5);
  expect(first === (await traceOf(6))).toBe(false);
  expect(first === (await traceOf(5))).toBe(true);
});

test.each([
  ["with a memory tier", 1000],
  ["with Redis alone", 0],
])("plain cache-aside %s serves stale reads", async (_, memoryTtlMs) => {
  const run = { server, deploy: cacheAsideApp(memoryTtlMs), seed: 1, focus: { ...PLAIN, tableWeather: SLOW } };
  expect((await firstFailure(run)).violation).toMatch(/^stale read/);
});
