import pMap from "p-map";
import { check, checkName, checkOptions } from "../checks.ts";
import { DeadlineError } from "../clock.ts";
import type { Core } from "../core.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import { UnstaleError } from "../errors.ts";
import type { Encoded } from "../protocol/entry.ts";
import { asLoad } from "../reading/nesting.ts";
import type { Failure, Origin } from "../reading/origin.ts";
import { READ_OPTIONS, type ReadOptions } from "../reading/policy.ts";
import { Source } from "../reading/source.ts";
import { View, WRITE_OPTIONS, type WriteOptions } from "../reading/view.ts";
import { decodeValue, encodeValue } from "./codec.ts";

const MAX_KEY_CHARS = 8192;
const LOADS_AT_ONCE = 32;

type Answer<T> = T | Promise<T>;

export interface LoadContext {
  /** Aborted when the load times out. */
  readonly signal: AbortSignal;
}

export interface LoaderOptions<Key extends string, Value> extends ReadOptions<NoInfer<Key>, NoInfer<Value>> {
  /** Loaders with the same name and namespace share their entries. */
  name: string;
  /** Returns undefined for a key that is absent. Its errors reach the reader unchanged, and are not cached. */
  load: (key: Key, context: LoadContext) => Answer<Value | undefined>;
  /** Loads several keys in one call. Answers in the order of `keys`, or with a map from key to value. */
  loadMany?: (
    keys: Key[],
    context: LoadContext,
  ) => Answer<readonly (NoInfer<Value> | undefined)[] | ReadonlyMap<Key, NoInfer<Value> | undefined>>;
  /** Default: 10s. */
  timeout?: Duration;
}

export function sourceOfLoader(name: string): string {
  return `loader/${checkName(name, "a loader's name")}`;
}

function checkKey(key: unknown): void {
  if (typeof key !== "string")
    throw new UnstaleError("INVALID_KEY", `a loader's key must be a string; got ${typeof key}`);
  if (key.length > MAX_KEY_CHARS || !key.isWellFormed()) {
    throw new UnstaleError(
      "INVALID_KEY",
      `a loader's key must be valid Unicode of at most ${MAX_KEY_CHARS} characters`,
    );
  }
}

async function settle(load: () => unknown): Promise<Encoded | Failure> {
  try {
    return encodeValue(await load());
  } catch (error) {
    return { error };
  }
}

function originOf<Key extends string, Value>(core: Core, options: LoaderOptions<Key, Value>): Origin<Value> {
  checkOptions(options, { ...READ_OPTIONS, name: true, load: true, loadMany: true, timeout: true }, "a loader");
  const { load, loadMany } = options;
  const name = sourceOfLoader(options.name);
  const timeoutMs = positiveDuration(options.timeout ?? "10s", "timeout");
  check(typeof load === "function", `${name} needs a \`load\` function`);

  function call<T>(work: (context: LoadContext) => Answer<T>): Promise<T> {
    const controller = new AbortController();
    return asLoad(() => core.clock.within(timeoutMs, (async () => work(controller))(), controller)).catch((cause) => {
      if (!(cause instanceof DeadlineError)) throw cause;
      throw new UnstaleError("UNAVAILABLE", `${name} did not answer within its timeout of ${timeoutMs}ms`, { cause });
    });
  }

  return {
    name,
    checkId: checkKey,
    decode: decodeValue,
    async load(ids) {
      const keys = ids as readonly Key[];
      if (!loadMany || keys.length === 1) {
        return pMap(keys, (key) => settle(() => call((context) => load(key, context))), { concurrency: LOADS_AT_ONCE });
      }
      const answer = await call((context) => loadMany([...keys], context));
      const values = answer instanceof Map ? keys.map((key) => answer.get(key)) : answer;
      check(
        Array.isArray(values) && values.length === keys.length,
        `loadMany of ${name} must return a Map, or an array with one value for each of its ${keys.length} keys`,
      );
      return Promise.all(Array.from(values, (value) => settle(() => value)));
    },
  };
}

/** A cache in front of any origin. After changing the origin, call `invalidate`. */
export class Loader<Key extends string, Value> extends View<Key, Value> {
  readonly #core: Core;

  constructor(core: Core, options: LoaderOptions<Key, Value>) {
    super(new Source(core, originOf(core, options), options));
    this.#core = core;
    core.sources.set(this.source.name, this.source);
  }

  protected idOf(key: Key): string {
    return key;
  }

  async invalidate(keys: Key | readonly Key[], options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "invalidate");
    const ids = [keys].flat() as string[];
    for (const id of ids) checkKey(id);
    if (ids.length === 0) return;
    await this.#core.invalidator.publish({ keys: ids.map((id) => ({ source: this.source.name, id })) }, options);
  }

  async clear(options: WriteOptions = {}): Promise<void> {
    checkOptions(options, WRITE_OPTIONS, "clear");
    return this.#core.invalidator.publish({ sources: [this.source.name] }, options);
  }
}
