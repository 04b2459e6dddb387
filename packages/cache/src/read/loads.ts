import { batches, groupBy } from "../batches.ts";
import type { Clock } from "../clock.ts";
import {
  type Basis,
  type Body,
  bodyOf,
  type Claim,
  formatBody,
  type Lifetime,
  lastMomentOf,
} from "../coherence/entry.ts";
import { CLAIM_KEPT_MS, CLAIM_MS, MAX_CALL_BYTES, MAX_CALL_KEYS, MAX_VALUES } from "../coherence/limits.ts";
import type { Queue } from "../coherence/queue.ts";
import type { Fill, Shard, Surrender, Verdict } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import { UnstaleError } from "../errors.ts";
import type { Runtime } from "../runtime.ts";
import type { Settings } from "../settings.ts";
import type { Confirmation, Copies, Cover } from "./copies.ts";
import { checkAtOtherShards } from "./foreign-checks.ts";
import { LoadScope, outsideLoads } from "./load-scope.ts";
import { type Copy, digestsOf } from "./memory.ts";
import type { Miss, Outcome, Recipe } from "./miss.ts";
import type { Failure, Loaded } from "./origin.ts";

/** Any DynamoDB item of text fits. A larger value is served, but not stored. */
const MAX_PAYLOAD_CHARS = 1_000_000;

/** Says whether `keys` more may be loaded, for a read of `readSize` in all. It may wait for room. */
export type Budget = (keys: number, readSize: number) => Promise<boolean>;

export interface LoadParts {
  readonly shards: Shards;
  readonly queue: Queue | undefined;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "after">;
  readonly counts: { loads: number };
  readonly settings: Pick<Settings, "namespace" | "waitUntil" | "emit">;
}

type Loading = Pick<Recipe<unknown>, "load" | "patienceMs">;

export interface LoadOptions extends Loading {
  /** How many keys the whole read may have to load, over all of its batches. */
  readonly readSize: number;
  /** This container has waited for another's load of these keys. */
  readonly afterWaiting?: boolean;
}

interface Built<Value> {
  readonly body: Body;
  readonly copy: Copy<Value>;
  readonly lifetime: Lifetime;
  /** Whether the cache would hear of every change to what it was built from. */
  readonly sound: boolean;
  readonly stale: boolean;
}

type Result<Value> = { readonly miss: Miss<Value> } & (Built<Value> | Failure);

/** The keys that one lookup has claimed. */
interface Claimed<Value> {
  readonly claim: Claim;
  readonly shard: Shard;
  readonly misses: readonly Miss<Value>[];
}

function byClaim<Value>(misses: readonly Miss<Value>[]): Claimed<Value>[] {
  return [...groupBy(misses, ({ claim }) => claim)].flatMap(([claim, share]) =>
    claim ? { claim, shard: (share[0] as Miss<Value>).shard, misses: share } : [],
  );
}

/** Loads from the origin, and stores what was claimed. Nothing else puts a value in Redis. */
export class Loads<Value> {
  readonly #parts: LoadParts;
  readonly #copies: Copies<Value>;
  readonly #budget: Budget;

  constructor(parts: LoadParts, copies: Copies<Value>, budget: Budget) {
    this.#parts = parts;
    this.#copies = copies;
    this.#budget = budget;
  }

  /** How long a refresh is left to the caller that claimed it. */
  get refreshMs(): number {
    return this.#refreshesThroughQueue ? CLAIM_KEPT_MS : CLAIM_MS;
  }

