import { setTimeout as sleep } from "node:timers/promises";
import { idOf } from "../harness/catalog.ts";
import { LIBRARIES, type Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { LEASE_MS, type Link } from "../harness/link.ts";
import { elapsedMs, inTurn, range } from "../harness/measure.ts";
import { figure, finding, goal, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";

const [HOT, COLD] = [idOf(0), idOf(1)];
const CONTAINERS = 20;
const CALLERS = 50;

async function stampede(name: Name, link: Link, loadMs = 0, readOptions = {}) {
  await using fleet = new Fleet(name, link, { readOptions });
  const containers = await fleet.open(CONTAINERS);
  fleet.catalog.beforeReply = () => sleep(loadMs);
  await Promise.all(containers.flatMap((container) => range(CALLERS).map(() => fleet.read(container, HOT))));
  return { loads: fleet.catalog.keysRead, stale: fleet.staleReads };
}

async function failingLoader(link: Link): Promise<Row> {
  await using fleet = new Fleet("unstale, loader", link);
  const containers = await fleet.open(CONTAINERS);
  fleet.catalog.beforeReply = () => sleep(200).then(() => Promise.reject(new Error("the origin is down")));
  await Promise.allSettled(containers.map((container) => container.get(HOT)));
  const loads = fleet.catalog.keysRead;
  return goal("the load fails", "2 loads", `${loads}`, loads <= 2);
}

/** Each container reads the hot key every few milliseconds. Returns the slowest read. */
async function keepReading(fleet: Fleet, containers, ms: number): Promise<number> {
  const until = performance.now() + ms;
  let slowest = 0;
  const read = async (container) => {
    for (; performance.now() < until; await sleep(10)) {
      const took = await fleet.read(container, HOT);
      slowest = Math.max(slowest, took);
    }
  };
  await Promise.all(containers.map(read));
  return slowest;
}

async function refresh(link: Link): Promise<Row> {
  const loadMs = 300;
  await using fleet = new Fleet("unstale", link, { readOptions: { refreshAfter: "1s" } });
  const containers = await fleet.open(8);
  await fleet.read(containers[0], HOT);
  fleet.catalog.beforeReply = () => sleep(loadMs);
  const slowest = await keepReading(fleet, containers, 1700);
  const refreshes = fleet.catalog.keysRead - 1;
  const result = `${refreshes}; slowest read ${figure(slowest)} ms`;
  const met = refreshes === 1 && slowest < loadMs / 2;
  return goal(
    `\`refreshAfter\` passes; a load takes ${loadMs} ms`,
    "1 load, no reader waits",
    result,
    met,
    fleet.staleReads,
  );
}

async function pinned(link: Link): Promise<Row> {
  await using fleet = new Fleet("unstale", link, { readOptions: { ttl: "200ms", pinned: [{ id: HOT }] } });
  const [writer, reader] = await fleet.open(2);
  await inTurn(range(3), async () => {
    await fleet.write(writer, HOT);
    await sleep(250);
    await fleet.read(reader, HOT);
  });
  const { loads } = reader.cache.stats();
  return goal(
    "a pinned key, written and left past its life",
    "0 loads by readers",
    `${loads}`,
    loads === 0,
    fleet.staleReads,
  );
}

async function extended(link: Link): Promise<Row> {
  await using fleet = new Fleet("unstale", link, { readOptions: { ttl: "800ms", extendOnRead: true } });
  const [reader] = await fleet.open(1);
  await fleet.readAll(reader, [HOT, COLD]);
  await keepReading(fleet, [reader], 2400);
  const hot = fleet.catalog.keysRead - 2;
  await fleet.read(reader, COLD);
  const cold = fleet.catalog.keysRead - 2 - hot;
  const result = `hot ${hot}, cold ${cold}`;
  return goal(
    "`extendOnRead`, after three lives",
    "reloads: hot 0, cold 1",
    result,
    hot === 0 && cold === 1,
    fleet.staleReads,
  );
}

async function oneKeyFlood({ services, rest }: Stage): Promise<Row> {
  const [count, perSecond, seconds] = [10, 100_000, 2];
  // Without the control table, whose one renewal a second is shared by all keys.
  await using fleet = new Fleet("unstale", rest, { cacheOptions: { controlTable: false } });
  const containers = await fleet.open(count);
  await inTurn(containers, (container) => watch(container, [HOT]));
  services.bridge.resetCounts();
  const startedAt = performance.now();
  const read = async (container) => {
    for (let done = 0; done < (seconds * perSecond) / count; await sleep(1)) {
      const due = (Math.min(seconds, (performance.now() - startedAt) / 1000) * perSecond) / count;
      for (; done < due; done++) await fleet.read(container, HOT);
    }
  };
  const ms = await elapsedMs(() => Promise.all(containers.map(read)));
  const calls = services.bridge.calls() / count / Math.ceil(ms / LEASE_MS);
  const work = `one key, ${figure(perSecond)} reads a second over ${count} containers`;
  const result = `${figure(calls)}, at ${figure((1000 * seconds * perSecond) / ms)} reads a second`;
  return goal(
    work,
    "1 Redis call per container per lease",
    result,
    calls <= 1 && ms < 1100 * seconds,
    fleet.staleReads,
  );
}

export async function run(stage: Stage): Promise<Report> {
  const { delayed } = stage;
  const theirs = await inTurn(LIBRARIES, async (name) => (await stampede(name, delayed)).loads);
  const slow = await stampede("unstale", delayed, 1500, { maxWait: "5s" });
  const oneLoad = (work: string, { loads, stale }) => goal(work, "1 load", `${loads}`, loads === 1, stale);
  const rows = [
    oneLoad(`${CONTAINERS} containers miss one key together`, await stampede("unstale", delayed)),
    finding("the same, on the best other library", `${Math.min(...theirs)}`),
    oneLoad("the load is slow", slow),
    ...(await inTurn([failingLoader, refresh, pinned, extended], (measure) => measure(delayed))),
    await oneKeyFlood(stage),
  ];
  return { tables: [{ title: "Hot keys", rows }] };
}
