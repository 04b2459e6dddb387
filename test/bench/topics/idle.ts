import { setTimeout as sleep } from "node:timers/promises";
import { idsOf } from "../harness/catalog.ts";
import type { Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import type { Link } from "../harness/link.ts";
import { inTurn, mean, median, range } from "../harness/measure.ts";
import { formerly, goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const SETUPS: Name[] = ["unstale", "bentocache", "cache-aside by hand", "Redis alone", "table alone"];
const SECONDS = 10;
const FIRST_READ = `first read after ${SECONDS} s idle`;
const CONTAINERS = 8;
const ids = idsOf(20);

/** Containers that hold every product that they will be asked for. */
async function warmed(name: Name, link: Link, count: number) {
  const fleet = new Fleet(name, link);
  const containers = await fleet.open(count);
  for (const container of containers) await fleet.readAll(container, ids);
  return { fleet, containers };
}

type Warmed = Awaited<ReturnType<typeof warmed>>;

/** Requests arrive at random, as independent shoppers' do. One write lands halfway. */
async function meanAt(perSecond: number, { fleet, containers: [writer, ...readers] }: Warmed): Promise<number> {
  const until = performance.now() + 1000 * SECONDS;
  const latencies: number[] = [];
  const reading = readers.map(async (reader, first) => {
    for (let i = first; ; i++) {
      const gapMs = (-1000 * Math.log(1 - Math.random())) / perSecond;
      if (performance.now() + gapMs > until) return;
      await sleep(gapMs);
      latencies.push(await fleet.read(reader, ids[i % ids.length]));
    }
  });
  await Promise.all([...reading, sleep(500 * SECONDS).then(() => fleet.write(writer, ids[9]))]);
  return mean(latencies);
}

export async function run({ delayed }: Stage): Promise<Report> {
  const setups = await inTurn(SETUPS, async (name) => ({
    name,
    at10: await warmed(name, delayed, 1 + CONTAINERS),
    at1: await warmed(name, delayed, 1 + CONTAINERS),
    // Each has a namespace to itself, so that nothing at all happens in its cache.
    asleep: await Promise.all(range(9).map(() => warmed(name, delayed, 1))),
  }));
  const means = await Promise.all(setups.map(({ at10, at1 }) => Promise.all([meanAt(10, at10), meanAt(1, at1)])));
  const rows = await inTurn(setups.entries(), async ([i, { name, at10, at1, asleep }]) => {
    const firstReads = await inTurn(asleep, ({ fleet, containers }) => fleet.read(containers[0], ids[0]));
    let stale = 0;
    for (const each of [at10, at1, ...asleep]) {
      await using fleet = each.fleet;
      stale += fleet.staleReads;
    }
    return {
      setup: name,
      "10 requests a second": means[i][0],
      "1 request a second": means[i][1],
      [FIRST_READ]: median(firstReads),
      "stale reads": stale,
    };
  });
  const share = Number(rows[0][FIRST_READ]) / Number(rows.at(-1)[FIRST_READ]);
  const first = goal(FIRST_READ, "1.2× the table alone", times(share), share <= 1.2, rows[0]["stale reads"]);
  return {
    tables: [
      { title: "An idle cache", rows: [formerly("2.6×", first)] },
      { title: "Milliseconds to read a product that the container holds", rows },
    ],
  };
}