  get #refreshesThroughQueue(): boolean {
    const { queue, settings } = this.#parts;
    return queue !== undefined && settings.waitUntil === undefined && this.#copies.origin.load !== undefined;
  }

  /**
   * Never throws: each key has its own outcome. After a failure one waiter tries again; if that fails too, all of them
   * give up, so a failing origin sees one load at a time.
   */
  async load(misses: readonly Miss<Value>[], options: LoadOptions): Promise<Outcome<Value>[]> {
    const { shards, clock } = this.#parts;
    const startedAt = clock.now();
    const { ownWrites } = shards.lease;
    const covers = misses.map((miss) => this.#copies.coverOf(miss));
    const stopKeeping = this.#keepClaims(misses, options.patienceMs);
    const results = await this.#fromOrigin(misses, options);
    stopKeeping();
    const confirmed = await this.#store(results, options.afterWaiting ? "failed" : "released");

    return results.map((result, i): Outcome<Value> => {
      if ("error" in result) return { error: result.error };
      const { miss, copy, lifetime, sound, stale } = result;
      const expiresAt = miss.shard.redisClock.localTimeOf(lastMomentOf(lifetime));
      const answer = { value: copy.value, tier: "origin", stale, expiresAt } as const;
      if (!sound) return { ...answer, basis: undefined, goodUntil: startedAt };
      const granted = confirmed.get(result) ?? [];
      const stored = granted.length > 0 && granted.every(({ right, reply }) => right && reply);
      const load = { startedAt, ownWrites, granted, cover: covers[i] as Cover };
      try {
        const goodUntil = stored
          ? this.#copies.keep(miss, copy, lifetime, granted, clock.now())
          : this.#copies.keepUnstored(miss, copy, lifetime, load);
        return { ...answer, basis: copy.basis, goodUntil };
      } catch (error) {
        // Keeping a value asks its `ttl` function again, which may go by the clock.
        return { error };
      }
    });
  }

  /** Starts a refresh that the reader does not wait for. */
  async refreshLater(misses: readonly Miss<Value>[], loading: Loading): Promise<void> {
    const { queue, settings } = this.#parts;
    for (const { claim, misses: share } of byClaim(misses)) {
      const refresh = { source: this.#copies.origin.name, ids: share.map(({ id }) => id), claim };
      if (this.#refreshesThroughQueue && (await queue?.sendRefresh(refresh))) continue;
      // A freeze can delay this, and then Redis refuses the value.
      const work = outsideLoads(() => this.refresh(share, loading));
      try {
        settings.waitUntil?.(work);
      } catch (error) {
        // Some platforms throw outside a request. The refresh runs all the same.
        settings.emit({ type: "error", during: "waitUntil", error });
      }
    }
  }

  /** Returns whether every key was loaded. */
  async refresh(misses: readonly Miss<Value>[], { load, patienceMs }: Loading): Promise<boolean> {
    const outcomes = await this.load(misses, { load, patienceMs, readSize: misses.length });
    const failure = outcomes.find((outcome) => "error" in outcome);
    if (failure) this.#parts.settings.emit({ type: "error", during: "a refresh", error: failure.error });
    return !failure;
  }

  async #fromOrigin(misses: readonly Miss<Value>[], { load, readSize }: LoadOptions): Promise<Result<Value>[]> {
    const { shards, clock, counts, settings } = this.#parts;
    const { name } = this.#copies.origin;
    const byId = new Map(misses.map((miss) => [miss.id, miss]));
    const scopeFor = (ids: readonly string[]): LoadScope => {
      const own = ids.map((id) => byId.get(id) as Miss<Value>);
      const claimedAt = own.flatMap(({ claim, shard }) => (claim ? [shard] : []));
      return new LoadScope(
        { shards, namespace: settings.namespace, claimedAt },
        own.map(({ digest }) => digest),
      );
    };
    try {
      if (!(await this.#budget(misses.length, readSize))) {
        throw new UnstaleError(
          "OVERLOADED",
          `${name} is over its loadBudget of ${misses[0]?.policy.loadBudget} keys a second`,
        );
      }
      const startedAt = clock.now();
      counts.loads += misses.length;
      const loaded = await load([...byId.keys()], scopeFor);
      settings.emit({ type: "load", source: name, keys: misses.length, ms: clock.now() - startedAt });
      return await Promise.all(misses.map((miss, i) => this.#build(miss, loaded[i] as Loaded | Failure)));
    } catch (error) {
      return misses.map((miss) => ({ miss, error }));
    }
  }

  /** The reader gets the value decoded from its text, like every later reader, so that all tiers agree. */
  async #build(miss: Miss<Value>, loaded: Loaded | Failure): Promise<Result<Value>> {
    if ("error" in loaded) return { miss, error: loaded.error };
    const { id, policy, shard } = miss;
    const { scope } = loaded;
    try {
      const decoded = await this.#copies.decode(bodyOf(id, loaded, { dependencies: [] }));
      const named = [...(this.#copies.origin.dependsOn?.(id) ?? []), ...policy.tagsOf(id, decoded.value)];
      const body = bodyOf(
        id,
        loaded,
        this.#basisOf(miss, [...new Set([...named, ...(scope?.dependencies ?? [])])], scope),
      );
      const now = this.#parts.clock.now();
      const mostMs = Math.max(1, Math.floor((scope?.expiresAt ?? Number.POSITIVE_INFINITY) - now));
      return {
        miss,
        body,
        copy: { ...decoded, fingerprint: body.fingerprint, basis: body.basis },
        lifetime: policy.lifetimeOf(id, decoded.value, shard.redisClock.timeAt(now), mostMs),
        sound: scope?.storable ?? true,
        stale: scope?.stale ?? false,
      };
    } catch (error) {
      return { miss, error };
    }
  }

  #basisOf({ shard }: Miss<Value>, dependencies: readonly string[], scope: LoadScope | undefined): Basis {
    const others = [...this.#parts.shards.placeDependencies(shard, dependencies).keys()].filter((one) => one !== shard);
    const positions = Object.fromEntries(others.map(({ number }) => [number, scope?.positions[number]]));
    return {
      dependencies,
      leaseMs: scope?.leaseMs,
      positions: others.length > 0 ? (positions as Basis["positions"]) : undefined,
    };
  }

  /** Ends the claims. Gives what the shards said of each value that was offered to them. */
  async #store(results: readonly Result<Value>[], onFailure: Surrender): Promise<Map<Result<Value>, Confirmation[]>> {
    const confirmed = new Map<Result<Value>, Confirmation[]>();
    const byMiss = new Map(results.map((result) => [result.miss, result]));
    const storing = byClaim([...byMiss.keys()]).map(async ({ claim, shard, misses }) => {
      const fills = misses
        .map((miss) => byMiss.get(miss) as Result<Value>)
        .map((result) => ({ result, fill: this.#fillOf(result, onFailure) }));
      const share = ({ fill: { body = "", dependencies } }: (typeof fills)[number]): number =>
        Math.max(1 / MAX_CALL_KEYS, dependencies.length / MAX_VALUES, Buffer.byteLength(body) / MAX_CALL_BYTES);
      for (const batch of batches(fills, 1.001, share)) {
        const dependents = batch.map(({ result, fill: { watchMs, neededUntil = 0, entry } }) => {
          return {
            shard,
            watchMs,
            neededUntil,
            basis: entry && "body" in result ? result.body.basis : { dependencies: [] },
          };
        });
        const [verdicts, elsewhere] = await Promise.all([
          shard.fill(
            claim,
            batch.map(({ fill }) => fill),
          ),
          checkAtOtherShards(this.#parts.shards, dependents),
        ]);
        for (const [i, { result, fill }] of batch.entries()) {
          if ("error" in result || (!fill.entry && result.body.basis.positions)) continue;
          const own = { ...(verdicts[i] as Verdict), shard, digests: digestsOf(fill.digest, result.body.basis) };
          confirmed.set(result, [own, ...(elsewhere[i] ?? [])]);
        }
      }
    });
    await Promise.all(storing);
    return confirmed;
  }

  #fillOf(result: Result<Value>, onFailure: Surrender): Fill {
    const { digest, shard } = result.miss;
    if ("error" in result) return { digest, watchMs: 0, dependencies: [], surrender: onFailure };
    if (!result.sound) return { digest, watchMs: 0, dependencies: [], surrender: "unstorable" };
    const { body, lifetime } = result;
    const watchable = body.basis.leaseMs !== 0;
    const watchMs = watchable ? result.miss.watchMs : 0;
    const dependencies = this.#parts.shards.placeDependencies(shard, body.basis.dependencies).get(shard) as string[];
    const checkable = Object.values(body.basis.positions ?? {}).every((position) => position !== undefined);
    if (!checkable || body.payload.length > MAX_PAYLOAD_CHARS)
      return { digest, watchMs, dependencies, surrender: "unstorable" };
    const entry = { ...lifetime, fingerprint: body.fingerprint, watchable };
    const wasListed = result.miss.interest.wasListed && result.miss.held?.dropped;
    return {
      digest,
      watchMs,
      dependencies,
      entry,
      wasListed,
      neededUntil: lastMomentOf(lifetime),
      body: formatBody(body),
    };
  }

  /** Returns the function that stops it. A load that hangs loses its claims, so that others can try. */
  #keepClaims(misses: readonly Miss<Value>[], patienceMs = this.#copies.origin.patienceMs): () => void {
    const { runtime } = this.#parts;
    const claims = byClaim(misses);
    const everyMs = CLAIM_MS / 3;
    let beatsLeft = claims.length > 0 ? patienceMs / everyMs : 0;
    let cancel: (() => void) | undefined;
    const beat = (): void => {
      for (const { claim, shard, misses: share } of claims)
        shard.keepClaim(
          claim,
          share.map(({ digest }) => digest),
        );
      schedule();
    };
    const schedule = (): void => {
      cancel = beatsLeft-- > 0 ? runtime.after(everyMs, beat, { inBackground: true }) : undefined;
    };
    schedule();
    return () => cancel?.();
  }
}
