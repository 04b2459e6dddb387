import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { type Services, startServices } from "unstale/local";
import { idsOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { LEASE_MS } from "../harness/link.ts";
import { inTurn, median, range } from "../harness/measure.ts";
import { figure, finding, goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { MIXES, workOf } from "../harness/traffic.ts";
import { watch } from "../harness/watch.ts";

const SHARDS = 4;
const GAIN = 3.5;
const ROUNDS = 9;
const CALLS = 1500;
/** Each chooses its home by chance, so fewer would be spread less evenly than a fleet that needs shards. */
const CONTAINERS = 2000;
const WRITES = 200;
const PAPER_REQUESTS = 100_000;
/** How much of a core a Redis should be planned to use. */
const PLANNED_LOAD = 0.5;

interface Used {
  readonly us: number;
  /** A command inside a script counts as one, as it does at Upstash. */
  readonly commands: number;
}

async function usedBy(redis: Redis): Promise<Used> {
  const info = await redis.info("cpu", "stats");
  const value = (name: string) => Number(new RegExp(`${name}:(\\S+)`).exec(info)[1]);
  return { us: 1e6 * (value("used_cpu_sys") + value("used_cpu_user")), commands: value("total_commands_processed") };
}

/** A client that notes its server in `asked` at each command. */
function connect(port: number, number: number, asked: number[]): Redis {
  const redis = new Redis(port, "127.0.0.1").on("error", () => {});
  const send = redis.sendCommand.bind(redis);
  redis.sendCommand = (...command) => {
    asked.push(number);
    return send(...command);
  };
  return redis;
}

/** A fleet on these servers, and for each kind of work a function that measures one round of it. */
async function fleetOn({ shards }: Services, { direct }: Stage) {
  const asked: number[] = [];
  const servers = shards.map(({ redis }, number) => connect(redis.port, number, asked));

  /** For each server, its share of one call. */
  async function meter<Item>(items: Item[], call: (item: Item) => Promise<unknown>): Promise<Used[]> {
    const before = await Promise.all(servers.map(usedBy));
    await inTurn(items, call);
    const after = await Promise.all(servers.map(usedBy));
    const share = (unit: keyof Used, i: number) => (after[i][unit] - before[i][unit]) / items.length;
    return servers.map((_, i) => ({ us: share("us", i), commands: share("commands", i) }));
  }

  /** Servers that take turns on one core empty each other's CPU caches, so each gets its share in one stretch. */
  async function byServer<Item>(items: Item[], call: (item: Item) => Promise<unknown>): Promise<Item[]> {
    const placed = await inTurn(items, async (item) => {
      asked.length = 0;
      await call(item);
      return { item, server: asked[0] };
    });
    return placed.sort((a, b) => a.server - b.server).map(({ item }) => item);
  }

  const fleet = new Fleet("unstale", direct, { cacheOptions: { redis: servers } });
  const [filler, reader, writer, ...containers] = await fleet.open(3 + CONTAINERS);
  const invalidate = (id: string) => writer.table.invalidate({ id }, { wait: false });
  const ids = await inTurn(range(ROUNDS), (round) => byServer(idsOf(CALLS, round * CALLS), invalidate));
  const [hot, ...watched] = idsOf(1 + WRITES, ROUNDS * CALLS);
  await watch(containers[0], watched);
  await inTurn(containers, (container) => watch(container, [hot]));
  const renew = (container) => fleet.read(container, hot);
  await sleep(LEASE_MS);
  const byHome = await byServer(containers, renew);
  const work = {
    misses: (round: number) => meter(ids[round], (id) => fleet.read(filler, id)),
    hits: (round: number) => meter(ids[round], (id) => fleet.read(reader, id)),
    "busy containers": () => sleep(LEASE_MS).then(() => meter(byHome, renew)),
    "watched writes": () => meter(watched, invalidate),
  };
  const stale = () => fleet.staleAfterWrites(containers[0], [hot, ...watched]).then(() => fleet.staleReads);
  return { work, stale };
}

/** The busiest server limits them all. Each has its usual share of the commands, at the speed of its best round. */
function busiest(rounds: Used[][]): Used {
  const servers = rounds[0].map((_, server) => {
    const own = rounds.map((round) => round[server]);
    const commands = median(own.map((used) => used.commands));
    return { commands, us: commands * Math.min(...own.map((used) => used.us / used.commands)) };
  });
  const most = (unit: keyof Used) => Math.max(...servers.map((used) => used[unit]));
  return { us: most("us"), commands: most("commands") };
}

export async function run(stage: Stage): Promise<Report> {
  const several = await startServices({ shards: SHARDS });
  const sides = await inTurn([stage.services, several], (services) => fleetOn(services, stage));
  const costs: Record<string, Used[]> = {};
  for (const kind of Object.keys(sides[0].work)) {
    // The sides take turns, so that a change in the machine's speed meets both.
    const rounds = await inTurn(range(ROUNDS), (round) => inTurn(sides, ({ work }) => work[kind](round)));
    costs[kind] = sides.map((_, side) => busiest(rounds.map((round) => round[side])));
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
