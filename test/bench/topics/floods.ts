import { setTimeout as sleep } from "node:timers/promises";
import { idOf, idsOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { elapsedMs, inTurn, range } from "../harness/measure.ts";
import { figure, goal, type Report, type Row, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const CONTAINERS = 10;

/** Lives, not moments of expiry: the time that filling takes would spread those by itself. */
async function expirySpread({ services, direct }: Stage): Promise<Row> {
  const keys = 100_000;
  await using fleet = new Fleet("unstale, loader", direct, {
    readOptions: { load: () => 1, loadMany: (ids) => ids.map(() => 1), loadBudget: 10 * keys },
  });
  const [{ loader }] = await fleet.open(1);
  const takeLives = `
    local lives = {}
    for i, key in ipairs(redis.call("KEYS", ARGV[1])) do
      lives[i] = redis.call("PTTL", key)
      redis.call("DEL", key)
    end
    return lives`;
  const lives = await inTurn(range(keys / 1000), async (batch) => {
    await loader.getMany(idsOf(1000, 1000 * batch));
    return (await services.redis.command("EVAL", takeLives, 0, `${fleet.namespace}:*:entry:*`)) as number[];
  });
  if (lives.flat().length !== keys) throw new Error("Redis did not hold one entry for each key");
  const bySecond = Map.groupBy(lives.flat(), (ms) => Math.floor(ms / 1000));
  const peak = Math.max(...bySecond.values().map(({ length }) => length)) / keys;
  const result = `${figure(100 * peak)}%, over ${bySecond.size} s`;
  return goal(`${figure(keys)} keys filled together`, "5% expire in the worst second", result, peak <= 0.05);
}

async function warming({ direct }: Stage): Promise<Row> {
  const [keys, perSecond] = [2000, 1000];
  await using fleet = new Fleet("unstale, loader", direct);
  const [{ loader }] = await fleet.open(1);
  const ms = await elapsedMs(() => loader.warm(idsOf(keys), { perSecond }));
  const rate = (1000 * fleet.catalog.keysRead) / ms;
  // No pause follows the last batch.
  return goal(
    `warming at ${figure(perSecond)} keys a second`,
    "within 10% above that",
    figure(rate),
    rate <= 1.1 * perSecond,
  );
}

async function limiter({ services, rest }: Stage): Promise<Row[]> {
  const limit = 1000;
  await using fleet = new Fleet("unstale", rest);
  const limiters = (await fleet.open(CONTAINERS)).map(({ cache }) =>
    cache.limiter({ name: "api", limit, window: "1d" }),
  );
  async function send(client: string, requests: number) {
    services.bridge.resetCounts();
    const each = range(requests / CONTAINERS);
    const answers = await Promise.all(limiters.map((one) => inTurn(each, () => one.take(client))));
    return { allowed: answers.flat().filter(({ allowed }) => allowed).length, calls: services.bridge.calls() };
  }
  const quiet = await send("quiet", limit / 2);
  const { allowed, calls } = await send("flood", 100 * limit);
  return [
    goal(
      "a client at half its limit",
      "0 Redis calls",
      `${quiet.calls}`,
      quiet.calls === 0 && quiet.allowed === limit / 2,
    ),
    goal(
      `a client at 100× its limit, over ${CONTAINERS} containers`,
      "2× the limit allowed",
      `${times(allowed / limit)}, for ${calls} Redis calls`,
      allowed <= 2 * limit,
    ),
  ];
}

/** No container gets enough requests to use up its block. */
async function thinFlood({ rest }: Stage, containers: number): Promise<Row> {
  const [limit, perSecond, seconds, settling] = [100, 500, 8, 3];
  await using fleet = new Fleet("unstale", rest);
  const limiters = (await fleet.open(containers)).map(({ cache }) =>
    cache.limiter({ name: "api", limit, window: "1s" }),
  );
  const answers = await Promise.all(
    range(perSecond * seconds).map(async (i) => {
      await sleep((1000 * i) / perSecond);
      return limiters[i % containers].take("flood");
    }),
  );
  const allowed = answers.slice(perSecond * settling).filter(({ allowed }) => allowed).length / (seconds - settling);
  return goal(
    `a client at 5× its limit, over ${containers} containers, after ${settling} windows`,
    "2× the limit allowed",
    times(allowed / limit),
    allowed <= 2 * limit,
  );
}

async function loadBudget({ delayed }: Stage): Promise<Row> {
  const [budget, seconds] = [100, 3];
  await using fleet = new Fleet("unstale", delayed, { readOptions: { loadBudget: budget } });
  const containers = await fleet.open(CONTAINERS);
  await inTurn(containers, (container) => fleet.read(container, idOf(0)));
  const counts = { misses: 0, shed: 0, hitsRefused: 0 };
  const count = (name: keyof typeof counts) => (error) => {
    if (error.code !== "OVERLOADED") throw error;
    counts[name]++;
  };
  const until = performance.now() + 1000 * seconds;
  const flood = async (container) => {
    for (; performance.now() < until; await sleep(1)) {
      await fleet.read(container, idOf(++counts.misses)).catch(count("shed"));
      await fleet.read(container, idOf(0)).catch(count("hitsRefused"));
    }
  };
  await Promise.all(containers.map(flood));
  const rate = fleet.catalog.keysRead / seconds;
  return goal(
    `${figure(counts.misses / seconds)} misses a second against a \`loadBudget\` of ${budget}`,
    "2× the budget loaded, no hit refused",
    `${times(rate / budget)}; ${figure(counts.shed)} misses and ${counts.hitsRefused} hits refused`,
    rate <= 2 * budget && counts.hitsRefused === 0,
    fleet.staleReads,
  );
}

export async function run(stage: Stage): Promise<Report> {
  const thinFloods = () => inTurn([50, 500], (containers) => thinFlood(stage, containers));
  const rows = await inTurn([expirySpread, warming, limiter, thinFloods, loadBudget], async (measure) =>
    measure(stage),
  );
  return { tables: [{ title: "Mass expiry and floods", rows: rows.flat() }] };
}
