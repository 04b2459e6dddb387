import { groupBy } from "../batches.ts";
import type { Clock } from "../clock.ts";
import { messageOf, UnstaleError, type Written } from "../errors.ts";
import type { Emit } from "../events.ts";
import type { Runtime } from "../runtime.ts";
import { ANY_WRITE, sourceOf, writtenAt } from "./digests.ts";
import { type Invalidation, type Targets, targetsOf } from "./invalidation.ts";
import type { Queue } from "./queue.ts";
import type { Shard } from "./shard.ts";
import type { Shards } from "./shards.ts";
import { Teller, type Told } from "./telling.ts";

/** Covers the rounding of the readers' clocks. */
const MARGIN_MS = 2;
/** A control table that is slow does not hold up a container's first write for longer. */
const FIRST_LOOK_MS = 500;

/** After `waitMs`, every container will have seen the write. */
export type Recorded =
  { readonly in: "redis" | "outbox"; readonly waitMs: number } | { readonly in: "nowhere"; readonly cause: unknown };

export interface PublishOptions {
  readonly wait?: boolean | undefined;
  /** A stream will see the change too, and so queue the second invalidation. */
  readonly streamed?: boolean | undefined;
  readonly written?: Written;
}

interface Parts {
  readonly shards: Shards;
  readonly queue: Queue | undefined;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "monotonicMs">;
  readonly settings: { readonly redisTimeoutMs: number; readonly emit: Emit };
  /** Loads the pinned keys that an invalidation may have removed. Never throws. */
  reloadPinned(invalidation: Invalidation): Promise<void>;
}

const longest = (told: readonly Told[], part: "trustMs" | "leaseMs"): number =>
  Math.max(0, ...told.map((one) => one[part]));

/** The one invalidation path: writes, stream records and queue messages all come through here. */
export class Invalidator {
  readonly counts = { writes: 0, writesWaited: 0 };
  readonly #parts: Parts;
  readonly #teller: Teller;
  #firstLook: Promise<void> | undefined;
  /** On the monotonic clock. */
  #settledAt = 0;

  constructor(parts: Parts) {
    const { shards, clock, settings } = parts;
    this.#parts = parts;
    this.#teller = new Teller({ control: shards.control, terms: shards.terms, clock, settings });
  }

