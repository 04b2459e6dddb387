/** `npm run chaos` */
import { parseArgs } from "node:util";
import { maxShards } from "unstale/wiring";
import { columns, runCommand, withBar } from "../../packages/demo/src/traffic/terminal.ts";
import type { Stoppable } from "../../packages/local/src/hosting.ts";
import { type Arena, endure, judge, openArena } from "./chaos.ts";
import { faultsFor } from "./faults.ts";
import { openMixedFleet } from "./mixed-fleet.ts";
import { checkOut } from "./release.ts";
import { CONVERGE_LIMIT_MS, LEGEND, type Outcomes, printVerdict, tableOf } from "./report.ts";
import { PARTS, type Rollout, writeBetweenReads } from "./rollout.ts";
import { timeHangingRedis, timeOutsideWrites, timeRollup } from "./timings.ts";

const USAGE = `Usage: npm run chaos -- [--shards <count> | --beside <commit> [--no-bypass]] [--only <pattern>]

It starts local clouds of its own.
  --shards     how many Redis servers there are (default 3)
  --beside     runs this version and that commit as one fleet on one Redis, in an upgrade and in a rollback.
               The bypass is on while Redis fails.
  --no-bypass  leaves it off, which shows the stale reads that the bypass prevents beside 0.1
  --only       runs only the rows whose names match this regular expression`;
const NOTHING_CHOSEN = "--only matches the name of no row.";

const CONTAINERS = 8;
const PACE = { readsPerSecond: 200, calmMs: 2000, faultMs: 8000, recoveryMs: 3000 };
const TIMINGS = "the timings";
const ROLLOUTS: Record<string, Rollout> = {
  upgrade: { from: "earlier", to: "current" },
  rollback: { from: "current", to: "earlier" },
};

async function withOpen<Open extends Stoppable, T>(opening: Promise<Open>, work: (open: Open) => Promise<T>) {
  const open = await opening;
  return work(open).finally(open.stop);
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
    row("its next misses", next, "as the first, once a shard"),
  ]);
}

/** Each fault gets a new cloud. In one that has just had a fault every write waits, and that is the easy case. */
async function runFaults(shards: number, only: RegExp): Promise<boolean> {
  const faults = Object.entries(faultsFor(shards)).filter(([name]) => only.test(name));
  if (faults.length === 0 && !only.test(TIMINGS)) throw new Error(NOTHING_CHOSEN);
  const [ours, aside]: Outcomes[] = [[], []];
  let starved = 0;
  await withBar("Faults", faults.length, async (advance) => {
    for (const [name, fault] of faults) {
      await withOpen(openArena(CONTAINERS, shards), async (arena) => {
        await endure(arena, [fault], PACE);
        const outcomes = await Promise.all(arena.sides.map((side) => judge(side, CONVERGE_LIMIT_MS)));
        ours.push([name, outcomes[0]]);
        aside.push([name, outcomes[1]]);
        starved += arena.starved();
      });
      advance();
    }
  });
  console.log(`
${tableOf("unstale", ours)}

${tableOf("cache-aside", aside)}

Each side has ${CONTAINERS} containers. Shards: ${shards}. A fault lasts ${PACE.faultMs / 1000} s, with ${PACE.calmMs / 1000} s of traffic before it and ${PACE.recoveryMs / 1000} s after.
${LEGEND}
`);
  if (only.test(TIMINGS)) {
    await withOpen(openArena(CONTAINERS, shards), async (arena) => {
      console.log(`${await timingsOf(arena)}\n`);
      ours.push([TIMINGS, await judge(arena.ours, CONVERGE_LIMIT_MS)]);
    });
  }
  if (starved) console.log(`${starved} failed because this machine kept the table waiting too long.`);
  return printVerdict(ours);
}

/** Each of these gets a fleet of its own. */
function planRollouts(mayBypass: boolean, only: RegExp) {
  const plans = Object.entries(ROLLOUTS).flatMap(([direction, rollout]) =>
    PARTS.map(({ needsBypass, scenes, faults }) => {
      const bypass = needsBypass && mayBypass;
      const label = bypass ? `${direction} under the bypass` : direction;
      const chosen = <T>(all: Record<string, T>) =>
        Object.entries(all)
          .map(([name, one]): [string, T] => [`${label}: ${name}`, one])
          .filter(([name]) => only.test(name));
      return { direction, rollout, bypass, scenes: chosen(scenes), faults: chosen(faults) };
    }),
  );
  return plans.filter(({ scenes, faults }) => scenes.length + faults.length > 0);
}

async function runBeside(revision: string, mayBypass: boolean, only: RegExp): Promise<boolean> {
  const checkout = checkOut(revision);
  const plans = planRollouts(mayBypass, only);
  if (plans.length === 0) throw new Error(NOTHING_CHOSEN);
  const outcomes: Outcomes = [];
  const total = plans.flatMap(({ scenes, faults }) => [...scenes, ...faults]).length;

  await withBar("Scenes", total, async (advance) => {
    for (const { direction, rollout, bypass, scenes, faults } of plans) {
      await withOpen(openMixedFleet(checkout, CONTAINERS), async (fleet) => {
        const { from, to } = rollout;
        const note = async (name: string) => outcomes.push([name, await judge(fleet.side, CONVERGE_LIMIT_MS)]);
        await writeBetweenReads(fleet, { from, to: from });
        await note(`${direction}: the outgoing version alone`);
        if (bypass) await fleet.setBypass("on", from);
        for (const [name, scene] of scenes) {
          await scene(fleet, rollout);
          await note(name);
          advance();
        }
        fleet.startBackground();
        for (const [name, fault] of faults) {
          await endure(fleet, [fault], PACE);
          await note(name);
          advance();
        }
        if (!bypass) return;
        await fleet.setBypass("off", to);
        await writeBetweenReads(fleet, { from: to, to });
        await note(`${direction}: the bypass is off again`);
      });
    }
  });
  console.log(`
${tableOf(`beside ${revision}`, outcomes)}

Half of the ${CONTAINERS} API containers run each version, as do half of the stream, retry and filter containers. A version
that does not report round trips and waits is counted as never alone and never waiting.
${LEGEND}
`);
  return printVerdict(outcomes);
}

function readArguments() {
  try {
    const text = { type: "string" } as const;
    const options = { shards: text, beside: text, only: text, bypass: { type: "boolean", default: true } } as const;
    const { values } = parseArgs({ options, allowNegative: true });
    return { ...values, only: new RegExp(values.only ?? "") };
  } catch (error) {
    throw new Error(`${error.message}\n\n${USAGE}`);
  }
}

await runCommand(async () => {
  const { beside, only, bypass, shards = beside === undefined ? "3" : "1" } = readArguments();
  if (!/^[1-9]\d*$/.test(shards) || Number(shards) > maxShards)
    throw new Error(`--shards must be from 1 to ${maxShards}.`);
  if (beside === undefined && !bypass) throw new Error("--no-bypass needs --beside.");
  if (beside === undefined) return runFaults(Number(shards), only);
  if (shards !== "1") throw new Error("--beside runs on one shard, because 0.1 knows no more.");
  return runBeside(beside, bypass, only);
});
