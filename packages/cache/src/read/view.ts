import { checkOptions, type OptionNames } from "../checks.ts";
import { UnstaleError } from "../errors.ts";
import type { Reading } from "./origin.ts";
import type { WarmOptions } from "./read-path.ts";
import type { Reader } from "./reader.ts";

export interface WriteOptions {
  /** With `false` the call never waits for other containers. They see it by the time `cache.settled()` resolves. */
  wait?: boolean;
}

export const WRITE_OPTIONS: OptionNames<WriteOptions> = { wait: true };

/** What tables and loaders both offer. Values are frozen, since readers share them. */
export abstract class View<Key, Value> {
  protected readonly path: Reader<Value>;

  constructor(path: Reader<Value>) {
    this.path = path;
  }

  /** Throws `INVALID_KEY`. */
  protected abstract idOf(key: Key): string;

  /** For changes made behind the cache's back. Any read that starts after this has returned loads afresh. */
  abstract invalidate(keys: Key | readonly Key[], options?: WriteOptions): Promise<void>;

  /** Invalidates every key, at a cost that does not depend on how many there are. */
  abstract clear(options?: WriteOptions): Promise<void>;

  /** The value, or undefined if the key is absent. */
  get(key: Key): Promise<Value | undefined> {
    // Not an async function: a hit hands back a promise that already exists.
    try {
      return this.path.get(this.idOf(key));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** In the order of `keys`. What memory lacks costs one Redis round trip and one batched load per 1,000 keys. */
  async getMany(keys: readonly Key[]): Promise<(Value | undefined)[]> {
    return (await this.readMany(keys)).map(({ value }) => value);
  }

  /** Like `get`, and says which tier answered. */
  async read(key: Key): Promise<Reading<Value>> {
    return await this.path.read(this.idOf(key));
  }

  async readMany(keys: readonly Key[]): Promise<Reading<Value>[]> {
    return await this.path.readMany(this.idsOf(keys));
  }

  /** Loads into Redis whichever of `keys` it lacks, at a bounded rate. */
  async warm(keys: readonly Key[], options: WarmOptions = {}): Promise<void> {
    checkOptions(options, { perSecond: true, onProgress: true }, "warm");
    await this.path.warm(this.idsOf(keys), options);
  }

  protected idsOf(keys: readonly Key[]): string[] {
    if (!Array.isArray(keys)) throw new UnstaleError("INVALID_KEY", `expected an array of keys; got ${typeof keys}`);
    return Array.from(keys, (key) => this.idOf(key));
  }
}
