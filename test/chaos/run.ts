/** `npm run chaos` */
import { columns, runCommand, withBar } from "../../packages/demo/src/traffic/terminal.ts";
import { type Arena, endure, judge, openArena } from "./chaos.ts";
import { FAULTS } from "./faults.ts";
import { timeHangingRedis, timeOutsideWrites, timeRollup } from "./timings.ts";

const CONTAINERS = 8;
const PACE = { readsPerSecond: 200, faultMs: 8000, recoveryMs: 3000 };
const CONVERGE_LIMIT_MS = 15_000;

const COUNTS = {
  reads: (outcome) => outcome.reads,
  "API writes": (outcome) => outcome.writes.count,
  stale: (outcome) => outcome.stale,
  failed: (outcome) => outcome.failed,
  lost: (outcome) => outcome.lost,
  killed: (outcome) => outcome.killed,
};

function tableOf(name: string, outcomes: [fault: string, outcome: Awaited<ReturnType<typeof judge>>][]): string {
  const row = (label: string, some) => {
    const slowestMs = Math.max(...some.map(({ convergedMs }) => convergedMs));
    const sums = Object.values(COUNTS).map((count) => some.reduce((sum, outcome) => sum + count(outcome), 0));
    return [label, ...sums, slowestMs === Infinity ? `over ${CONVERGE_LIMIT_MS}` : slowestMs];
  };
  return columns([
    [name, ...Object.keys(COUNTS), "converged in ms"],
    ...outcomes.map(([fault, outcome]) => row(`  ${fault}`, [outcome])),
    row(
      "  all",
      outcomes.map(([, outcome]) => outcome),
    ),
  ]);
}

async function timingsOf(arena: Arena): Promise<string> {
  const outside = await timeOutsideWrites(arena);
  const rollup = await timeRollup(arena);
  const { healthy, first, next } = await timeHangingRedis(arena);
  const row = (label: string, times: number[], target: string) => {
    const sorted = times.toSorted((a, b) => a - b);
    return [`  ${label}`, times.length, sorted[Math.floor(times.length / 2)], sorted.at(-1), target];
  };
  return columns([
    ["unstale, in ms", "samples", "median", "worst", "target"],
    row("an outside write is seen in every container", outside, "1,000"),
    row("a reservation shows in the product's stock", rollup, "2,000"),
    row("a miss, with Redis up", healthy, ""),
    row("a container's first miss, with Redis hanging", first, "300 more"),
    row("its next misses", next, "no more"),
  ]);
}

await runCommand(async () => {
  if (process.argv.length > 2) throw new Error("Usage: npm run chaos\nIt starts a local cloud of its own.");
  const arena = await openArena(CONTAINERS);
  try {
    const [ours, aside] = [[], []];
    await withBar("Faults", Object.keys(FAULTS).length, async (advance) => {
      for (const [name, fault] of Object.entries(FAULTS)) {
        await endure(arena, [fault], PACE);
        const outcomes = await Promise.all([arena.ours, arena.aside].map((side) => judge(side, CONVERGE_LIMIT_MS)));
        ours.push([name, outcomes[0]]);
        aside.push([name, outcomes[1]]);
        advance();
      }
    });
    console.log(`
${tableOf(arena.ours.name, ours)}

${tableOf(arena.aside.name, aside)}

Each side has ${CONTAINERS} containers. A fault lasts ${PACE.faultMs / 1000} s, and traffic goes on for ${PACE.recoveryMs / 1000} s more.
lost: writes that were acknowledged and are not in the table. killed: requests that died with a container that this
run killed. converged: from the last write until every container agrees with the table.

${await timingsOf(arena)}
`);
    const broken = [...ours, ["the timings", await judge(arena.ours, CONVERGE_LIMIT_MS)]].filter(
      ([, { stale, failed, lost, convergedMs }]) => stale + failed + lost > 0 || convergedMs === Infinity,
    );
    for (const [name, { examples }] of broken) console.log([`FAILED under ${name}`, ...examples].join("\n  "));
    if (arena.starved()) console.log(`${arena.starved()} failed because this machine kept the table waiting too long.`);
    if (broken.length === 0) console.log("unstale had no stale read, no failed request and no lost write.");
    return broken.length === 0;
  } finally {
    await arena.stop();
  }
});
