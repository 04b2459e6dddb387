import { LRUCache } from "lru-cache";
import { idsOf, productOf } from "../harness/catalog.ts";
import { LIBRARIES, type Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { isolated } from "../harness/isolated.ts";
import type { Link } from "../harness/link.ts";
import { cpuPerCall, inTurn, median } from "../harness/measure.ts";
import { goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";

const SIZES = { "100 B": 100, "1 KB": 1000, "100 KB": 100_000 };
const GET_OR_SET = "unstale, getOrSet of 20 reads";
const OURS = ["unstale", "unstale, loader", GET_OR_SET] as const;
const UNSERIALISED = "bentocache, unserialised";
const BARE = "lru-cache fetch()";
const ROUND_MS = 50;
const ids = idsOf(64);

interface Hits {
  /** For each size, thousands in a second of CPU. */
  readonly rates: number[];
  readonly stale?: number;
}

const rateOf = async (get: (id: string) => Promise<unknown>) =>
  1000 / (await cpuPerCall((i) => get(ids[i % ids.length]), ROUND_MS));

/** The first size runs twice, because its first run is mostly compiling. */
const bySize = async (measure: (bytes: number) => Promise<number>) =>
  (await inTurn([SIZES["100 B"], ...Object.values(SIZES)], measure)).slice(1);

export async function memoryHits(name: Name, link: Link): Promise<Hits> {
  let stale = 0;
  const rates = await bySize(async (bytes) => {
    await using fleet = new Fleet(name, link, { bytes });
    const [container] = await fleet.open(1);
    await fleet.readAll(container, ids);
    const rate = await rateOf(container.get);
    if (fleet.catalog.keysRead > ids.length) throw new Error(`${name} read the table again`);
    stale += await fleet.staleAfterWrites(container, ids);
    return rate;
  });
  return { rates, stale };
}

export async function bareHits(): Promise<Hits> {
  const rates = await bySize((bytes) => {
    const cache = new LRUCache({ max: 10_000, ttl: 180_000, fetchMethod: (id: string) => productOf(id, 0, bytes) });
    return rateOf((id) => cache.fetch(id));
  });
  return { rates };
}

export async function run({ direct }: Stage): Promise<Report> {
  const hits: Record<string, Hits> = {};
  for (const name of [...OURS, ...LIBRARIES, UNSERIALISED, "cache-aside by hand"] as const) {
    hits[name] = await isolated(import.meta.url, memoryHits, name, direct);
  }
  hits[BARE] = await isolated(import.meta.url, bareHits);

  const sizes = Object.keys(SIZES);
  const leadOf = (name: Name, others: readonly Name[]) =>
    sizes.map((_, i) => hits[name].rates[i] / Math.max(...others.map((other) => hits[other].rates[i])));
  const goals = OURS.map((name) => {
    const lead = Math.min(...leadOf(name, LIBRARIES));
    return goal(name, "10× the fastest library, at every size", times(lead), lead >= 10, hits[name].stale);
  });
  const share = median(leadOf(GET_OR_SET, ["unstale"]));
  goals.push(goal("the same", "as fast as a table's hit, within a fifth", times(share), share >= 0.8));
  const rows = Object.entries(hits).map(([setup, { rates, stale }]) => ({
    setup,
    ...Object.fromEntries(sizes.map((size, i) => [size, rates[i]])),
    "stale reads": stale,
  }));
  const unit = "thousands in a second of CPU";
  const series = { hits: rows.map((row) => row["1 KB"]) };
  return {
    tables: [
      { title: "Memory hit", rows: goals },
      { title: `Memory hits, ${unit}`, rows },
    ],
    charts: [{ file: "memory-hits", title: "Memory hits on 1 KB values", unit, bars: Object.keys(hits), series }],
  };
}
