import { bucketDigest } from "../protocol/digests.ts";
import { Retention, type RetentionLimits } from "./retention.ts";
import { isShareable } from "./sealed.ts";

/** What an entry costs besides its value, as measured in a full memory: its objects, its names and two ghosts. */
const ENTRY_OVERHEAD_BYTES = 1400;

/** Something that many entries depend on: a table, a tag or a bucket. Voiding it costs the same however many do. */
interface Scope {
  readonly digest: string;
  void: boolean;
  entries: number;
}

/** A sealed value, and what identifies and limits it. */
export interface Copy<Value> {
  readonly value: Value | undefined;
  readonly fingerprint: string;
  readonly bytes: number;
  readonly tags: readonly string[];
}

export interface Held<Value = unknown> {
  readonly id: string;
  readonly digest: string;
  readonly shelf: Shelf<Value>;
  readonly copy: Copy<Value>;
  /** Saves a hit from allocating. Missing where each reader needs its own copy. */
  readonly promise: Promise<Value | undefined> | undefined;
  readonly bytes: number;
  readonly scopes: readonly Scope[];
  readonly until: number;
  /** False for a value that the log does not vouch for, which is good until `until` and no longer. */
  readonly leased: boolean;
  void: boolean;
  /** The count of `voidings` that `void` accounts for. */
  checkedAt: number;
  standing: number;
}

/** One table's or loader's entries by id, so that a hit builds and hashes no key. */
export type Shelf<Value> = Map<string, Held<Value>>;

/** Rises whenever a scope is voided. Until then a hit need not visit its scopes, of which each tag adds two. */
let voidings = 0;

export function isVoid(held: Held): boolean {
  if (held.checkedAt !== voidings) {
    held.void ||= held.scopes.some((scope) => scope.void);
    held.checkedAt = voidings;
  }
  return held.void;
}

/**
 * The container's tier. A void entry never answers, but stays until it is replaced or evicted: the key keeps its
 * standing, and if Redis turns out to hold the same value it is not sent and decoded again.
 */
export class Memory {
  readonly retention: Retention<Held>;
  readonly #scopes = new Map<string, Scope>();

  constructor(limits: RetentionLimits) {
    this.retention = new Retention(limits, (held) => this.#forget(held));
  }

  hold<Value>(
    place: { shelf: Shelf<Value>; id: string; digest: string; sourceDigest: string },
    copy: Copy<Value>,
    until: number,
    leased: boolean,
  ): void {
    const { shelf, id, digest, sourceDigest } = place;
    const scopes = [sourceDigest, bucketDigest(digest)];
    for (const tag of copy.tags) scopes.push(tag, bucketDigest(tag));
    const held: Held<Value> = {
      id,
      digest,
      shelf,
      copy,
      promise: isShareable(copy.value) ? Promise.resolve(copy.value) : undefined,
      bytes: copy.bytes + 2 * id.length + ENTRY_OVERHEAD_BYTES,
      scopes: scopes.map((name) => this.#enter(name)),
      until,
      leased,
      void: false,
      checkedAt: voidings,
      standing: 0,
    };
    shelf.set(id, held);
    this.retention.add(held);
  }

  /** Voids the entry or the scope that a digest names. */
  void(digest: string): void {
    const held = this.retention.peek(digest);
    if (held) held.void = true;
    const scope = this.#scopes.get(digest);
    if (!scope) return;
    scope.void = true;
    voidings++;
    this.#scopes.delete(digest);
  }

  voidAll(): void {
    for (const scope of this.#scopes.values()) scope.void = true;
    voidings++;
    this.#scopes.clear();
  }

  #enter(digest: string): Scope {
    let scope = this.#scopes.get(digest);
    if (!scope) {
      scope = { digest, void: false, entries: 0 };
      this.#scopes.set(digest, scope);
    }
    scope.entries++;
    return scope;
  }

  #forget(held: Held): void {
    if (held.shelf.get(held.id) === held) held.shelf.delete(held.id);
    for (const scope of held.scopes) if (--scope.entries === 0 && !scope.void) this.#scopes.delete(scope.digest);
  }
}
