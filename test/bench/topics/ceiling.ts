import { setTimeout as sleep } from "node:timers/promises";
import { usualBill } from "../harness/bill.ts";
import { idOf, idsOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { LEASE_MS } from "../harness/link.ts";
import { inTurn, range } from "../harness/measure.ts";
import { upstash } from "../harness/prices.ts";
import { redisCpuUs } from "../harness/redis-cpu.ts";
import type { Report } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";

const READERS = 40;
const LEASES_A_SECOND = 1000 / LEASE_MS;
const WRITE_RATES = [0, 100, 1000, 3000];

type Unstale = Fleet<"unstale">;

/** Runs `work`, and says what one of its `calls` cost. */
type Meter = (calls: number, work: (call: number) => Promise<unknown>) => Promise<number>;

/** The cost of a write, of a miss, and of a busy container's one call a lease at each rate of writes. */
async function costs(fleet: Unstale, meter: Meter, repeats: number) {
  const [writer, ...readers] = await fleet.open(1 + READERS);
  const miss = await meter(repeats, (i) => fleet.read(writer, idOf(i)));
  const write = await meter(repeats, (i) => writer.table.invalidate({ id: idOf(-1 - i) }, { wait: false }));
  const lookups = await inTurn(WRITE_RATES, async (perSecond) => {
    const ids = idsOf(perSecond / LEASES_A_SECOND, repeats);
    await watch(writer, [idOf(0), ...ids]);
    await inTurn(readers, (reader) => watch(reader, [idOf(0)]));
    await writer.table.invalidate(
      ids.map((id) => ({ id })),
      { wait: false },
    );
    await sleep(LEASE_MS);
    return meter(READERS, (i) => fleet.read(readers[i], idOf(0)));
  });
  return { miss, write, lookups };
}

export async function run({ services, direct, rest }: Stage): Promise<Report> {
  await using overTcp = new Fleet("unstale", direct);
  await using overRest = new Fleet("unstale", rest);
  const cpu = await costs(
    overTcp,
    async (calls, work) => (await redisCpuUs(direct, () => inTurn(range(calls), work))) / calls,
    1000,
  );
  const billed = await costs(overRest, async (_, work) => (await usualBill(services, work)).commands, 9);

  const scripts = [
    ["renewal of a lease", cpu.lookups[0], billed.lookups[0]],
    ["miss (two scripts)", cpu.miss, billed.miss],
    ["invalidation", cpu.write, billed.write],
  ].map(([work, us, commands]: [string, number, number]) => ({
    work,
    "Redis CPU µs": us,
    "a second, on one core": 1e6 / us,
    commands,
    "a second, under Upstash's cap": upstash.commandsASecond / commands,
    "stale reads": work === "invalidation" ? undefined : overTcp.staleReads + overRest.staleReads,
  }));

  // The stream and the second invalidation come in batches, and are left out.
  const containers = (budget: number, cost: typeof cpu, i: number) =>
    Math.max(0, Math.floor((budget - WRITE_RATES[i] * cost.write) / (LEASES_A_SECOND * cost.lookups[i])));
  const fleets = WRITE_RATES.map((perSecond, i) => ({
    "watched writes a second": perSecond,
    "CPU µs of a renewal": cpu.lookups[i],
    "containers on one core": containers(1e6, cpu, i),
    "containers under Upstash's cap": containers(upstash.commandsASecond, billed, i),
  }));
  return {
    tables: [
      { title: "Scripts that one Redis can run", rows: scripts },
      { title: "Busy containers that one Redis can serve, if all reads are memory hits", rows: fleets },
    ],
  };
}
