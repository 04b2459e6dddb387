import type { Cloud } from "./cloud.ts";
import type { MemoryTable } from "./dynamo.ts";
import type { Fleet } from "./fleet.ts";
import { watch } from "./reads.ts";
import type { Fault } from "./scenario.ts";

/** More records than the log's head holds, so that a lagging container needs the older pages. */
const MANY_KEYS = Array.from({ length: 100 }, (_, i) => `other${i}`);

export async function injectFault(cloud: Cloud, fleet: Fleet, fault: Fault): Promise<void> {
  const { world, scenario, downUntil } = cloud;
  const { chance } = world;
  const server = chance.pick(scenario.shardLists.flat());
  const redis = cloud.servers[server];
  const ms = chance.upTo(chance.pick([300, 1500, 4000, 9000]));
  const until = world.now + ms;
  const { container } = chance.pick(fleet.running);
  const evict = (pattern: RegExp) =>
    world.instantly(async () => {
      const keys = (await redis.keys()).filter((key) => pattern.test(key));
      const evicted = keys.length > 0 ? [chance.pick(keys), ...chance.some(keys, 0.1)] : [];
      world.trace?.(`evicted: ${evicted}`);
      await redis.evict(evicted);
    });
  const throttle = (table: MemoryTable, share: number) =>
    Object.assign(table, { throttledUntil: until, throttledShare: share });
  const down = (service: keyof typeof downUntil) => Object.assign(downUntil, { [service]: until });

  const faults: Record<Fault, () => unknown> = {
    evictAny: () => evict(/./),
    evictHead: () => evict(/:head$/),
    evictWatches: () => evict(/:(watches|facts)$/),
    evictEntry: () => evict(/:(entry:|mark:|journal|hot)/),
    evictFilter: () => evict(/:filter:/),
    flush: () => world.instantly(() => redis.flush()),
    async full() {
      await world.instantly(() => redis.fill(!cloud.healed));
      world.after(ms, () => redis.fill(false));
    },
    async logGap() {
      const { container, probes } = fleet.app(chance.pick(fleet.servers));
      await container
        .invoke(async () => {
          await watch(probes, MANY_KEYS);
          await probes.invalidate(MANY_KEYS, { wait: false });
        })
        .catch(() => {});
      if (chance.happens(0.7)) await evict(/:(log|proofs):/);
    },
    cutOne: () => Object.assign(container, { cutOffUntil: until }),
    cutWriters() {
      cloud.cutFromWriters = [
        server,
        ...chance.some(
          scenario.shardLists.flat().filter((one) => one !== server),
          0.4,
        ),
      ];
      down("redisForWriters");
    },
    cutShard: () => cloud.serverDownUntil.splice(server, 1, until),
    cutAll: () => down("redis"),
    throttle: () => throttle(cloud.table, chance.pick([0.3, 1])),
    controlDown: () => throttle(cloud.control, 1),
    originDown: () => down("origin"),
    queueDown: () => down("queue"),
    streamDown: () => down("stream"),
    freeze: () => container.pause(ms),
    kill: () => container.kill(),
    clockStep: () => container.stepWallClock(chance.pick([-1, 1]) * chance.pick([ms, 3_600_000])),
  };
  world.count(`fault: ${fault}`);
  world.trace?.(`fault: ${fault} (${container.name}, redis${server}, ${ms.toFixed()} ms)`);
  await faults[fault]();
}
