import { check, checkOptions, type OptionNames } from "../checks.ts";
import type { Duration } from "../duration.ts";
import type { Recipe } from "../read/miss.ts";
import type { ReadOptions } from "../read/policy.ts";
import type { Reader } from "../read/reader.ts";
import type { WriteOptions } from "../read/view.ts";
import { decodeValue } from "./codec.ts";
import { type Answer, callLoad, checkKey, type LoadContext, loadedBy, timeoutOf } from "./load-call.ts";
import { invalidateKeys, type LoaderParts } from "./loader.ts";

/** No loader can have this name. */
export const GET_OR_SET = "loader/(getOrSet)";

export interface GetOrSetOptions<Value>
  extends Pick<
    ReadOptions<string, Value>,
    "ttl" | "memoryTtl" | "absentTtl" | "refreshAfter" | "tags" | "lease" | "maxWait" | "staleIfError"
  > {
  /** Default: 10s. */
  timeout?: Duration;
}

type Options = GetOrSetOptions<unknown>;

const OPTIONS: OptionNames<Options> = {
  ttl: true,
  memoryTtl: true,
  absentTtl: true,
  refreshAfter: true,
  tags: true,
  lease: true,
  maxWait: true,
  staleIfError: true,
  timeout: true,
};

/** Options are written out at each call, so they are compared by content. */
function isSame(kept: unknown, given: unknown): boolean {
  if (kept === given) return true;
  return (
    Array.isArray(kept) &&
    Array.isArray(given) &&
    kept.length === given.length &&
    kept.every((tag, i) => tag === given[i])
  );
}

/** Two functions are compared by what they say of the value that is held. Neither is asked about an absent one. */
function saySame(kept: unknown, given: unknown, value: unknown, key: string): boolean {
  if (typeof kept !== "function" || typeof given !== "function") return false;
  if (value === undefined) return true;
  try {
    const answers = [kept(value, key), given(value, key)];
    // An async function is refused by the read that follows, and its rejection must not end the process.
    for (const answer of answers) if (answer instanceof Promise) answer.catch(() => undefined);
    return isSame(answers[0], answers[1]);
  } catch {
    return false;
  }
}

/** A loader that needs no declaring: each call brings its own load function and options. */
export class GetOrSet {
  readonly #parts: LoaderParts;
  readonly #path: Reader<unknown>;

  constructor(parts: LoaderParts) {
    this.#parts = parts;
    const origin = {
      name: GET_OR_SET,
      changesUnseen: true,
      patienceMs: timeoutOf(undefined),
      checkId: checkKey,
      decode: decodeValue,
    };
    this.#path = parts.readPaths.open(origin, {});
  }

  get(key: string, load: (context: LoadContext) => Answer<unknown>, options: Options): Promise<unknown> {
    const kept = this.#path.optionsOf(key);
    const same = kept !== undefined && options !== null && this.#haveSameOptions(key, kept, options);
    return (same && this.#path.getIfHeld(key)) || this.#read(key, load, options, same ? kept : undefined);
  }

  invalidate(keys: string | readonly string[], options: WriteOptions): Promise<void> {
    return invalidateKeys(this.#parts.invalidator, GET_OR_SET, keys, options);
  }

  #haveSameOptions(key: string, kept: Options, given: Options): boolean {
    let name: keyof Options;
    for (name in given) {
      if (isSame(kept[name], given[name])) continue;
      if (!saySame(kept[name], given[name], this.#path.heldValueOf(key), key)) return false;
    }
    for (name in kept) if (given[name] === undefined && kept[name] !== undefined) return false;
    return true;
  }

  /** A copy is known by the object of options that it was kept under, which `kept` is if they are the same. */
  async #read(
    key: string,
    load: (context: LoadContext) => Answer<unknown>,
    options: Options,
    kept: Options | undefined,
  ): Promise<unknown> {
    const { readPaths, clock } = this.#parts;
    check(typeof load === "function", `getOrSet needs a function that loads the value; got ${typeof load}`);
    checkOptions(options, OPTIONS, "getOrSet");
    const own = { ...options, ...(Array.isArray(options.tags) && { tags: [...options.tags] }) };
    const limits = { name: "getOrSet's load", timeoutMs: timeoutOf(options.timeout), clock };
    const recipe: Recipe<unknown> = {
      policy: readPaths.policyFor(kept ? Object.assign(kept, own) : own),
      patienceMs: limits.timeoutMs,
      async load(ids, scopeFor) {
        const scope = scopeFor(ids);
        return [await loadedBy(scope, () => callLoad(limits, scope, load))];
      },
    };
    return (await this.#path.read(key, recipe)).value;
  }
}
