import { positiveInteger } from "../checks.ts";
import type { Clock } from "../clock.ts";
import { ABSENT } from "../coherence/entry.ts";
import type { Emit } from "../events.ts";
import { currentLoad, LoadScope } from "../read/load-scope.ts";
import type { Recipe } from "../read/miss.ts";
import type { Failure, Load, Loaded, Origin, Reading } from "../read/origin.ts";
import type { Policy } from "../read/policy.ts";
import type { WarmOptions } from "../read/read-path.ts";
import type { Reader } from "../read/reader.ts";
import { seal, share } from "../read/sealed.ts";

interface Parts {
  readonly clock: Clock;
  readonly counts: { origin: number; loads: number };
  readonly emit: Emit;
}

/** Loads at every read. Values are still encoded, decoded and frozen, so that code meets the same ones as when enabled. */
export class OriginReader<Value> implements Reader<Value> {
  readonly name: string;
  readonly policy: Policy<Value>;
  readonly #parts: Parts;
  readonly #origin: Origin<Value>;

  constructor(parts: Parts, origin: Origin<Value>, policy: Policy<Value>) {
    this.name = origin.name;
    this.policy = policy;
    this.#parts = parts;
    this.#origin = origin;
    for (const id of policy.pinned) origin.checkId(id);
  }

  async get(id: string): Promise<Value | undefined> {
    return (await this.read(id)).value;
  }

  getIfHeld(): undefined {}

  optionsOf(): undefined {}

  heldValueOf(): undefined {}

  async read(id: string, recipe?: Recipe<Value>): Promise<Reading<Value>> {
    return (await this.readMany([id], recipe))[0] as Reading<Value>;
  }

  async readMany(ids: readonly string[], recipe?: Recipe<Value>): Promise<Reading<Value>[]> {
    for (const id of ids) this.#origin.checkId(id);
    if (ids.length === 0) return [];
    const values = await this.#load(
      [...new Set(ids)],
      recipe ?? { load: this.#origin.load as Load, policy: this.policy },
    );
    this.#parts.counts.origin += ids.length;
    return ids.map((id) => ({ value: share(values.get(id)), tier: "origin", roundTrip: true, stale: false }));
  }

  /** There is nowhere to load into. */
  async warm(ids: readonly string[], { perSecond = 1, onProgress }: WarmOptions = {}): Promise<void> {
    positiveInteger(perSecond, "perSecond");
    for (const id of ids) this.#origin.checkId(id);
    if (ids.length > 0) onProgress?.(ids.length, ids.length);
  }

  async #load(ids: readonly string[], { load, policy }: Recipe<Value>): Promise<Map<string, Value | undefined>> {
    const { clock, counts, emit } = this.#parts;
    // The scopes note no dependencies. They only catch a load that reads its own key.
    const named = (some: readonly string[]) => some.map((id) => `${this.name}/${id}`);
    currentLoad()?.checkNested(this.name, named(ids));
    const startedAt = clock.now();
    counts.loads += ids.length;
    const results = await load(ids, (own) => new LoadScope(undefined, named(own)));
    emit({ type: "load", source: this.name, keys: ids.length, ms: clock.now() - startedAt });

    const values = new Map<string, Value | undefined>();
    for (const [i, id] of ids.entries()) {
      const result = results[i] as Loaded | Failure;
      if ("error" in result) throw result.error;
      const value = result.payload === ABSENT.payload ? undefined : await this.#origin.decode(result.payload);
      seal(value);
      // Nothing needs the answers, but a `tags` or `ttl` function that would fail a real read must fail a test too.
      policy.tagsOf(id, value);
      policy.lifetimeOf(id, value, startedAt, Number.POSITIVE_INFINITY);
      values.set(id, value);
    }
    return values;
  }
}
