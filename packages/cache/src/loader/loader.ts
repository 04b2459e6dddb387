import pMap from "p-map";
import { check, checkFunction, checkName, checkOptions } from "../checks.ts";
import type { Clock } from "../clock.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import type { Duration } from "../duration.ts";
import type { Frozen, MaybeFrozen } from "../read/frozen.ts";
import type { Origin } from "../read/origin.ts";
import { READ_OPTIONS, type ReadOptions } from "../read/policy.ts";
import type { Readers } from "../read/reader.ts";
import { View, WRITE_OPTIONS, type WriteOptions } from "../read/view.ts";
import { decodeValue } from "./codec.ts";
import { type Answer, callLoad, checkKey, type LoadContext, loadedBy, timeoutOf } from "./load-call.ts";

const LOADS_AT_ONCE = 32;

export interface LoaderOptions<Key extends string, Value> extends ReadOptions<NoInfer<Key>, NoInfer<Frozen<Value>>> {
  /** Loaders with the same name and namespace share their entries. */
  name: string;
  /** Returns undefined for a key that is absent. Its errors reach the reader unchanged, and are not cached. */
  load: (key: Key, context: LoadContext) => Answer<MaybeFrozen<Value> | undefined>;
  /** Loads several keys in one call. Answers in the order of `keys`, or with a map from key to value. */
  loadMany?: (
    keys: Key[],
    context: LoadContext,
  ) => Answer<
    readonly (NoInfer<MaybeFrozen<Value>> | undefined)[] | ReadonlyMap<Key, NoInfer<MaybeFrozen<Value>> | undefined>
  >;
  /** Default: 10s. */
  timeout?: Duration;
}

export interface LoaderParts {
  readonly readPaths: Readers;
  readonly invalidator: Pick<Invalidator, "publish">;
  readonly clock: Clock;
}

export function sourceOfLoader(name: string): string {
  return `loader/${checkName(name, "a loader's name")}`;
}

function originOf<Key extends string, Value>(clock: Clock, options: LoaderOptions<Key, Value>): Origin<Frozen<Value>> {
  checkOptions(options, { ...READ_OPTIONS, name: true, load: true, loadMany: true, timeout: true }, "a loader");
  const { load, loadMany } = options;
  const name = sourceOfLoader(options.name);
  const limits = { name, timeoutMs: timeoutOf(options.timeout), clock };
  check(typeof load === "function", `${name} needs a \`load\` function`);
  checkFunction(loadMany, "loadMany");

  return {
    name,
    changesUnseen: true,
    patienceMs: limits.timeoutMs,
    checkId: checkKey,
    decode: decodeValue,
    async load(ids, scopeFor) {
      const keys = ids as readonly Key[];
      function loadOne(key: Key) {
        const scope = scopeFor([key]);
        return loadedBy(scope, () => callLoad(limits, scope, (context) => load(key, context)));
      }
      if (!loadMany || keys.length === 1) return pMap(keys, loadOne, { concurrency: LOADS_AT_ONCE });
      const scope = scopeFor(keys);
      return callLoad(limits, scope, async (context) => {
        const answer = await loadMany([...keys], context);
        const values = answer instanceof Map ? keys.map((key) => answer.get(key)) : answer;
        check(
          Array.isArray(values) && values.length === keys.length,
          `loadMany of ${name} must return a Map, or an array with one value for each of its ${keys.length} keys`,
        );
        // Values may be promises, whose reads are still the load's.
        return Promise.all(Array.from(values, (value) => loadedBy(scope, () => value)));
      });
    },
  };
}

/** Invalidates keys of a loader, or those of `getOrSet`. */
export async function invalidateKeys(
  invalidator: LoaderParts["invalidator"],
  source: string,
  keys: string | readonly string[],
  options: WriteOptions,
): Promise<void> {
  checkOptions(options, WRITE_OPTIONS, "invalidate");
  const ids = [keys].flat();
  for (const id of ids) checkKey(id);
  if (ids.length > 0) await invalidator.publish({ keys: ids.map((id) => ({ source, id })) }, options);
}

/** A cache in front of any origin. Its values follow what they read through the cache; after any other change, call `invalidate`. */
export class Loader<Key extends string, Value> extends View<Key, Frozen<Value>> {
  readonly #invalidator: LoaderParts["invalidator"];

  constructor({ readPaths, invalidator, clock }: LoaderParts, options: LoaderOptions<Key, Value>) {
    super(readPaths.open(originOf(clock, options), options as ReadOptions<string, Frozen<Value>>));
    this.#invalidator = invalidator;
  }

  protected idOf(key: Key): string {
    return key;
  }

  invalidate(keys: Key | readonly Key[], options: WriteOptions = {}): Promise<void> {
    return invalidateKeys(this.#invalidator, this.path.name, keys, options);
  }

  async clear(options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "clear");
    return this.#invalidator.publish({ sources: [this.path.name] }, options);
  }
}
