// The traffic that cost and capacity are worked out for. Change these assumptions to price your own.
import { LEASE_MS, TRUST_MS } from "./link.ts";

/** The shares of reads by who holds the item. */
export const MIXES = {
  "hot set": { memory: 0.99, redis: 0.009, table: 0.001 },
  "long tail": { memory: 0.6, redis: 0.35, table: 0.05 },
};
export const WRITE_SHARE = 0.01;
export const REQUESTS_A_CONTAINER = 100;

/** Lambda polls a stream's shard four times a second, and that shard takes 1,000 writes in that second. */
const [POLLS_A_SECOND, WRITES_A_STREAM_SHARD] = [4, 1000];
/** Trust is renewed when this share of it has passed. */
const TRUST_RENEWED_AT = 0.4;
/** A lease is renewed at most this share of it early. */
const MOST_OF_LEASE_AHEAD = 0.25;

export type Mix = (typeof MIXES)[keyof typeof MIXES];

/** How often each kind of work happens in a second. Where that depends on chance, it takes the dearer case. */
export function workOf(requests: number, mix: Mix) {
  const writes = requests * WRITE_SHARE;
  const reads = requests - writes;
  const containers = Math.ceil(requests / REQUESTS_A_CONTAINER);
  const readsALease = ((requests / containers) * LEASE_MS) / 1000;
  // A container with so few reads is taken to have no watches, so that Redis confirms each of its copies.
  const busy = readsALease > 1;
  // A lease is renewed about one read before its end, unless a read that had to ask Redis anyway has done so.
  const readsARenewal = Math.max(readsALease - 1, (1 - MOST_OF_LEASE_AHEAD) * readsALease);
  const asking = 1 - mix.memory;
  return {
    reads,
    containers,
    confirmations: busy ? 0 : reads * mix.memory,
    renewals: busy ? (reads * asking) / Math.expm1(asking * readsARenewal) : 0,
    hits: reads * mix.redis,
    // Each write also makes its item's next read a miss.
    misses: reads * mix.table + writes,
    /** Every one is taken to be of a watched key. */
    writes,
    batches: Math.min(writes, POLLS_A_SECOND * Math.ceil(writes / WRITES_A_STREAM_SHARD)),
    trustRenewals: 1000 / (TRUST_RENEWED_AT * TRUST_MS),
  };
}
