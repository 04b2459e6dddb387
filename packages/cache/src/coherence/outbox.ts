import type { Clock } from "../clock.ts";
import type { Runtime } from "../runtime.ts";
import { type ControlItem, type ControlState, type Edit, termAttributes } from "./control-item.ts";
import { sourceOf, WHOLE_SOURCE, writtenAt } from "./digests.ts";
import { GRACE_MS } from "./limits.ts";
import type { RedisClock } from "./redis-clock.ts";
import { type OwnTerms, TRUST, usable } from "./terms.ts";

/** A write of the item is billed and throttled by its size. Past these, a whole source stands for its keys. */
export const MAX_NAMED_KEYS = 1000;
const MAX_NAMING_RAISES = 50;

/** What a lapse assures a container of. */
export interface LapseCover {
  /** Until then every write waits. */
  readonly until: number;
  /** How much of `leaseMs` the writes of these digests wait. */
  leaseOf(digests: readonly string[], leaseMs: number): number;
}

interface Parts {
  readonly number: number;
  readonly control: ControlItem;
  readonly terms: OwnTerms;
  readonly redisClock: RedisClock;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "token">;
}

/**
 * Applying any key of a table voids and logs all of its indexes, so those need no naming beside one.
 * Lone index: only a page is watched, and so its digest is all that a shard is to log for its followers.
 */
function worthNaming(digests: readonly string[]): string[] {
  const isKey = (digest: string): boolean => writtenAt(digest) !== "any shard";
  const withKeys = new Set(digests.filter(isKey).map(sourceOf));
  return digests.filter((digest) => isKey(digest) || !withKeys.has(sourceOf(digest)));
}

/**
 * What a container does when it cannot reach a shard. It leaves a token in the control item, and a writer also leaves its
 * digests there. Each renewal of trust removes the token. So a token that stands for a whole `trust` proves that Redis
 * answers nobody, and is recorded as a lapse. From then on writers need not wait for trust to run out.
 */
export class Outbox {
  readonly #parts: Parts;
  #timedToken: string | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** For a write that has been committed. Returns the item as it was left. */
  async raise(digests: readonly string[]): Promise<ControlState> {
    const { number: n, control } = this.#parts;
    const before = await control.read().catch(() => undefined);
    const record = before?.shard(n);
    const wholes = [...new Set(digests.map((digest) => sourceOf(digest) + WHOLE_SOURCE))];
    // Whoever ends the lapse applies the outbox after this write's commit, and so voids these sources anyway.
    if (
      before &&
      record?.lapsed &&
      !this.#isForeign(before) &&
      wholes.every((whole) => record.sources.includes(whole))
    ) {
      return before;
    }
    const keys = worthNaming(digests);
    const named = record?.keys ?? [];
    const few =
      named.length + keys.length <= MAX_NAMED_KEYS && (!record || record.version - record.tidied < MAX_NAMING_RAISES);
    const raises = { [`raises${n}`]: 1 };
    const naming: Edit = { add: { ...raises, [`keys${n}`]: keys } };
    const clearing: Edit = {
      add: { ...raises, [`sources${n}`]: wholes },
      delete: { [`keys${n}`]: named.filter((key) => wholes.includes(sourceOf(key) + WHOLE_SOURCE)) },
    };
    const after = await this.#leaveToken(few ? naming : clearing).catch((error) => {
      // Many writers at once can take the item past its size limit.
      if (few && error.code === "TABLE_REJECTED") return this.#leaveToken(clearing);
      throw error;
    });
    // The digests would be applied to the wrong shard.
    return this.#isForeign(after) ? ((await control.edit({ set: control.takeover() })) as ControlState) : after;
  }

  /** For a reader. Throws if the control item cannot be reached either. */
  async noteOutage(): Promise<void> {
    const { number, control, terms, redisClock } = this.#parts;
    const state = await control.recent(terms.trustMs / 4);
    const lacksTerms = Object.keys(terms.due(state.terms, redisClock.timeAt())).length > 0;
    if (state.shard(number).token && !lacksTerms) this.#timeToken(state);
    else await this.#leaveToken({ set: termAttributes(terms.due(state.terms, redisClock.timeAt())) });
  }

  /** For a load that starts now. Ending a lapse makes all writes wait for a grace. */
  cover(): LapseCover | undefined {
    const { number, control, terms, redisClock } = this.#parts;
    const state = control.latest;
    if (!state?.shard(number).lapsed || state.bypass || state.takingOver || this.#isForeign(state)) return undefined;
    return {
      until: state.sentAt + GRACE_MS,
      leaseOf(digests, leaseMs) {
        const sources = digests.map(sourceOf);
        for (const source of sources) terms.use(source, leaseMs);
        return Math.min(
          ...sources.map((source) => usable(state.terms, source, leaseMs, redisClock.timeAt(state.sentAt))),
        );
      },
    };
  }

  #isForeign({ shardCount }: ControlState): boolean {
    return shardCount !== undefined && shardCount !== this.#parts.control.shardCount;
  }

  async #leaveToken(edit: Edit): Promise<ControlState> {
    const { number, control, runtime } = this.#parts;
    const setIfMissing = { [`token${number}`]: runtime.token(), shards: control.shardCount };
    const state = (await control.edit({ ...edit, setIfMissing })) as ControlState;
    this.#timeToken(state);
    return state;
  }

  #timeToken(state: ControlState): void {
    const { number: n, control, terms, clock } = this.#parts;
    const { token, lapsed } = state.shard(n);
    if (lapsed || token === this.#timedToken) return;
    this.#timedToken = token;
    clock
      .sleep(terms.waitFor(TRUST, state.terms), { inBackground: true })
      .then(() => control.edit({ set: { [`lapsed${n}`]: true }, expect: { [`token${n}`]: token } }))
      .catch(() => {
        this.#timedToken = undefined;
      });
  }
}
