import { check, type OptionNames, positiveInteger } from "../checks.ts";
import { type Duration, parseDuration, positiveDuration } from "../duration.ts";
import { EVERY_TAG, tagDigest } from "../protocol/digests.ts";
import type { Lifetime } from "../protocol/entry.ts";
import type { Runtime } from "../runtime.ts";

/** Each life is shortened by a random share up to this, so that entries filled together do not expire together. */
const JITTER = 0.15;
const MAX_TAGS = 100;
const MINUTE_MS = 60_000;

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
  tags?: readonly string[] | ((value: Value) => readonly string[]);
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

/** A table's or loader's options, checked, and the lives and tags that follow from them. */
export class Policy<Value> {
  readonly pinned: ReadonlySet<string>;
  readonly maxWaitMs: number;
  readonly loadBudget: number;
  readonly staleIfError: boolean;
  readonly #runtime: Runtime;
  readonly #ttlMs: (value: Value) => number;
  readonly #memoryMs: number;
  readonly #absentMs: number;
  readonly #maxAgeMs: number;
  readonly #refreshMs: number | undefined;
  readonly #extendOnRead: boolean;
  readonly #tags: ReadOptions<never, Value>["tags"];

  constructor(options: ReadOptions<string, Value>, runtime: Runtime) {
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
    this.pinned = new Set(options.pinned);
    this.maxWaitMs = parseDuration(options.maxWait ?? "1s", "maxWait");
    this.loadBudget = positiveInteger(options.loadBudget ?? 30_000, "loadBudget");
    this.staleIfError = options.staleIfError ?? false;
    this.#tags = typeof options.tags === "function" ? options.tags : checkTags(options.tags ?? []);
    this.#runtime = runtime;
  }

  /** As digests. An absent value has only the fixed tags. */
  tagsOf(value: Value | undefined): string[] {
    const given = this.#tags;
    const tags = typeof given !== "function" ? given : value === undefined ? [] : checkTags(given(value));
    if (!tags?.length) return [];
    check(tags.length <= MAX_TAGS, `an entry can have at most ${MAX_TAGS} tags; got ${tags.length}`);
    return [EVERY_TAG, ...new Set(tags.map(tagDigest))];
  }

  lifetimeOf(id: string, value: Value | undefined, redisNow: number): Lifetime {
    const present = value !== undefined;
    const life = this.#jittered(present ? this.#ttlMs(value) : this.#absentMs);
    const maxAt = redisNow + Math.max(life, this.#jittered(this.#maxAgeMs));
    const softAt = present && this.#refreshMs ? redisNow + this.#jittered(this.#refreshMs) : 0;
    if (present && this.pinned.has(id)) return { freshUntil: softAt || maxAt, expiresAt: 0, life: 0, maxAt };
    return { freshUntil: softAt, expiresAt: redisNow + life, life: present && this.#extendOnRead ? life : 0, maxAt };
  }

  /** How long memory may keep its copy of an entry before it looks at Redis again. */
  memoryLifeOf(value: Value | undefined, entry: Lifetime, redisNow: number, leaseMs: number): number {
    const { freshUntil, expiresAt, life, maxAt } = entry;
    let ms = this.#jittered(value === undefined ? Math.min(MINUTE_MS, this.#memoryMs) : this.#memoryMs);
    // Redis sees no memory hits, so an entry that reads may extend must be looked up before it expires.
    if (expiresAt > 0) ms = Math.min(ms, expiresAt - (expiresAt < maxAt ? life / 4 : 0) - redisNow);
    if (freshUntil > 0) ms = Math.min(ms, Math.max(leaseMs, freshUntil - redisNow));
    return ms;
  }

  #jittered(ms: number): number {
    return Math.ceil(ms * (1 - JITTER * this.#runtime.random()));
  }
}
