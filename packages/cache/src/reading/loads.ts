import { batches } from "../batches.ts";
import type { Core } from "../core.ts";
import { UnstaleError } from "../errors.ts";
import type { Limiter } from "../limiter/limiter.ts";
import { needsPacing, takePaced } from "../limiter/pace.ts";
import type { Copy } from "../memory/memory.ts";
import { type Encoded, formatEntry, type Lifetime } from "../protocol/entry.ts";
import { type Claim, FILL, KEEP_CLAIM, type Surrender } from "../protocol/fill.ts";
import { CLAIM_KEPT_MS, CLAIM_MS, MAX_CALL_BYTES } from "../protocol/lookup.ts";
import type { Entries, Wanted } from "./entries.ts";
import type { Failure } from "./origin.ts";

/** Any DynamoDB item of text fits. A larger value is served, but not stored. */
const MAX_PAYLOAD_CHARS = 1_000_000;

interface Success<Value> {
  readonly encoded: Encoded;
  readonly copy: Copy<Value>;
  readonly lifetime: Lifetime;
}

type Loaded<Value> = { readonly wanted: Wanted<Value> } & (Success<Value> | Failure);

/** Loads from the origin, and stores what was claimed. Nothing else puts a value in Redis. */
export class Loads<Value> {
  readonly #core: Core;
  readonly #entries: Entries<Value>;
  readonly #budget: Limiter;

  constructor(core: Core, entries: Entries<Value>) {
    this.#core = core;
    this.#entries = entries;
    this.#budget = core.limiter({ name: "load-budget", limit: entries.policy.loadBudget, window: "1s" });
  }

  /** How long a refresh is left to the caller that claimed it. */
  get refreshMs(): number {
    return this.#refreshesThroughQueue ? CLAIM_KEPT_MS : CLAIM_MS;
  }

  get #refreshesThroughQueue(): boolean {
    return this.#core.queue !== undefined && this.#core.settings.waitUntil === undefined;
  }

  /**
   * Never throws: each key has its own result. After a failure one waiter tries again; if that fails too, all of them
   * give up, so a failing origin sees one load at a time.
   */
  async load(
    wanted: readonly Wanted<Value>[],
    how: { claim?: Claim; afterWaiting?: boolean; bypassed?: boolean; readSize?: number },
  ): Promise<Loaded<Value>[]> {
    const { clock, invalidator } = this.#core;
    const { claim } = how;
    const startedAt = clock.now();
    const ownWrites = invalidator.count;
    const stopKeeping = claim && this.#keepClaim(wanted, claim);
    const results = await this.#fromOrigin(wanted, how.readSize);
    stopKeeping?.();
    const stored = claim && (await this.#fill(results, claim, how.afterWaiting ? "failed" : "released"));
    if (how.bypassed || ownWrites !== invalidator.count) return results;
    for (const result of results) {
      if ("copy" in result && !stored?.has(result)) this.#entries.keepBriefly(result.wanted, result.copy, startedAt);
    }
    return results;
  }

  /** Starts a refresh that the reader does not wait for. */
  async refreshLater(wanted: readonly Wanted<Value>[], claim: Claim): Promise<void> {
    const { queue, settings } = this.#core;
    const refresh = { source: this.#entries.origin.name, ids: wanted.map(({ id }) => id), claim };
    if (this.#refreshesThroughQueue && (await queue?.sendRefresh(refresh))) return;
    // A freeze can delay this, and then Redis refuses the value.
    const work = this.refresh(wanted, claim);
    settings.waitUntil?.(work);
  }

  async refresh(wanted: readonly Wanted<Value>[], claim: Claim): Promise<void> {
    const failure = (await this.load(wanted, { claim })).find((result) => "error" in result);
    if (failure) this.#core.settings.emit({ type: "error", during: "a refresh", error: failure.error });
  }

  /** `readSize` is how many keys the whole read may have to load, over all of its batches. */
  async #fromOrigin(wanted: readonly Wanted<Value>[], readSize = wanted.length): Promise<Loaded<Value>[]> {
    const { clock, counters, settings } = this.#core;
    const { origin, policy } = this.#entries;
    try {
      const allowed = needsPacing(this.#budget, readSize)
        ? await takePaced(this.#budget, origin.name, wanted.length, clock)
        : (await this.#budget.take(origin.name, wanted.length)).allowed;
      if (!allowed) {
        throw new UnstaleError(
          "OVERLOADED",
          `${origin.name} is over its loadBudget of ${policy.loadBudget} keys a second`,
        );
      }
      const startedAt = clock.now();
      counters.loads += wanted.length;
      const loaded = await origin.load(wanted.map(({ id }) => id));
      settings.emit({ type: "load", source: origin.name, keys: wanted.length, ms: clock.now() - startedAt });
      return await Promise.all(wanted.map((one, i) => this.#accept(one, loaded[i] as Encoded | Failure)));
    } catch (error) {
      return wanted.map((one) => ({ wanted: one, error }));
    }
  }

  /** The reader gets the value decoded from its text, like every later reader, so that all tiers agree. */
  async #accept(wanted: Wanted<Value>, encoded: Encoded | Failure): Promise<Loaded<Value>> {
    if ("error" in encoded) return { wanted, error: encoded.error };
    try {
      const copy = await this.#entries.decode(wanted.id, encoded.payload, encoded.fingerprint);
      const lifetime = this.#entries.policy.lifetimeOf(wanted.id, copy.value, this.#core.log.redisTime());
      return { wanted, encoded, copy, lifetime };
    } catch (error) {
      return { wanted, error };
    }
  }

  async #fill(results: readonly Loaded<Value>[], claim: Claim, onFailure: Surrender): Promise<Set<Loaded<Value>>> {
    const textOf = (result: Loaded<Value>): string => {
      if ("error" in result) return onFailure;
      if (result.encoded.payload.length > MAX_PAYLOAD_CHARS) return "oversize" satisfies Surrender;
      return formatEntry(result.encoded, result.lifetime, result.copy.tags);
    };
    const stored = new Set<Loaded<Value>>();
    const fills = results.map((result) => ({ result, text: textOf(result) }));
    for (const batch of batches(fills, MAX_CALL_BYTES, ({ text }) => Buffer.byteLength(text))) {
      if (this.#core.redis.breaker.isOpen) break;
      const reply = await this.#core.log.tryRun(FILL, {
        input: { claim, source: this.#entries.digest },
        keys: batch.map(({ result }) => result.wanted.redisKey),
        args: batch.flatMap(({ result, text }) => [result.wanted.digest, text]),
      });
      batch.forEach(({ result }, i) => {
        if (reply?.results[i] !== "stored" || "error" in result) return;
        this.#entries.keep(result.wanted, result.copy, result.lifetime, reply);
        stored.add(result);
      });
    }
    return stored;
  }

  /** Returns the function that stops it. */
  #keepClaim(wanted: readonly Wanted<Value>[], claim: Claim): () => void {
    const { runtime, log, redis } = this.#core;
    const beat = (): void => {
      if (!redis.breaker.isOpen)
        log.tryRun(KEEP_CLAIM, { input: { claim }, keys: wanted.map(({ redisKey }) => redisKey) });
      cancel = runtime.after(CLAIM_MS / 3, beat);
    };
    let cancel = runtime.after(CLAIM_MS / 3, beat);
    return () => cancel();
  }
}
