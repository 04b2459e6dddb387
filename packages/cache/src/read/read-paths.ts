import type { Claim } from "../coherence/entry.ts";
import type { Invalidation } from "../coherence/invalidation.ts";
import type { Settings } from "../settings.ts";
import { Pace } from "./demand.ts";
import { Gifts } from "./gifts.ts";
import { LeaseRenewal } from "./lease-renewal.ts";
import type { Budget } from "./loads.ts";
import { Memory } from "./memory.ts";
import type { Origin } from "./origin.ts";
import { Policy, type ReadOptions } from "./policy.ts";
import { type ReadCounts, type ReadParts, ReadPath } from "./read-path.ts";

interface Parts extends Pick<ReadParts, "shards" | "queue" | "clock" | "runtime"> {
  readonly settings: ReadParts["settings"] & Pick<Settings, "leaseMs">;
  /** Makes the budget that all containers share for the loads of one table or loader. */
  budgetFor(name: string, keysPerSecond: number): Budget;
}

type Reloadable = Pick<ReadPath<never>, "reload" | "refresh"> & { readonly policy: Pick<Policy<never>, "pinned"> };

/** Makes the read paths of one cache, which share its memory. It knows those that others' changes may have to reload. */
export class ReadPaths {
  readonly memory: Memory;
  readonly gifts: Gifts;
  readonly counts: ReadCounts = {
    memory: 0,
    redis: 0,
    origin: 0,
    filter: 0,
    withRoundTrip: 0,
    confirmed: 0,
    stale: 0,
    loads: 0,
  };
  readonly #parts: Parts;
  readonly #leaseRenewal: LeaseRenewal;
  readonly #paces = new Map<number, Pace>();
  /** By name, the latest first. A single-table app has a handle for each entity. */
  readonly #reloadable = new Map<string, Reloadable[]>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.memory = new Memory(parts.settings.memory);
    this.gifts = new Gifts(this.memory, parts.shards.lease, parts.settings.memory);
    this.#leaseRenewal = new LeaseRenewal(parts, this.gifts);
    parts.shards.lease.followers.add(this.memory);
  }

  policyFor<Value>(options: ReadOptions<string, Value>): Policy<Value> {
    return new Policy(options, this.#parts.settings.leaseMs, this.#parts.runtime);
  }

  open<Value>(origin: Origin<Value>, options: ReadOptions<string, Value>): ReadPath<Value> {
    const { memory, gifts, counts } = this;
    const policy = this.policyFor(options);
    const pace = this.#paces.get(policy.leaseMs) ?? new Pace(policy.leaseMs);
    this.#paces.set(policy.leaseMs, pace);
    const budget = this.#parts.budgetFor(origin.name, policy.loadBudget);
    const leaseRenewal = this.#leaseRenewal;
    const path = new ReadPath({ ...this.#parts, memory, gifts, leaseRenewal, counts, pace, budget }, origin, policy);
    const known = this.#reloadable.get(origin.name) ?? [];
    if (origin.load && (known.length === 0 || policy.refreshes)) this.#reloadable.set(origin.name, [path, ...known]);
    return path;
  }

  /** Loads the pinned keys that an invalidation may have removed. Never throws: the next read can load them too. */
  async reloadPinned({ keys = [], tags = [], sources = [], everyTag }: Invalidation): Promise<void> {
    for (const [name, paths] of this.#reloadable) {
      for (const path of paths) {
        const { pinned } = path.policy;
        if (pinned.size === 0) continue;
        const anyOfThem = everyTag || tags.length > 0 || sources.includes(name);
        const named = keys.filter(({ source, id }) => source === name && pinned.has(id)).map(({ id }) => id);
        await path
          .reload([...(anyOfThem ? pinned : new Set(named))])
          .catch((error) => this.#parts.settings.emit({ type: "error", during: "reloading a pinned key", error }));
      }
    }
  }

  /** A message does not say which handle of a table it came from, so it goes to the first whose schema takes the items. */
  async refresh(name: string, ids: readonly string[], claim: Claim): Promise<void> {
    const paths = this.#reloadable.get(name);
    if (!paths) throw new Error(`cannot refresh ${name}: define it in the retry handler's module too`);
    const pinning = paths.filter(({ policy }) => ids.some((id) => policy.pinned.has(id)));
    for (const path of new Set([...pinning, ...paths])) if (await path.refresh(ids, claim)) return;
  }
}
