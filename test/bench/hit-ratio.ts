import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { gunzipSync } from "node:zlib";
import { type Retained, Retention } from "../../packages/cache/src/read/retention.ts";
import { syntheticWorkloads, type Workload } from "./hit-ratio-workloads.ts";
import { lru, type Policy, s3Fifo, windowTinyLfu } from "./reference-policies.ts";

/** The four policies' hit ratios, in per cent. */
export interface HitRatioRow {
  readonly workload: string;
  readonly capacity: number;
  readonly unstale: number;
  readonly lru: number;
  readonly windowTinyLfu: number;
  readonly s3Fifo: number;
}

/** Replays each trace (gzipped, one id a line) and the synthetic workloads at each capacity, from an empty cache. */
export function measureHitRatios(
  tracePaths: readonly string[] = [],
  capacities: readonly number[] = [300, 1_200, 3_000],
): HitRatioRow[] {
  return [...tracePaths.map(readTrace), ...syntheticWorkloads()].flatMap(({ name, ids }) =>
    capacities.map((capacity) => ({
      workload: name,
      capacity,
      unstale: replay(ids, unstale(capacity)),
      lru: replay(ids, lru(capacity)),
      windowTinyLfu: replay(ids, windowTinyLfu(capacity)),
      s3Fifo: replay(ids, s3Fifo(capacity)),
    })),
  );
}

export function readTrace(path: string): Workload {
  const lines = gunzipSync(readFileSync(path)).toString().match(/\S.*/g);
  if (!lines) throw new Error(`The trace ${path} holds no ids`);
  const numbers = new Map<string, number>();
  const ids = lines.map((line) => {
    const id = line.trimEnd();
    if (!numbers.has(id)) numbers.set(id, numbers.size);
    return numbers.get(id) as number;
  });
  return { name: basename(path).replace(/(\.txt)?\.gz$/, ""), ids };
}

function replay(ids: readonly number[], policy: Policy): number {
  let hits = 0;
  for (const id of ids) if (policy(id)) hits++;
  return (100 * hits) / ids.length;
}

function unstale(maxItems: number): Policy {
  type Entry = Retained & { id: number };
  const entries = new Map<number, Entry>();
  const retention = new Retention<Entry>({ maxItems, maxBytes: 2 ** 40 }, ({ id }) => entries.delete(id));
  return (id) => {
    const held = entries.get(id);
    if (held) {
      retention.touch(held);
      return true;
    }
    const entry = { id, digest: id.toString(16), bytes: 1, lastUse: 0 };
    entries.set(id, entry);
    retention.add(entry);
    return false;
  };
}
