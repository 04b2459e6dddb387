import { check, type OptionNames, positiveInteger } from "../checks.ts";
import { ANY_WRITE, TAG_SOURCE, tagDigest } from "../coherence/digests.ts";
import type { Lifetime } from "../coherence/entry.ts";
import { WATCH_MS } from "../coherence/limits.ts";
import { type Duration, parseDuration, positiveDuration } from "../duration.ts";
import type { Runtime } from "../runtime.ts";

/** Each life is shortened by a random share up to this, so that entries filled together do not expire together. */
const JITTER = 0.15;
const MAX_TAGS = 100;
const MINUTE_MS = 60_000;
/** Written by the invalidation of any tag. */
const ANY_TAG = TAG_SOURCE + ANY_WRITE;

/** What tables and loaders have in common. */
export interface ReadOptions<Key, Value> {
  /** An entry's life in Redis, fixed or chosen from its value. Default: 5m. */
  ttl?: Duration | ((value: Value) => Duration);
  /** Its life in memory, which never outlasts that. Default: 3m. */
  memoryTtl?: Duration;
  /** How long absence is cached. Default: 5m or `ttl`, whichever is shorter, and at most 1m in memory. */
  absentTtl?: Duration;
  /** Reads give an entry its life back, up to `maxAge`, so that hot ones stay and cold ones leave. */
  extendOnRead?: boolean;
  /** The age at which even an extended or pinned entry is loaded again. Default: 1h. */
  maxAge?: Duration;
  /** Past this age an entry is still served at once, while one caller refreshes it. */
  refreshAfter?: Duration;
  /** Keys that never expire, and are loaded again as soon as they change. */
  pinned?: readonly Key[];
  /** Names under which `cache.invalidateTag` finds these entries. */
  tags?: readonly string[] | ((value: Value, key: Key) => readonly string[]);
  /** How long a watched value answers from memory, and so how long its writes wait. Default: the cache's `lease`. */
  lease?: Duration;
  /** How long to wait for another container's load before loading too. Default: 1s. */
  maxWait?: Duration;
  /** Keys that all containers together may load in a second. Past it a miss throws `OVERLOADED`. Default: 30,000. */
  loadBudget?: number;
  /** When a load fails, answer with what the cache still holds, marked `stale`. */
  staleIfError?: boolean;
}

export const READ_OPTIONS: OptionNames<ReadOptions<unknown, unknown>> = {
  ttl: true,
  memoryTtl: true,
  absentTtl: true,
  extendOnRead: true,
  maxAge: true,
  refreshAfter: true,
  pinned: true,
  tags: true,
  lease: true,
  maxWait: true,
  loadBudget: true,
  staleIfError: true,
};

export function checkTags(tags: unknown): readonly string[] {
  check(
    Array.isArray(tags) && tags.every((tag) => typeof tag === "string" && tag.length > 0 && tag.length <= 1024),
    "tags must be a list of strings of 1 to 1,024 characters",
  );
  return tags;
}

/**
 * What a `tags` or `invalidates` function returned. It works on stored data, so one odd item must not make it fail:
 * what is empty or missing names no tag, and a number is taken as its text.
 */
export function namedTags(tags: unknown): string[] {
  // Nobody awaits an async function's promise, so its rejection would end the process.
  if (tags instanceof Promise) tags.catch(() => undefined);
  check(Array.isArray(tags), "a function that names tags must return a list, and cannot be async");
  return tags.filter((tag) => tag !== undefined && tag !== null && tag !== "").map(String);
}

/** A table's or loader's options, checked, and the lives and tags that follow from them. */
export class Policy<Value> {
  readonly options: ReadOptions<string, Value>;
  readonly pinned: ReadonlySet<string>;
  readonly leaseMs: number;
  /** For how long to ask for a watch. */
  readonly watchMs: number;
  readonly maxWaitMs: number;
  readonly loadBudget: number;
  readonly staleIfError: boolean;
  readonly #runtime: Pick<Runtime, "random">;
  readonly #ttlMs: (value: Value) => number;
  readonly #memoryMs: number;
  readonly #absentMs: number;
  readonly #maxAgeMs: number;
  readonly #refreshMs: number | undefined;
  readonly #extendOnRead: boolean;
  readonly #tags: ReadOptions<string, Value>["tags"];

