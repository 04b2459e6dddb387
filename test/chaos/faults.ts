import { setTimeout as sleep } from "node:timers/promises";
import type { LocalShard, Services } from "unstale/local";
import type { Side } from "./side.ts";

/** Does its harm to each side for about `ms`, then ends it. */
export type Fault = (ms: number, services: Services, sides: Side[]) => Promise<unknown>;

const lasting =
  (begin: (services: Services, sides: Side[]) => unknown, end: typeof begin): Fault =>
  async (ms, services, sides) => {
    await begin(services, sides);
    await sleep(ms);
    await end(services, sides);
  };

const eachSecond =
  (strike: (services: Services, sides: Side[]) => Promise<unknown>): Fault =>
  async (ms, services, sides) => {
    for (let left = ms; left > 0; left -= 1000)
      await Promise.all([strike(services, sides), sleep(Math.min(left, 1000))]);
  };

const heal = (services: Services) => services.heal();

const failStreams = (failing: boolean) => (_: Services, sides: Side[]) => {
  for (const { stream } of sides) stream.failing = failing;
};

export const FAULTS_OUTSIDE_REDIS: Record<string, Fault> = {
  "no fault": (ms) => sleep(ms),
  "killed in mid-write": eachSecond((_, sides) => Promise.all(sides.map((side) => side.killMidWrite()))),
  "stream function fails": lasting(failStreams(true), failStreams(false)),
};

type OnShards = (
  act: (shard: LocalShard, sides: Side[]) => unknown,
) => (services: Services, sides: Side[]) => Promise<unknown>;

const onAll: OnShards = (act) => (services, sides) => Promise.all(services.shards.map((shard) => act(shard, sides)));
/** The first shard is the one that cache-aside uses too. */
const onFirst: OnShards = (act) => async (services, sides) => act(services.shards[0], sides);

const outages = (what: string, on: OnShards): Record<string, Fault> => ({
  [`${what} stopped`]: lasting(
    on(({ redis }) => redis.stop()),
    on(({ redis }) => redis.resume()),
  ),
  [`${what} over quota`]: lasting(
    on(({ bridge }) => bridge.fail("quota")),
    heal,
  ),
  [`half cut off from ${what}`]: lasting(
    on(({ bridge }, sides) => {
      for (const { api } of sides) for (const name of api.names.slice(0, api.names.length / 2)) bridge.cutOff(name);
    }),
    heal,
  ),
  [`${what} full`]: lasting(
    on(({ redis }) => redis.fill()),
    on(({ redis }) => redis.fill(false)),
  ),
});

const losses = (what: string, on: OnShards): Record<string, Fault> => ({
  [`${what} flushed`]: eachSecond(on(({ redis }) => redis.flush())),
  [`${what} killed`]: lasting(
    on(({ redis }) => redis.kill()),
    on(({ redis }) => redis.restart()),
  ),
});

/** Every shard is up, and no container can reach them all. */
const crossedCuts = lasting(({ shards }, sides) => {
  for (const { api } of sides)
    for (const [i, name] of api.names.entries()) shards[i % shards.length].bridge.cutOff(name);
}, heal);

/** Those that lose Redis's data come last: every write waits for a while after one, which makes any fault easier. */
export const FAULTS_OF_ONE_REDIS = { ...outages("Redis", onAll), ...losses("Redis", onAll) };

export function faultsFor(shards: number): Record<string, Fault> {
  if (shards === 1) return { ...FAULTS_OUTSIDE_REDIS, ...FAULTS_OF_ONE_REDIS };
  return {
    ...FAULTS_OUTSIDE_REDIS,
    "each cut off from another shard": crossedCuts,
    ...outages("one shard", onFirst),
    ...outages("all shards", onAll),
    ...losses("one shard", onFirst),
    ...losses("all shards", onAll),
  };
}
