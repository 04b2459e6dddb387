import { FIELD, type Name } from "../harness/contenders.ts";
import { inTurn, sum } from "../harness/measure.ts";
import { type Replayed, replayedBy, trafficFrom } from "../harness/replay.ts";
import { against, figure, finding, goal, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const CONTAINERS = 8;
/** It reads a tag from Redis for every hit, and is slower than the table. */
const LEFT_OUT: Name = "cacheable, a tag per key";

export async function run({ delayed, tracePaths }: Stage): Promise<Report> {
  const warm = trafficFrom(tracePaths);
  const zipf = warm.at(-1);
  const fromEmpty = {
    name: `${zipf.name}, from empty`,
    stretches: [{ earlier: [], timed: zipf.stretches[0].timed.slice(0, 2000) }],
  };
  const traffic = [...warm, fromEmpty];
  const setups = FIELD.filter((name) => name !== LEFT_OUT);
  const results = await inTurn(setups, (name) => replayedBy(name, delayed, { containers: CONTAINERS }, traffic));
  const resultOf = (name: Name, i: number): Replayed => results[setups.indexOf(name)][i];

  const goals = warm.flatMap(({ name }, i): Row[] => {
    const { meanMs, freePercent, rereadPercent, staleReads } = resultOf("unstale", i);
    const redis = resultOf("Redis alone", i).meanMs;
    return [
      goal(`${name}, mean read`, "0.5× Redis alone", against(meanMs, redis, "ms"), meanMs <= redis / 2, staleReads),
      goal(
        `${name}, reads with no round trip`,
        "at most 2 points under the rereads",
        `${figure(freePercent)}%, with ${figure(rereadPercent)}% rereads`,
        freePercent >= rereadPercent - 2,
      ),
    ];
  });
  const [ours, table] = [resultOf("unstale", warm.length), resultOf("table alone", warm.length)];
  goals.push(finding(`${fromEmpty.name}, beside the table`, against(ours.meanMs, table.meanMs, "ms"), ours.staleReads));

  const staleOf = (runs: Replayed[]) => sum(runs.map(({ staleReads }) => staleReads));
  const title = `Mean read latency: ${CONTAINERS} busy containers, 1% writes`;
  const field = results.map((runs, n) => ({
    setup: setups[n],
    ...Object.fromEntries(traffic.map(({ name }, i) => [`${name}, ms`, runs[i].meanMs])),
    "stale reads": staleOf(runs),
  }));
  const series = Object.fromEntries(traffic.map(({ name }, i) => [name, results.map((runs) => runs[i].meanMs)]));
  const bars = results.map((runs, n) => (staleOf(runs) > 0 ? `${setups[n]} (stale)` : setups[n]));
  return {
    tables: [
      { title: `${CONTAINERS} busy containers, 1% writes`, rows: goals },
      { title, rows: field },
    ],
    charts: [{ file: "steady-state", title, unit: "milliseconds", bars, series }],
  };
}
