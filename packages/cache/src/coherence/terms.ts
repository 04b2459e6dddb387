import type { Emit } from "../events.ts";
import { WATCH_MS } from "./limits.ts";

// Deployments may differ in their leases and their trust. So a container reads by a lease only while it is on record for
// that source, and a writer waits by the longest on record. Such a record is a term. Terms are kept in the control
// item, where a writer finds them without Redis, and repeated in each shard's facts.

/** When each term ends, in Redis's time, under the name "source:milliseconds". */
export type TermList = Readonly<Record<string, number>>;

/** Stands in a term's name in place of a source. */
export const TRUST = "trust";

const TERM_MS = 600_000;
/** A term must outlast each watch that is taken under it, and the shards' clocks may differ a little. */
const USABLE_MS = WATCH_MS + 60_000;
const RENEW_MS = 360_000;

interface Term {
  readonly ms: number;
  readonly endsAt: number;
}

const parsed = new WeakMap<TermList, Map<string, Term[]>>();

function bySource(list: TermList): Map<string, Term[]> {
  let terms = parsed.get(list);
  if (terms) return terms;
  terms = new Map();
  for (const [name, endsAt] of Object.entries(list)) {
    const [source = "", ms] = name.split(":");
    terms.set(source, [...(terms.get(source) ?? []), { ms: Number(ms), endsAt }]);
  }
  parsed.set(list, terms);
  return terms;
}

/** The longest term of `source` that has `leftMs` to run, besides its own length. */
function longestWith(list: TermList, source: string, redisTime: number, leftMs: number): number {
  let longest = 0;
  for (const { ms, endsAt } of bySource(list).get(source) ?? []) {
    if (endsAt - redisTime > leftMs + ms) longest = Math.max(longest, ms);
  }
  return longest;
}

/** What a writer must wait by. Even a term that has ended counts, for as long as it is listed. */
export function longestOnRecord(list: TermList, source: string): number {
  return longestWith(list, source, 0, Number.NEGATIVE_INFINITY);
}

export function shortestOnRecord(list: TermList, source: string): number | undefined {
  const terms = bySource(list).get(source);
  return terms && Math.min(...terms.map(({ ms }) => ms));
}

export function longestLeaseOnRecord(list: TermList): number {
  const sources = [...bySource(list).keys()].filter((source) => source !== TRUST);
  return Math.max(0, ...sources.map((source) => longestOnRecord(list, source)));
}

/** As much of `ms` as a reader may use. */
export function usable(list: TermList, source: string, ms: number, redisTime: number): number {
  return Math.min(ms, longestWith(list, source, redisTime, USABLE_MS));
}

export function renewed(names: Iterable<string>, redisTime: number): TermList {
  return Object.fromEntries([...names].map((name) => [name, redisTime + TERM_MS + 2 * Number(name.split(":")[1])]));
}

/** The leases and the trust that this container is set up with. */
export class OwnTerms {
  readonly trustMs: number;
  readonly #defaultLeaseMs: number;
  readonly #emit: Emit;
  readonly #declared = new Map<string, number>();
  readonly #inUse = new Map<string, number>();
  #reported = "";

  constructor(settings: { readonly leaseMs: number; readonly trustMs: number; readonly emit: Emit }) {
    this.trustMs = settings.trustMs;
    this.#defaultLeaseMs = settings.leaseMs;
    this.#emit = settings.emit;
  }

  declare(source: string, leaseMs: number): void {
    this.#declared.set(source, Math.max(leaseMs, this.#declared.get(source) ?? 0));
  }

  /** Undefined for a source that this container has no table or loader of. */
  declared(source: string): number | undefined {
    return this.#declared.get(source);
  }

  /** What to wait by where the record may be incomplete. */
  waitFor(source: string, ...lists: (TermList | undefined)[]): number {
    const own = source === TRUST ? this.trustMs : (this.#declared.get(source) ?? this.#defaultLeaseMs);
    return Math.max(own, ...lists.map((list) => (list ? longestOnRecord(list, source) : 0)));
  }

  /** Has the term put on record at the next renewal. */
  use(source: string, ms: number): void {
    if (ms > (this.#inUse.get(source) ?? 0)) this.#inUse.set(source, ms);
  }

  isDue(list: TermList, source: string, redisTime: number): boolean {
    return longestWith(list, source, redisTime, RENEW_MS) < (this.#inUse.get(source) ?? 0);
  }

  /** The terms in use here that `list` lacks, or has only for a short while more. */
  due(list: TermList, redisTime: number): TermList {
    const lacking = [...this.#inUse].filter(([source]) => this.isDue(list, source, redisTime));
    return renewed(
      lacking.map(([source, ms]) => `${source}:${ms}`),
      redisTime,
    );
  }

  /** Tells of longer terms than this container's, by which its writes will wait. */
  compare(list: TermList): void {
    const longer = [...this.#declared].filter(([source, ms]) => longestOnRecord(list, source) > ms);
    const leaseMs = Math.max(0, ...longer.map(([source]) => longestOnRecord(list, source))) || this.#defaultLeaseMs;
    const trustMs = this.waitFor(TRUST, list);
    const mismatch = longer.length > 0 || trustMs > this.trustMs ? `${leaseMs} ${trustMs}` : "";
    if (mismatch && mismatch !== this.#reported) this.#emit({ type: "settings-mismatch", leaseMs, trustMs });
    this.#reported = mismatch;
  }
}