  /**
   * The first half of every write, before its commit. It throws `INVALID_OPTION` if the control table could not take the
   * invalidation in an outage. If trust has probably run out, it has the control item read beside the commit.
   */
  async prepare(): Promise<void> {
    const { shards, clock } = this.#parts;
    const { control } = shards;
    if (!control) return;
    if (!control.latest) {
      this.#firstLook ??= clock.within(FIRST_LOOK_MS, control.read()).then(
        () => undefined,
        (error) => {
          if (error.code !== "INVALID_OPTION") return;
          this.#firstLook = undefined;
          throw new UnstaleError(error.code, error.message, { cause: error.cause, written: "no" });
        },
      );
      await this.#firstLook;
    }
    for (const { trust } of shards.all) trust.anticipate();
  }

  /** The second half of every write: invalidate, then wait until no container can answer with the old value. */
  async publish(invalidation: Invalidation, { wait, streamed, written }: PublishOptions = {}): Promise<void> {
    const { shards, queue, clock, runtime, reloadPinned } = this.#parts;
    const recorded = await this.record(invalidation);
    const waitMs = recorded.in === "nowhere" ? 0 : recorded.waitMs;
    const waits = wait !== false && waitMs > 0;
    this.counts.writes++;
    if (waits) this.counts.writesWaited++;
    else this.#settledAt = Math.max(this.#settledAt, runtime.monotonicMs() + waitMs);
    await Promise.all([
      waits && clock.sleep(waitMs),
      (recorded.in !== "redis" || !streamed) && queue?.sendInvalidation(invalidation),
      recorded.in === "redis" && reloadPinned(invalidation),
    ]);
    if (recorded.in !== "nowhere") return;
    const remedy = shards.control ? "" : "; set UNSTALE_CONTROL_TABLE so that writes can do without Redis";
    throw new UnstaleError(
      "INVALIDATION_FAILED",
      `the cache could not be invalidated and may serve the old value: ${messageOf(recorded.cause)}${remedy}`,
      { cause: recorded.cause, written },
    );
  }

  /** Resolves once every wait that has been skipped so far is over. */
  settled(): Promise<void> {
    const { clock, runtime } = this.#parts;
    return clock.sleep(this.#settledAt - runtime.monotonicMs());
  }

  /** Tells every shard that must know. `late` says that the write is older than any index's lag. Never throws. */
  async record(invalidation: Invalidation, late?: boolean): Promise<Recorded> {
    const { lease } = this.#parts.shards;
    const targets = targetsOf(invalidation);
    try {
      const voided = await this.#tellEach(this.#byOwner(targets), { late });
      const announced = await this.#announce(voided, targets);
      const told = [...voided.values(), ...announced];
      const trustMs = longest(announced.length > 0 ? announced : told, "trustMs");
      const waitMs = trustMs + longest([...voided.values()], "leaseMs");
      return {
        in: told.every(({ through }) => through === "redis") ? "redis" : "outbox",
        waitMs: waitMs > 0 ? waitMs + MARGIN_MS : 0,
      };
    } catch (cause) {
      return { in: "nowhere", cause };
    } finally {
      lease.ownWrites++;
      const digests = [...targets.digests.keys()];
      for (const digest of [...digests, ...new Set(digests.map((one) => sourceOf(one) + ANY_WRITE))])
        lease.drop(digest, true);
    }
  }

  /** What belongs at any shard goes with the keys of its source. */
  #byOwner({ digests, knownIndexes }: Targets): Map<Shard, Targets> {
    const { shards } = this.#parts;
    if (shards.all.length === 1) return new Map([[shards.first, { digests, knownIndexes }]]);
    const shares = new Map<Shard, Map<string, string>>();
    const give = (shard: Shard, digest: string): void => {
      shares.set(shard, (shares.get(shard) ?? new Map()).set(digest, digests.get(digest)));
    };
    const byPlace = groupBy(digests.keys(), writtenAt);
    for (const digest of byPlace.get("owner") ?? []) give(shards.ownerOf(digest), digest);
    for (const digest of byPlace.get("any shard") ?? []) for (const shard of shares.keys()) give(shard, digest);
    for (const digest of byPlace.get("every shard") ?? []) for (const shard of shards.all) give(shard, digest);
    return new Map([...shares].map(([shard, share]) => [shard, { digests: share, knownIndexes }]));
  }

  /**
   * Has each shard log what was watched at the others, so that one lease covers a container's copies from all of them.
   * Too early: a container hears of the write at its home, and then takes the old value from an owner that has not.
   */
  async #announce(voided: ReadonlyMap<Shard, Told>, { knownIndexes }: Targets): Promise<Told[]> {
    const { shards, clock } = this.#parts;
    const news = new Map<Shard, Targets>();
    for (const shard of shards.all) {
      const watched = [...voided].flatMap(([owner, told]) => (owner !== shard && told.leaseMs > 0 ? told.watched : []));
      if (watched.length > 0)
        news.set(shard, { digests: new Map(watched.map((digest) => [digest, ""])), knownIndexes });
    }
    if (news.size === 0) return [];
    const trustMs = longest([...voided.values()], "trustMs");
    if (trustMs > 0) await clock.sleep(trustMs + MARGIN_MS);
    return [...(await this.#tellEach(news, { announce: true })).values()];
  }

  /** Every call has ended before one's failure is thrown. */
  async #tellEach(
    shares: ReadonlyMap<Shard, Targets>,
    options: { late?: boolean; announce?: boolean },
  ): Promise<Map<Shard, Told>> {
    const tellings = [...shares].map(
      async ([shard, share]) => [shard, await this.#teller.tell(shard, share, options)] as const,
    );
    await Promise.allSettled(tellings);
    return new Map(await Promise.all(tellings));
  }
}
