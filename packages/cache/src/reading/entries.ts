import type { Core } from "../core.ts";
import { andThen, type Eventually } from "../eventually.ts";
import type { Copy, Held, Shelf } from "../memory/memory.ts";
import { seal } from "../memory/sealed.ts";
import { keyDigest, sourceDigest, sourceHash } from "../protocol/digests.ts";
import { ABSENT, type Lifetime } from "../protocol/entry.ts";
import type { Position } from "../protocol/log.ts";
import type { Origin } from "./origin.ts";
import type { Policy } from "./policy.ts";

/** One key on its way through the tiers. */
export interface Wanted<Value> {
  readonly id: string;
  readonly digest: string;
  readonly redisKey: string;
  /** What memory had when the read began, good or not. */
  readonly held: Held<Value> | undefined;
  /** Set once the entry in Redis has turned out to be unusable. */
  distrusted: boolean;
}

/** Names one table's or loader's entries, decodes them, and is the only way by which they enter memory. */
export class Entries<Value> {
  readonly origin: Origin<Value>;
  readonly policy: Policy<Value>;
  readonly shelf: Shelf<Value> = new Map();
  readonly hash: string;
  readonly digest: string;
  readonly #core: Core;

  constructor(core: Core, origin: Origin<Value>, policy: Policy<Value>) {
    this.#core = core;
    this.origin = origin;
    this.policy = policy;
    this.hash = sourceHash(origin.name);
    this.digest = sourceDigest(this.hash);
  }

  want(id: string): Wanted<Value> {
    const held = this.shelf.get(id);
    const digest = held?.digest ?? keyDigest(this.hash, id);
    return { id, digest, redisKey: this.#core.names.entry(this.origin.name, id), held, distrusted: false };
  }

  decode(id: string, payload: string, fingerprint: string): Eventually<Copy<Value>> {
    return andThen(payload === ABSENT.payload ? undefined : this.origin.decode(payload), (value) => {
      const bytes = 2 * payload.length + seal(value);
      const tags = this.policy.tagsOf(value);
      if (this.origin.dependsOn) tags.push(...this.origin.dependsOn(id));
      return { value, fingerprint, bytes, tags };
    });
  }

  /** Keeps what Redis held at `position`. From then on the log vouches for it. */
  keep({ id, digest }: Wanted<Value>, copy: Copy<Value>, lifetime: Lifetime, position: Position): void {
    const { log, clock, memory, settings } = this.#core;
    if (!log.isAt(position)) return;
    const now = clock.now();
    const life = this.policy.memoryLifeOf(copy.value, lifetime, log.redisTime(now), settings.leaseMs);
    memory.hold({ shelf: this.shelf, id, digest, sourceDigest: this.digest }, copy, now + life, true);
  }

  /** Keeps a value that Redis does not hold. A write that its load missed is still waiting until then. */
  keepBriefly({ id, digest }: Wanted<Value>, copy: Copy<Value>, loadStartedAt: number): void {
    const { clock, memory, settings } = this.#core;
    const until = loadStartedAt + settings.leaseMs;
    if (clock.now() < until)
      memory.hold({ shelf: this.shelf, id, digest, sourceDigest: this.digest }, copy, until, false);
  }
}
