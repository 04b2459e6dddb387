import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "@upstash/redis";
import { Redis as IORedis } from "ioredis";
import { upstash } from "../../../packages/cache/src/redis/upstash.ts";
import { describeBill, usualBill } from "../harness/bill.ts";
import { idOf, idsOf, productOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { isolated } from "../harness/isolated.ts";
import { LEASE_MS, type Link } from "../harness/link.ts";
import { cpuPerCall, inTurn, range } from "../harness/measure.ts";
import { redisCpuUs } from "../harness/redis-cpu.ts";
import { against, figure, finding, goal, type Report, type Row, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";

const BATCHES = [1, 10, 100];
const KEYS = 2000;
/** V8 needs this many calls to optimise an HTTP client. */
const WARM_UP_CALLS = 1500;
const ROUND_MS = 200;
/** Each hit is stored in memory as usual, and evicted long before its key comes round again. */
const cacheOptions = { memory: { maxItems: 8 } };

const keysOf = (ids: string[]) => ids.map((id) => ({ id }));

/** CPU microseconds for each size of batch. */
async function cpuByBatch(read: (ids: string[]) => Promise<unknown>): Promise<number[]> {
  for (let i = 0; i < WARM_UP_CALLS; i++) await read([idOf(i)]);
  return inTurn(BATCHES, (size) => cpuPerCall((i) => read(idsOf(size, (i * size) % KEYS)), ROUND_MS));
}

export async function ourHits(link: Link) {
  await using fleet = new Fleet("unstale", link, { cacheOptions });
  const [reader] = await fleet.open(1);
  const { table, cache } = reader;
  await table.getMany(keysOf(idsOf(KEYS)));
  const cpu = await cpuByBatch((ids) => (ids.length === 1 ? reader.get(ids[0]) : table.getMany(keysOf(ids))));
  const { memory, redis, loads } = cache.stats();
  if (loads > KEYS || memory > redis / 100) throw new Error("The timed reads were not Redis hits");
  return { cpu, stale: await fleet.staleAfterWrites(reader, idsOf(100)) };
}

export async function upstashHits({ rest }: Link): Promise<number[]> {
  const redis = new Redis({ ...rest, enableTelemetry: false });
  await redis.mset(Object.fromEntries(idsOf(KEYS).map((id) => [id, productOf(id, 0)])));
  return cpuByBatch((ids) => (ids.length === 1 ? redis.get(ids[0]) : redis.mget(...ids)));
}

/** The least that any cache on this transport could spend: one MGET and the parsing, with no checks and no memory. */
export async function bareHits({ rest }: Link): Promise<number[]> {
  const redis = upstash(new URL(rest.url), rest.token);
  return cpuByBatch(async (ids) => {
    const texts = (await redis.eval("return redis.call('MGET', unpack(KEYS))", ids, [])) as string[];
    return texts.map((text) => JSON.parse(text).id);
  });
}

/**
 * Redis's own CPU for a hit, and for a GET of the same product, in the round whose ratio is the median. Both change
 * twofold with the core that Redis is woken on, so the best of each would compare unlike rounds.
 */
async function serverCpuUs(link: Link, readOptions: object): Promise<{ hit: number; get: number }> {
  const client = new IORedis(link.redisPort, "127.0.0.1");
  await using fleet = new Fleet("unstale", link, { cacheOptions, readOptions });
  const [reader] = await fleet.open(1);
  const ids = idsOf(500);
  await reader.table.getMany(keysOf(ids));
  await client.mset(Object.fromEntries(ids.map((id) => [id, JSON.stringify(productOf(id, 0))])));
  const cpuOf = async (send: (id: string) => Promise<unknown>) =>
    (await redisCpuUs(link, () => inTurn(ids, send))) / ids.length;
  const rounds = await inTurn(range(15), async () => [await cpuOf(reader.get), await cpuOf((id) => client.get(id))]);
  client.disconnect();
  const [hit, get] = rounds.toSorted((a, b) => a[0] / a[1] - b[0] / b[1])[Math.floor(rounds.length / 2)];
  return { hit, get };
}

export async function run({ services, direct, rest }: Stage): Promise<Report> {
  const ours = await isolated(import.meta.url, ourHits, rest);
  const theirs = await isolated(import.meta.url, upstashHits, rest);
  const bare = await isolated(import.meta.url, bareHits, rest);

  await using fleet = new Fleet("unstale", rest, { cacheOptions });
  const [reader, filler] = await fleet.open(2);
  await filler.table.getMany(keysOf(idsOf(KEYS)));
  const rows: Row[] = [];
  for (const [i, size] of BATCHES.entries()) {
    const work = `Redis hit, ${size} key${size === 1 ? "" : "s"}`;
    const bill = await usualBill(services, (turn) => reader.table.getMany(keysOf(idsOf(size, (turn + 1) * size))));
    const share = ours.cpu[i] / theirs[i];
    const cpu = `${times(share)}: ${figure(ours.cpu[i])} µs against ${figure(theirs[i])}`;
    rows.push(
      goal(
        work,
        "1 round trip, 2 commands",
        describeBill(bill),
        bill.roundTrips === 1 && bill.commands <= 2,
        ours.stale,
      ),
      {
        ...goal(`${work}, client CPU`, "0.5× @upstash/redis", cpu, share <= 0.5, ours.stale),
        limit: times(bare[i] / theirs[i]),
      },
    );
  }
  const miss = await usualBill(services, (turn) => fleet.read(reader, idOf(KEYS + turn)));
  const stale = await fleet.staleAfterWrites(reader, idsOf(9, KEYS));
  const met = miss.roundTrips <= 2 && miss.commands <= 7;
  rows.push(goal("miss, 1 key", "2 round trips, 7 commands", describeBill(miss), met, stale));

  const [quiet, busy] = await fleet.open(2);
  await quiet.get(idOf(0));
  await watch(busy, [idOf(1)]);
  for (const [work, container, id] of [
    ["hit without its value", quiet, idOf(0)],
    ["renewal of a lease", busy, idOf(1)],
  ] as const) {
    const bill = await usualBill(
      services,
      () => container.get(id),
      () => sleep(LEASE_MS + 10),
    );
    const result = `${figure(bill.sentBytes)} bytes sent, ${figure(bill.receivedBytes)} received, ${bill.commands} commands`;
    const small = Math.max(bill.sentBytes, bill.receivedBytes) <= 600 && bill.commands === 2;
    rows.push(goal(work, "600 bytes each way, 2 commands", result, small));
  }
  const { hit, get } = await serverCpuUs(direct, { lease: "0ms" });
  rows.push(goal("Redis hit, Redis's CPU", "2.5× a GET", against(hit, get, "µs"), hit <= 2.5 * get));
  const counted = await serverCpuUs(direct, {});
  rows.push(
    finding("the same for a busy container, which counts towards the hot set", against(counted.hit, counted.get, "µs")),
  );
  return { tables: [{ title: "Redis hit and miss, over REST", rows }] };
}
