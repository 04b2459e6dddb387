import type { RedisServer } from "../../packages/local/src/redis/server.ts";
import type { Deploy } from "./app.ts";
import { Cloud } from "./cloud.ts";
import { injectFault } from "./faults.ts";
import { Fleet } from "./fleet.ts";
import { Pollers } from "./pollers.ts";
import { checkedRead, Keys, readRequest, watch } from "./reads.ts";
import { type Scenario, scenarioFor } from "./scenario.ts";
import { World } from "./world.ts";
import { Writes } from "./writes.ts";

const SEARCHED_SEEDS = 100;
const CLIENTS_PER_SERVER = 3;
/** Longer than any stall, freeze or wait that began before the healing. */
const SETTLE_MS = 9500;
const DRAIN_WITHIN_MS = 900_000;
const RECOVER_WITHIN_MS = 15_000;

export interface Run {
  readonly server: RedisServer;
  readonly deploy: Deploy;
  readonly seed: number;
  readonly focus?: Partial<Scenario>;
  readonly print?: (line: string) => void;
}

/** Plays `story` on an empty Redis, and returns the world as it ended. */
export async function play(run: Run, story: (cloud: Cloud, fleet: Fleet) => Promise<void>): Promise<World> {
  const world = new World(run.seed, run.print);
  const cloud = new Cloud(world, scenarioFor(run.seed, run.focus), run.server);
  await cloud.redis.fill(false);
  for (const server of cloud.servers) await server.flush();
  await world.run(() => story(cloud, new Fleet(cloud, run.deploy)));
  cloud.errand.disable();
  return world;
}

/** Random traffic under random faults. Then the faults end, and the cache must recover by itself. */
export function simulate(run: Run): Promise<World> {
  return play(run, async (cloud, fleet) => {
    const { world, scenario } = cloud;
    const keys = new Keys(cloud);
    const writes = new Writes(cloud, keys);
    const pollers = new Pollers(cloud, fleet);
    for (let i = 0; i < scenario.keys; i++) for (const { duty } of writes.outside(`k${i}`)) duty();
    const requests: Promise<unknown>[] = [];
    for (let burst = 1; burst <= scenario.bursts; burst++) {
      requests.push(...traffic(cloud, fleet, keys, writes));
      await world.sleep(scenario.spanMs);
      cloud.quietUntil = world.now + (burst < scenario.bursts ? world.chance.upTo(scenario.longestPauseMs) : 0);
      await world.sleep(cloud.quietUntil - world.now);
    }
    await cloud.heal();
    await Promise.all(requests);
    // A deployment has ended, and all containers have its shards and its leases.
    if (scenario.shardLists.length + scenario.tableLeasesMs.length > 1)
      for (const { container } of fleet.running) container.kill();

    await world.sleep(SETTLE_MS);
    for (const giveUpAt = world.now + DRAIN_WITHIN_MS; !pollers.idle; await world.sleep(500)) {
      if (world.now > giveUpAt) return world.fail("no recovery: the stream or the queue is never emptied");
    }
    await world.sleep(SETTLE_MS);
    writes.judge();
    // With a stream, even the writes of killed containers and other programs must show by now.
    if (scenario.stream) for (const { duty } of cloud.changes) duty();
    await expectRecovery(cloud, fleet);
  });
}

/** The first of some seeds, from the run's own on, at which `story` is violated. */
export async function firstFailure(run: Run, story = simulate): Promise<{ seed: number; violation: string }> {
  for (let seed = run.seed; seed < run.seed + SEARCHED_SEEDS; seed++) {
    const { violation } = await story({ ...run, seed });
    if (violation) return { seed, violation };
  }
  return { seed: run.seed, violation: "not caught" };
}

/** Starts one burst. Returns promises for its end, and for that of all its requests. */
function traffic(cloud: Cloud, fleet: Fleet, keys: Keys, writes: Writes): Promise<unknown>[] {
  const { world, scenario } = cloud;
  const { chance } = world;
  const requests: Promise<unknown>[] = [];
  const endsAt = world.now + scenario.spanMs;
  const every = async (meanMs: number, act: () => unknown) => {
    for (;;) {
      await world.sleep(Math.min(endsAt - world.now, -meanMs * Math.log(1 - chance.next())));
      if (world.now >= endsAt - 1) return;
      await act();
    }
  };
  const read = (role: string) => {
    const app = fleet.app(role);
    return app.container.invoke(() => readRequest(cloud, keys, app));
  };
  const write = (role: string) => {
    const app = fleet.app(role);
    return app.container.invoke(() => writes.request(app));
  };
  // As in Lambda, a write that finds no container free gets a new one.
  const idleWriters: string[] = [];
  const writeInLambda = async () => {
    const role = idleWriters.pop() ?? `writer${requests.length}`;
    await write(role);
    idleWriters.push(role);
  };
  const pace = () => scenario.readEveryMs * chance.pick([1, 1, 10]);

  const clients = [
    ...fleet.lambdas.map((role) => every(pace(), () => (chance.happens(0.01) ? write(role) : read(role)))),
    ...fleet.servers.map((role) => every(pace() / CLIENTS_PER_SERVER, () => void requests.push(read(role)))),
    every(scenario.writeEveryMs, () => {
      requests.push(chance.happens(0.6) ? writeInLambda() : write(chance.pick(fleet.servers)));
    }),
    every(scenario.faultEveryMs, () => {
      if (scenario.faults.length === 0 || fleet.running.length === 0) return;
      requests.push(injectFault(cloud, fleet, chance.pick(scenario.faults)));
    }),
  ];
  return [Promise.all(clients).then(() => Promise.all(requests))];
}

/** Each container must be back to answering from Redis, then from memory alone, and from the filter if there is one. */
async function expectRecovery(cloud: Cloud, fleet: Fleet): Promise<void> {
  const { world, scenario } = cloud;
  const witness = fleet.app("witness");
  const giveUpAt = world.now + RECOVER_WITHIN_MS;
  const ids = [...new Set(cloud.changes.map(({ id }) => id))].slice(-8);
  const roles = [...fleet.lambdas, ...fleet.servers];
  const takingOver = () => cloud.control.items.get("simulation:outbox")?.takingOver;
  do {
    await world.sleep(300);
    await witness.container.invoke(() => witness.probes.getMany([..."abcdefghijkl"]));
  } while (takingOver() && world.now < giveUpAt);
  if (scenario.filter) await witness.container.invoke(() => witness.items.rebuildFilter({ force: true }));
  let ailing = roles;
  for (let round = 0; ailing.length > 0; round++) {
    if (world.now > giveUpAt) return world.fail(`no recovery: ${ailing} still do without a tier`);
    const probe = `probe${round}`;
    await witness.container.invoke(() => witness.probes.get(probe));
    const recovered = await Promise.all(
      ailing.map((role) => {
        const { container, probes, items } = fleet.app(role);
        return container.invoke(async () => {
          if ((await probes.read(probe)).tier !== "redis") return false;
          await watch(probes, [probe]);
          if ((await probes.read(probe)).roundTrip) return false;
          return !scenario.filter || (await items.read({ id: probe })).tier === "filter";
        });
      }),
    );
    ailing = ailing.filter((_, i) => !recovered[i]);
    await world.sleep(100);
  }
  for (const role of roles) {
    const app = fleet.app(role);
    await app.container.invoke(() => checkedRead(cloud, app, "items", ids));
    // Keeps within the smallest load budget.
    await world.sleep(1000);
  }
}
