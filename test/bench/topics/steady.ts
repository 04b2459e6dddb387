import { setImmediate as nextTurn } from "node:timers/promises";
import { idOf } from "../harness/catalog.ts";
import { FIELD, type Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { isolated } from "../harness/isolated.ts";
import type { Link } from "../harness/link.ts";
import { inTurn, mean, percentile, sum } from "../harness/measure.ts";
import { figure, finding, goal, type Report, type Table, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { readTrace } from "../hit-ratio.ts";
import { syntheticWorkloads, type Workload } from "../hit-ratio-workloads.ts";

const CONTAINERS = 8;
/** Where the timed stretches end. One would show only a phase of a trace, in memories that are still filling. */
const STRETCH_ENDS = [36_000, 48_000, 60_000, 72_000];
const TIMED_REQUESTS = 4000;
const REQUESTS_A_WRITE = 100;
/** These hold nothing that they do not check, so they need no help from a process that Lambda may have frozen. */
const CHECK_EVERY_READ: Name[] = ["cacheable, a tag per key", "Redis alone", "table alone"];
const WITHOUT_MEMORY: Name[] = ["Redis alone", "table alone"];

interface Stretch {
  /** Shared out among the containers to warm their memories. Empty for a start with nothing in Redis either. */
  readonly earlier: string[];
  readonly timed: string[];
}

interface Traffic {
  readonly name: string;
  readonly stretches: Stretch[];
}

function trafficOf({ name, ids }: Workload): Traffic {
  const ends = new Set(STRETCH_ENDS.map((end) => Math.min(end, ids.length)));
  const stretches = [...ends].map((end, i) => {
    const requests = ids.slice(STRETCH_ENDS[i - 1] ?? 0, end).map(idOf);
    return { earlier: requests.slice(0, -TIMED_REQUESTS), timed: requests.slice(-TIMED_REQUESTS) };
  });
  return { name, stretches };
}

async function replay(name: Name, link: Link, { stretches }: Traffic) {
  await using fleet = new Fleet(name, link);
  const [filler, ...containers] = await fleet.open(1 + CONTAINERS);

  async function warm({ earlier, timed }: Stretch) {
    const held = WITHOUT_MEMORY.includes(name) ? [] : earlier;
    fleet.catalog.latencyMs = 0;
    const shareOf = (index: number) => new Set(held.filter((_, i) => i % CONTAINERS === index));
    await inTurn(containers.entries(), ([index, container]) => fleet.readAll(container, shareOf(index)));
    await fleet.readAll(filler, new Set(timed).difference(new Set(held)));
    fleet.catalog.latencyMs = link.tableMs;
  }

  const runs = await inTurn(stretches, async (stretch) => {
    if (stretch.earlier.length > 0) await warm(stretch);
    globalThis.gc();
    const [readBefore, staleBefore] = [fleet.catalog.keysRead, fleet.staleReads];
    const latencies: number[] = [];
    const requests = stretch.timed.entries();
    await Promise.all(
      containers.map(async (container) => {
        for (const [i, id] of requests) {
          if (i % REQUESTS_A_WRITE === REQUESTS_A_WRITE / 2) await fleet.write(container, id);
          else latencies.push(await fleet.read(container, id));
          await nextTurn();
        }
      }),
    );
    return { latencies, tableReads: fleet.catalog.keysRead - readBefore, stale: fleet.staleReads - staleBefore };
  });
  const latencies = runs.flatMap((one) => one.latencies);
  const row = {
    setup: name,
    "mean ms": mean(latencies),
    "p99 ms": percentile(latencies, 0.99),
    "table reads": sum(runs.map(({ tableReads }) => tableReads)),
    "stale reads": sum(runs.map(({ stale }) => stale)),
  };
  return { row, means: runs.map((one) => mean(one.latencies)) };
}

export function replayAll(name: Name, link: Link, traffic: Traffic[]) {
  return inTurn(traffic, (one) => replay(name, link, one));
}

export async function run({ delayed, tracePaths }: Stage): Promise<Report> {
  const traffic = [...tracePaths.map(readTrace), syntheticWorkloads()[0]].map(trafficOf);
  const zipf = traffic.at(-1);
  const fromEmpty = {
    name: `${zipf.name}, from empty`,
    stretches: [{ earlier: [], timed: zipf.stretches[0].timed.slice(0, 2000) }],
  };
  traffic.push(fromEmpty);
  const results = await inTurn(FIELD, (name) => isolated(import.meta.url, replayAll, name, delayed, traffic));

  const details = traffic.map(({ name }, i) => ({ title: name, rows: results.map((result) => result[i].row) }));
  const goals = traffic.map((one, i) => {
    const [ours, ...others] = results.map((result) => ({ ...result[i].row, means: result[i].means }));
    const [best] = others
      .filter((other) => CHECK_EVERY_READ.includes(other.setup) && other["stale reads"] === 0)
      .sort((a, b) => a["mean ms"] - b["mean ms"]);
    const share = ours["mean ms"] / best["mean ms"];
    const result = `${times(share)} ${best.setup}: ${figure(ours["mean ms"])} ms against ${figure(best["mean ms"])}`;
    if (one === fromEmpty) return finding(one.name, result, ours["stale reads"]);
    return {
      ...goal(one.name, "0.5× the best other fresh setup", result, share <= 0.5, ours["stale reads"]),
      "stretch by stretch": ours.means.map((ms, n) => (ms / best.means[n]).toFixed(2)).join(", "),
    };
  });
  const summary: Table = { title: `Mean read latency: ${CONTAINERS} busy containers, 1% writes`, rows: goals };
  const series = Object.fromEntries(details.map(({ title, rows }) => [title, rows.map((row) => row["mean ms"])]));
  const bars = results.map((runs, i) =>
    runs.some(({ row }) => row["stale reads"]) ? `${FIELD[i]} (stale)` : FIELD[i],
  );
  return {
    tables: [summary, ...details],
    charts: [{ file: "steady-state", title: summary.title, unit: "milliseconds", bars, series }],
  };
}
