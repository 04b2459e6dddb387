import type { Name } from "../harness/contenders.ts";
import { inTurn } from "../harness/measure.ts";
import { replayedBy, type Shape, trafficFrom } from "../harness/replay.ts";
import { against, figure, finding, goal, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const LARGE: Shape = { containers: 40, pauseMs: 15 };
/** A timed stretch takes about two seconds. */
const CHURNING: Shape = { ...LARGE, replaced: 0.1 };
/** The fastest peers with 8 containers. All of them may serve stale values. */
const PEERS: Name[] = ["cache-aside by hand", "cacheable", "bentocache"];

export async function run({ delayed, tracePaths }: Stage): Promise<Report> {
  const traffic = trafficFrom(tracePaths);
  const fleets = [
    { shape: LARGE, traffic },
    { shape: CHURNING, traffic: [{ ...traffic.at(-1), name: `${traffic.at(-1).name}, with churn` }] },
  ];
  const rows = await inTurn(fleets, async ({ shape, traffic }) => {
    const [ours, ...peers] = await inTurn(["unstale", ...PEERS], (name: Name) =>
      replayedBy(name, delayed, shape, traffic),
    );
    return traffic.map(({ name }, i): Row => {
      const { meanMs, staleReads, freePercent, bytesARead } = ours[i];
      const [best] = peers.map((runs) => runs[i]).sort((a, b) => a.meanMs - b.meanMs);
      const result = `${against(meanMs, best.meanMs, "ms")} for ${best.setup}`;
      const most = name === "orm-night" ? 0.5 : 0.75;
      return {
        ...(shape.replaced
          ? finding(name, result, staleReads)
          : goal(name, `${most}× the fastest peer`, result, meanMs <= most * best.meanMs, staleReads)),
        "no round trip, ours and its": `${figure(freePercent)}% and ${figure(best.freePercent)}%`,
        "bytes from Redis a read": `${figure(bytesARead)} and ${figure(best.bytesARead)}`,
      };
    });
  });
  return {
    tables: [{ title: `Mean read latency: ${LARGE.containers} busy containers, 1% writes`, rows: rows.flat() }],
  };
}
