import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { idOf } from "../harness/catalog.ts";
import type { Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { LATENCY, LEASE_MS, type Link, TIMER_SLACK_MS } from "../harness/link.ts";
import { elapsedMs, inTurn, median, range, sum } from "../harness/measure.ts";
import { figure, finding, formerly, goal, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";

const SETUPS: Name[] = ["unstale", "bentocache", "cacheable", "cache-manager", "cache-aside by hand", "table alone"];
const PATIENCE_MS = 4000;
/** By then a lapse is on record. */
const LATER_MS = 3000;
/** Longer than a watch protects a key without a lapse. */
const HOT_MS = 7000;
const [HOT, HELD] = [idOf(100), idOf(101)];

// Each scene is set up while Redis works, and returns what is to be done once it hangs.

const orHangs = <T>(work: Promise<T>): Promise<T | "hangs" | "throws"> =>
  Promise.race([work.catch(() => "throws" as const), sleep(PATIENCE_MS, "hangs" as const)]);

async function firstCalls(name: Name, link: Link) {
  const fleet = new Fleet(name, link, { deadlines: true });
  const [reader, writer] = await fleet.open(2);
  for (const container of [reader, writer]) await fleet.read(container, HELD);
  return async () => {
    const writing = orHangs(elapsedMs(() => fleet.write(writer, HELD)));
    const first = await orHangs(fleet.read(reader, idOf(0)));
    if (typeof first !== "number") return { first, write: await writing };
    const next = median(await inTurn(range(9, 1), (i) => fleet.read(reader, idOf(i))));
    const write = await writing;
    await fleet.read(reader, HELD);
    return { first, next, write, stale: fleet.staleReads };
  };
}

/** One container fails a read. Later, some that were at work before the outage write, and some that are new. */
async function laterWrites(link: Link) {
  const fleet = new Fleet("unstale", link, { deadlines: true });
  const [reader] = await fleet.open(1);
  const writers = { "a write": await fleet.open(5), "a new container's write": await fleet.open(5) };
  for (const container of [reader, ...writers["a write"]]) await watch(container, [HELD]);
  const tableCalls = () => sum(Object.values(fleet.catalog.calls));
  async function write(writer) {
    const before = tableCalls();
    const ms = await elapsedMs(() => fleet.write(writer, HELD));
    const calls = tableCalls() - before;
    await fleet.read(reader, HELD);
    return { ms, calls };
  }
  return async (): Promise<Row[]> => {
    await fleet.read(reader, idOf(0));
    await sleep(LATER_MS);
    return inTurn(Object.entries(writers), async ([work, containers]) => {
      const writes = await inTurn(containers, write);
      const [ms, calls] = [median(writes.map((one) => one.ms)), median(writes.map((one) => one.calls))];
      const row = goal(
        `${work}, ${LATER_MS / 1000} s after the first failed call`,
        "one lease and its round trips",
        `${figure(ms)} ms, with ${calls} table calls`,
        ms <= LEASE_MS + calls * (LATENCY.tableMs + 1) + TIMER_SLACK_MS,
        fleet.staleReads,
      );
      return formerly("2,100 ms", row);
    });
  };
}

/** Counts from the moment that Redis hangs. */
async function hotKey(link: Link, watched: boolean) {
  const fleet = new Fleet("unstale", link, { deadlines: true });
  const [reader, writer] = await fleet.open(2);
  await watch(reader, [watched ? HOT : HELD]);
  return async (): Promise<Row> => {
    const before = fleet.catalog.keysRead;
    for (const until = performance.now() + HOT_MS; performance.now() < until; await sleep(2)) {
      await fleet.read(reader, HOT);
    }
    const [reads, leases] = [fleet.catalog.keysRead - before, HOT_MS / LEASE_MS];
    const result = `${reads} table reads in ${leases} leases`;
    await fleet.write(writer, HOT);
    await fleet.read(reader, HOT);
    const stale = fleet.staleReads;
    return watched
      ? goal("a hot key, from the first moment", "1 table read a lease", result, reads <= leases, stale)
      : finding("a key that turns hot as Redis fails", result, stale);
  };
}

/** Nothing is closed, because some clients never stop trying. The topic's process ends them. */
export async function run({ delayed }: Stage): Promise<Report> {
  const setups = await inTurn(SETUPS, (name) => firstCalls(name, delayed));
  const scenes = [await laterWrites(delayed), await hotKey(delayed, true), await hotKey(delayed, false)];
  await new Redis(delayed.redisPort, "127.0.0.1").on("error", () => {}).client("PAUSE", 3_600_000, "ALL");
  const [results, scenesRows] = await Promise.all([
    Promise.all(setups.map((play) => play())),
    Promise.all(scenes.map((play) => play())),
  ]);

  const [{ first, next, stale }] = results;
  const bare = results[SETUPS.indexOf("table alone")].next;
  const longer = (ms) => `${figure(Math.max(0, ms - bare))} ms more`;
  const goals = [
    goal("a container's first read", "300 ms more than the table", longer(first), Number(first) - bare <= 300, stale),
    goal("its next reads", `${LATENCY.redisMs} ms more`, longer(next), next - bare < LATENCY.redisMs, stale),
    ...scenesRows.flat(),
  ];
  const rows = results.map(({ first, next, write, stale }, i) => ({
    setup: SETUPS[i],
    "first miss": first,
    "next misses": next,
    "first write": write,
    "stale reads": stale,
  }));
  return {
    tables: [
      { title: "Redis hangs", rows: goals },
      { title: "Milliseconds at the start of the outage", rows },
    ],
  };
}
