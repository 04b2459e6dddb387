import { Redis } from "ioredis";
import { startServices } from "unstale/local";
import { idOf, idsOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { LEASE_MS } from "../harness/link.ts";
import { inTurn, median, range } from "../harness/measure.ts";
import { figure, finding, goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { MIXES, workOf } from "../harness/traffic.ts";
import { watch } from "../harness/watch.ts";

const SHARDS = 4;
const GAIN = 3.5;
const ROUNDS = 5;
const CALLS = 1500;
/** Each chooses its home by chance, so fewer would be spread less evenly than a fleet that needs shards. */
const CONTAINERS = 1000;
const WRITES = 200;
const PAPER_REQUESTS = 100_000;
/** How much of a core a Redis should be planned to use. */
const PLANNED_LOAD = 0.5;

/** A command inside a script counts as one, as it does at Upstash. */
async function usedBy(redis: Redis) {
  const info = await redis.info("cpu", "stats");
  const value = (name: string) => Number(new RegExp(`${name}:(\\S+)`).exec(info)[1]);
  return { us: 1e6 * (value("used_cpu_sys") + value("used_cpu_user")), commands: value("total_commands_processed") };
}

/** What one call costs the busiest server, which is the one that limits them all. */
async function busiest(servers: Redis[], calls: number, call: (index: number) => Promise<unknown>) {
  const before = await Promise.all(servers.map(usedBy));
  await inTurn(range(calls), call);
  const after = await Promise.all(servers.map(usedBy));
  const most = (unit: "us" | "commands") => Math.max(...after.map((used, i) => used[unit] - before[i][unit])) / calls;
  return { us: most("us"), commands: most("commands") };
}

/** A fleet on these servers, and for each kind of work a function that measures one round of it. */
async function fleetOn(servers: Redis[], { direct }: Stage) {
  const fleet = new Fleet("unstale", direct, { cacheOptions: { redis: servers } });
  const [filler, reader, writer, ...containers] = await fleet.open(3 + CONTAINERS);
  const [hot, ...written] = idsOf(1 + WRITES, ROUNDS * CALLS);
  await watch(containers[0], written);
  await inTurn(containers, (container) => watch(container, [hot]));
  const readBy = (container) => (round: number) =>
    busiest(servers, CALLS, (i) => fleet.read(container, idOf(round * CALLS + i)));
  const work = {
    misses: readBy(filler),
    hits: readBy(reader),
    "busy containers": () => busiest(servers, CONTAINERS, (i) => fleet.read(containers[i], hot)),
    "watched writes": () =>
      busiest(servers, WRITES, (i) => writer.table.invalidate({ id: written[i] }, { wait: false })),
  };
  return {
    work,
    stale: async () => (await fleet.staleAfterWrites(containers[0], [hot, ...written])) + fleet.staleReads,
  };
}

export async function run(stage: Stage): Promise<Report> {
  const several = await startServices({ shards: SHARDS });
  const connect = ({ shards }) => shards.map(({ redis }) => new Redis(redis.port, "127.0.0.1").on("error", () => {}));
  const sides = await inTurn([stage.services, several], (services) => fleetOn(connect(services), stage));
  const costs: Record<string, { us: number; commands: number }[]> = {};
  for (const kind of Object.keys(sides[0].work)) {
    // The sides take turns, so that a change in the machine's speed meets both.
    const rounds = await inTurn(range(ROUNDS), (round) => inTurn(sides, ({ work }) => work[kind](round)));
    costs[kind] = sides.map((_, side) => {
      const usual = (unit: string) => median(rounds.map((round) => round[side][unit]));
      return { us: usual("us"), commands: usual("commands") };
    });
  }
  const stale = Math.max(...(await inTurn(sides, (side) => side.stale())));
  await several.stop();

  const rows = Object.entries(costs).map(([kind, [one, four]]) => {
    const [byCpu, byCommands] = [one.us / four.us, one.commands / four.commands];
    const result = `${times(byCpu)} by CPU, ${times(byCommands)} by commands`;
    const met = Math.min(byCpu, byCommands) >= GAIN;
    return kind === "watched writes" ? finding(kind, result, stale) : goal(kind, times(GAIN), result, met, stale);
  });
  const paper = Object.entries(MIXES).map(([reads, mix]) => {
    const { containers, hits, misses, writes } = workOf(PAPER_REQUESTS, mix);
    const us = (kind: string) => costs[kind][0].us;
    const divided =
      ((containers * 1000) / LEASE_MS) * us("busy containers") + hits * us("hits") + misses * us("misses");
    const onEach = writes * us("watched writes");
    const spare = 1e6 * PLANNED_LOAD - onEach;
    return {
      reads,
      containers,
      "cores for reads": divided / 1e6,
      "cores for writes, on each shard": onEach / 1e6,
      "shards, each half busy": spare > 0 ? Math.ceil(divided / spare) : "none suffice",
    };
  });
  return {
    tables: [
      { title: `What ${SHARDS} shards can serve, against one`, rows },
      { title: `On paper: ${figure(PAPER_REQUESTS)} requests a second`, rows: paper },
    ],
  };
}