  constructor(options: ReadOptions<string, Value>, defaultLeaseMs: number, runtime: Pick<Runtime, "random">) {
    const { ttl = "5m", memoryTtl, absentTtl, maxAge, refreshAfter } = options;
    const fixedMs = typeof ttl === "function" ? undefined : positiveDuration(ttl, "ttl");
    this.#ttlMs = typeof ttl === "function" ? (value) => parseDuration(ttl(value), "ttl") : () => fixedMs as number;
    this.#memoryMs = parseDuration(memoryTtl ?? "3m", "memoryTtl");
    this.#absentMs = absentTtl ? parseDuration(absentTtl, "absentTtl") : Math.min(5 * MINUTE_MS, fixedMs ?? MINUTE_MS);
    this.#maxAgeMs = positiveDuration(maxAge ?? "1h", "maxAge");
    this.#refreshMs = refreshAfter === undefined ? undefined : positiveDuration(refreshAfter, "refreshAfter");
    this.#extendOnRead = options.extendOnRead ?? false;
    if (fixedMs !== undefined) {
      check(!memoryTtl || this.#memoryMs <= fixedMs, `memoryTtl (${memoryTtl}) must not exceed ttl (${ttl}); lower it`);
      check(!maxAge || fixedMs <= this.#maxAgeMs, `ttl (${ttl}) must not exceed maxAge (${maxAge}); lower it`);
      check(
        this.#extendOnRead || (this.#refreshMs ?? 0) < fixedMs,
        `refreshAfter (${refreshAfter}) must be shorter than ttl (${ttl}), or no entry lives to be refreshed`,
      );
    }
    this.options = options;
    this.leaseMs = options.lease === undefined ? defaultLeaseMs : parseDuration(options.lease, "lease");
    this.watchMs = this.leaseMs > 0 ? Math.min(WATCH_MS, this.#memoryMs) : 0;
    this.pinned = new Set(options.pinned);
    this.maxWaitMs = parseDuration(options.maxWait ?? "1s", "maxWait");
    this.loadBudget = positiveInteger(options.loadBudget ?? 30_000, "loadBudget");
    this.staleIfError = options.staleIfError ?? false;
    this.#tags = typeof options.tags === "function" ? options.tags : checkTags(options.tags ?? []);
    this.#runtime = runtime;
  }

  get refreshes(): boolean {
    return this.#refreshMs !== undefined || this.pinned.size > 0;
  }

  /** As digests. Where a value's tags cannot be known or are too many, it depends on all of them. */
  tagsOf(id: string, value: Value | undefined): string[] {
    const given = this.#tags;
    if (typeof given === "function" && value === undefined) return [ANY_TAG];
    const tags = typeof given === "function" ? given(value as Value, id) : given;
    if (tags?.length === 0) return [];
    const digests = new Set(namedTags(tags).map(tagDigest));
    return digests.size > MAX_TAGS ? [ANY_TAG] : [...digests];
  }

  /** An entry stored by code that knew fewer tags would survive the invalidation of the others. */
  hasItsTags(id: string, value: Value | undefined, dependencies: readonly string[]): boolean {
    return dependencies.includes(ANY_TAG) || this.tagsOf(id, value).every((tag) => dependencies.includes(tag));
  }

  /** `mostMs` is how long what it was built from will last. */
  lifetimeOf(id: string, value: Value | undefined, loadedAt: number, mostMs: number): Lifetime {
    const present = value !== undefined;
    const life = Math.min(mostMs, this.#jittered(present ? this.#ttlMs(value) : this.#absentMs));
    const maxAt = loadedAt + Math.min(mostMs, Math.max(life, this.#jittered(this.#maxAgeMs)));
    const softAt = present && this.#refreshMs ? loadedAt + this.#jittered(this.#refreshMs) : 0;
    if (present && this.pinned.has(id)) {
      return { loadedAt, freshUntil: Math.min(softAt || maxAt, maxAt), expiresAt: 0, extendBy: 0, maxAt };
    }
    const extendBy = present && this.#extendOnRead ? life : 0;
    return { loadedAt, freshUntil: softAt, expiresAt: loadedAt + life, extendBy, maxAt };
  }

  /** When an entry is too old for these options, whatever the options of whoever stored it. */
  tooOldAt(id: string, value: Value | undefined, { loadedAt }: Lifetime): number {
    if (value === undefined) return loadedAt + this.#absentMs;
    if (this.pinned.has(id)) return Number.POSITIVE_INFINITY;
    return loadedAt + Math.max(this.#ttlMs(value), this.#extendOnRead ? this.#maxAgeMs : 0);
  }

  /** How long memory may keep its copy of an entry before it looks at Redis again. */
  memoryLifeOf(id: string, value: Value | undefined, lifetime: Lifetime, redisTime: number): number {
    const { freshUntil, expiresAt, extendBy, maxAt } = lifetime;
    let ms = this.#jittered(value === undefined ? Math.min(MINUTE_MS, this.#memoryMs) : this.#memoryMs);
    // Redis sees no memory hits, so an entry that reads may extend must be looked up before it expires.
    if (expiresAt > 0) ms = Math.min(ms, expiresAt - (expiresAt < maxAt ? extendBy / 4 : 0) - redisTime);
    if (freshUntil > 0) ms = Math.min(ms, Math.max(this.leaseMs, freshUntil - redisTime));
    return Math.min(ms, this.tooOldAt(id, value, lifetime) - redisTime);
  }

  #jittered(ms: number): number {
    return Math.ceil(ms * (1 - JITTER * this.#runtime.random()));
  }
}
