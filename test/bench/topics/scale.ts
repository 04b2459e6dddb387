import { batches } from "../../../packages/cache/src/batches.ts";
import { idOf, idsOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { isolated } from "../harness/isolated.ts";
import type { Link } from "../harness/link.ts";
import { cpuPerCall, cpuUs, heapBytes, inTurn, range } from "../harness/measure.ts";
import { redisCpuUs } from "../harness/redis-cpu.ts";
import { figure, goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";

const SMALL = { keys: 2000, containers: 4, writesALease: 1 };
const FACTOR = 10;
const FLAT = 1.5;
const CALLS = 1200;
const MAX_BYTES = 16_000_000;
/** The heap grows until the ghosts of evicted entries, and the tables that hold them, are full. */
const FLOOD_TURNOVERS = 6;

const ROOMY = { cacheOptions: { memory: { maxItems: 4 * FACTOR * SMALL.keys, maxBytes: 2 ** 30 } } };

async function hold({ table }, ids: string[]): Promise<void> {
  for (const batch of batches(ids, 500)) await table.getMany(batch.map((id) => ({ id })));
}

/** What the second half of the entries add, which leaves out all that a container needs anyway. */
export async function bytesAnEntry(link: Link, keys: number): Promise<number> {
  await using fleet = new Fleet("unstale", link, ROOMY);
  const [holder] = await fleet.open(1);
  await hold(holder, idsOf(keys / 2));
  const before = heapBytes();
  await hold(holder, idsOf(keys / 2, keys / 2));
  return (heapBytes() - before) / (keys / 2);
}

async function costsAt(link: Link, factor: number) {
  const [keys, count, writes] = Object.values(SMALL).map((amount) => amount * factor);
  await using fleet = new Fleet("unstale", link, ROOMY);
  const [holder, writer, ...containers] = await fleet.open(2 + count);
  const ids = idsOf(keys);
  await hold(holder, ids);
  await watch(holder, ids);
  const memoryHit = await cpuPerCall((i) => holder.get(ids[i % keys]), 50);

  const written = idsOf(writes, keys);
  await watch(holder, written);
  await inTurn(containers, (container) => watch(container, [idOf(-1)]));

  // A round stands for a lease: some watched writes, then one Redis hit in each container, whose reply carries them.
  const spent = { write: 0, hit: 0 };
  const rounds = CALLS / count;
  const inRedis = await redisCpuUs(link, async () => {
    for (const round of range(rounds)) {
      spent.write += await cpuUs(() => inTurn(written, (id) => writer.table.put({ id, version: 1 }, { wait: false })));
      spent.hit += await cpuUs(() => inTurn(containers, (container) => fleet.read(container, idOf(round))));
    }
  });
  await fleet.staleAfterWrites(holder, idsOf(100));
  const costs = {
    "memory hit, CPU µs": memoryHit,
    "Redis hit, CPU µs": spent.hit / CALLS,
    "write, CPU µs": spent.write / (rounds * writes),
    "Redis's CPU µs for a call": inRedis / (CALLS + rounds * writes),
  };
  return { costs, stale: fleet.staleReads };
}

/** The small one runs twice, because its first run is mostly compiling. */
export async function smallAndLarge(link: Link) {
  const [, large, small] = await inTurn([1, FACTOR, 1], (factor) => costsAt(link, factor));
  return { small, large };
}

const shapes = {
  text: (id: string) => ({ id, text: id.repeat(200) }),
  "non-Latin text": (id: string) => ({ id, text: id + "マグカップ".repeat(100) }),
  "small objects": (id: string) => ({ id, parts: range(100).map((n) => ({ n, tags: [] })) }),
  "short strings": (id: string) => ({ id, codes: range(100).map((n) => `${id}-${n}`) }),
};

/** The heap that a container keeps after several times `maxBytes` of values have come to it from Redis. */
export async function heapAfterFlood(link: Link, through: "table" | "loader", shape: string): Promise<number> {
  const cacheOptions = { memory: { maxItems: 1_000_000, maxBytes: MAX_BYTES } };
  await using fleet = new Fleet("unstale", link, { cacheOptions });
  const [filler, reader] = (await fleet.open(2)).map(({ cache, table }) => {
    const loader = cache.loader({ name: "shapes", load: shapes[shape] });
    return { cache, table, read: (ids) => (through === "table" ? hold({ table }, ids) : loader.getMany(ids)) };
  });
  const fill = async (ids: string[]) => {
    if (through === "table") await filler.table.putMany(ids.map(shapes[shape]), { wait: false });
    await filler.read(ids);
  };
  await fill(["sample"]);
  const flood = batches(idsOf(Math.ceil((FLOOD_TURNOVERS * MAX_BYTES) / filler.cache.stats().memoryBytes)), 200);
  await inTurn(flood, fill);
  const before = heapBytes();
  for (const ids of flood) await reader.read(ids);
  return heapBytes() - before;
}

export async function run({ direct }: Stage): Promise<Report> {
  const { small, large } = await isolated(import.meta.url, smallAndLarge, direct);
  for (const [{ costs }, factor] of [
    [small, 1],
    [large, FACTOR],
  ] as const) {
    costs["heap bytes for a 1 KB entry"] = await isolated(import.meta.url, bytesAnEntry, direct, factor * SMALL.keys);
  }
  const rows = Object.entries(small.costs).map(([work, before]) => {
    const after = large.costs[work];
    const result = `${times(after / before)}: from ${figure(before)} to ${figure(after)}`;
    return goal(work, `flat: within ${times(FLAT)}`, result, after <= FLAT * before, small.stale + large.stale);
  });
  const heaps = await inTurn(Object.keys(shapes), (shape) =>
    inTurn(["table", "loader"] as const, (through) =>
      isolated(import.meta.url, heapAfterFlood, direct, through, shape),
    ),
  );
  const share = Math.max(...heaps.flat()) / MAX_BYTES;
  rows.push(goal("heap after a flood, of the worst shape", "within `maxBytes`", times(share), share <= 1));
  const title = `Ten times ${figure(SMALL.keys)} keys, ${SMALL.containers} containers and ${SMALL.writesALease} write a lease`;
  return { tables: [{ title, rows }] };
}
