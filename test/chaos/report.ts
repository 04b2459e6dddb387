import { columns } from "../../packages/demo/src/traffic/terminal.ts";
import type { judge } from "./chaos.ts";

export const CONVERGE_LIMIT_MS = 15_000;

export type Outcomes = [fault: string, outcome: Awaited<ReturnType<typeof judge>>][];

const COUNTS = {
  reads: (outcome) => outcome.reads,
  alone: (outcome) => outcome.withoutRoundTrip,
  writes: (outcome) => outcome.writes.count,
  waited: (outcome) => outcome.waited,
  "cart writes": (outcome) => outcome.cartWrites.count,
  "of them waited": (outcome) => outcome.cartWrites.waited,
  stale: (outcome) => outcome.stale,
  failed: (outcome) => outcome.failed,
  lost: (outcome) => outcome.lost,
  killed: (outcome) => outcome.killed,
};

export const LEGEND = `alone: reads that needed no round trip. writes: through the API, those of carts included. lost: writes that were
acknowledged and are not in the table. killed: requests that died with a container that this run killed. converged: from
the last write until every container agrees with the table.`;

export function tableOf(name: string, outcomes: Outcomes): string {
  const row = (label: string, some: Outcomes) => {
    const slowestMs = Math.max(0, ...some.map(([, { convergedMs }]) => convergedMs));
    const sums = Object.values(COUNTS).map((count) => some.reduce((sum, [, outcome]) => sum + count(outcome), 0));
    return [label, ...sums, slowestMs === Infinity ? `over ${CONVERGE_LIMIT_MS}` : slowestMs];
  };
  return columns([
    [name, ...Object.keys(COUNTS), "converged in ms"],
    ...outcomes.map((one) => row(`  ${one[0]}`, [one])),
    row("  all", outcomes),
  ]);
}

/** Prints what went wrong, and says whether all held. */
export function printVerdict(outcomes: Outcomes): boolean {
  const broken = outcomes.filter(
    ([, { stale, failed, lost, convergedMs }]) => stale + failed + lost > 0 || convergedMs === Infinity,
  );
  for (const [name, { examples }] of broken) console.log([`FAILED under ${name}`, ...examples].join("\n  "));
  if (broken.length === 0) console.log("unstale had no stale read, no failed request and no lost write.");
  return broken.length === 0;
}
