// A writer that cannot reach Redis leaves word in the control item, and waits for one `trust`. So Redis may answer only
// within one `trust` of someone reading that item and finding all of it applied. A container can know this in two ways:
// Redis says that someone has renewed trust for everyone, or the container has read the item itself.
import { type Clock, DeadlineError } from "../clock.ts";
import { UnstaleError } from "../errors.ts";
import type { Emit } from "../events.ts";
import type { Breaker } from "../redis/breaker.ts";
import type { Runtime } from "../runtime.ts";
import { controlTableOf, type Facts, type Reply } from "./channel.ts";
import type { ControlState } from "./control-item.ts";
import { Renewal, type RenewalParts } from "./renewal.ts";
import { TRUST, usable } from "./terms.ts";

/** Trust is renewed once this share of it has passed, which leaves a slow table more than half of it to answer in. */
const RENEWAL_AGE = 0.4;
/** Each call renews a little earlier by chance, on this scale, so that of many containers about one does it. */
const RENEWAL_SPREAD = 0.015;
const SHORTEST_PATIENCE_MS = 1000;
const TERM_WAIT_MS = 100;
const TERM_RETRY_MS = 30;

interface Parts extends RenewalParts {
  readonly breaker: Breaker;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "token" | "random">;
  readonly emit: Emit;
}

/** Says whether one shard's replies may be believed, and keeps it so. */
export class Trust {
  readonly #parts: Parts;
  readonly #renewal: Renewal;
  /** Until when trust is known to last, on this container's clock. Undefined until the first reply. */
  #knownUntil: number | undefined;
  /** Whether others were found to have kept trust up, when this container last came back from a pause. */
  #othersRenew = false;
  #lastRenewalAt = Number.NEGATIVE_INFINITY;
  #urgent: Promise<Reply> | undefined;
  #inBackground: Promise<unknown> | undefined;
  #toldOfOtherTable = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#renewal = new Renewal(parts);
    if (parts.control) parts.terms.use(TRUST, parts.terms.trustMs);
  }

  /** This container's control table and number of shards, as a shard's facts name them. */
  get setUp(): string | undefined {
    return this.#renewal.setUp;
  }

  /** Whether the control item said a moment ago that nothing may be served. */
  get suspended(): boolean {
    const { control, clock, terms } = this.#parts;
    const state = control?.latest;
    return state !== undefined && (state.bypass || state.takingOver) && clock.now() - state.sentAt < terms.trustMs / 4;
  }

  /**
   * Reads the control item beside the call that comes next, if trust has probably run out. A new container does not
   * guess, since that would load the AWS SDK in every cold start.
   */
  anticipate(): Promise<ControlState | undefined> | undefined {
    const { control, clock, breaker } = this.#parts;
    const expected = clock.now() < (this.#knownUntil ?? (control?.latest ? 0 : Number.POSITIVE_INFINITY));
    if (!control || ((expected || this.#othersRenew) && !breaker.isOpen)) return undefined;
    return this.#read().catch(() => undefined);
  }

  /** Whether `reply` may be believed, by what is known now. It also starts a renewal if one is due. */
  covers(reply: Reply): boolean {
    const { control, redisClock, clock, terms } = this.#parts;
    if (controlTableOf(reply.facts) !== control?.table && reply.facts.setUp) this.#tellOfOtherTable(reply.facts);
    if (!control) return reply.facts.setUp === undefined;
    const sharedUntil = this.#isShared(reply) ? redisClock.localTimeOf(reply.trustedUntil) : undefined;
    if (this.#knownUntil !== undefined && reply.sentAt > this.#knownUntil)
      this.#othersRenew = sharedUntil !== undefined && reply.sentAt > this.#lastRenewalAt + terms.trustMs;
    const ownUntil = this.#ownUntil(reply);
    const covered = sharedUntil !== undefined || reply.sentAt < ownUntil;
    this.#knownUntil = Math.max(this.#knownUntil ?? 0, sharedUntil ?? 0, ownUntil);
    if (covered) this.#renewIfOld(clock.now(), sharedUntil ?? ownUntil);
    return covered;
  }

  /**
   * For a reply that is not covered. Gives that same reply if the control item vouches for it, a later one if trust had to
   * be renewed first, or undefined if Redis may not answer.
   */
  async restore(reply: Reply): Promise<Reply | undefined> {
    const { control, clock, breaker, terms, emit } = this.#parts;
    // Those who are renewing through another control table keep the cache.
    if (!control || (reply.trustedUntil > 0 && controlTableOf(reply.facts) !== control.table)) return undefined;
    const patienceMs = 0.75 * Math.max(SHORTEST_PATIENCE_MS, terms.trustMs);
    const startedAt = clock.now();
    try {
      return await clock.within(patienceMs, this.#restore(reply));
    } catch (error) {
      const frozenMeanwhile = error instanceof DeadlineError && clock.now() - startedAt > 4 * patienceMs;
      if (!frozenMeanwhile) breaker.open();
      emit({ type: "error", during: "renewing trust in Redis", error });
      return undefined;
    }
  }

  /** For a container that lacks a term. No read waits for it. */
  renewSoon(): void {
    const now = this.#parts.clock.now();
    if (now - this.#lastRenewalAt > TERM_RETRY_MS) this.#renewInBackground(now);
  }

  /** For a reader that cannot use a watch until its term is on record. It does not wait for a slow table. */
  async renewalEnded(): Promise<void> {
    if (this.#inBackground) await this.#parts.clock.within(TERM_WAIT_MS, this.#inBackground).catch(() => undefined);
  }

  /** Renews trust from scratch. With `probe` it fails unless Redis takes writes. Returns the latest reply. */
  async renew(script: "sync" | "probe", inBackground = false): Promise<Reply> {
    const { channel, control, clock } = this.#parts;
    this.#lastRenewalAt = clock.now();
    const asking = channel.run(script, { asksForTime: true, inBackground });
    const [first, state] = await Promise.all([asking, control && this.#read()]);
    return this.#renewal.run(first, state, inBackground);
  }

  async #restore(reply: Reply): Promise<Reply | undefined> {
    const state = await this.#read();
    if (this.covers(reply)) return reply;
    if (state.bypass) return undefined;
    this.#urgent ??= this.renew("sync").finally(() => {
      this.#urgent = undefined;
    });
    const renewed = await this.#urgent;
    return this.covers(renewed) ? renewed : undefined;
  }

  #read(): Promise<ControlState> {
    const { control, terms } = this.#parts;
    return (control as NonNullable<typeof control>).recent(terms.trustMs / 4);
  }

  /** Own write: it raises the outbox and does not wait, and Redis is still trusted with the old value. */
  #isShared({ trustedUntil, facts }: Reply): boolean {
    const { control, number } = this.#parts;
    const state = control?.latest;
    const knownToLag =
      state?.generation === facts.generation && (facts.version ?? 0) < (state?.shard(number).version ?? 0);
    return trustedUntil > 0 && facts.setUp === this.setUp && !knownToLag;
  }

  /** Until when this container's own look at the control item vouches for what `reply` came from. */
  #ownUntil({ epoch, facts }: Reply): number {
    const { control, number, redisClock, terms } = this.#parts;
    const state = control?.latest;
    if (!state || state.bypass || state.takingOver || facts.setUp !== this.setUp) return 0;
    const record = state.shard(number);
    const applied = facts.generation === state.generation && (facts.version ?? 0) >= record.version;
    if (!applied || record.epoch !== epoch || record.token) return 0;
    return state.sentAt + usable(state.terms, TRUST, terms.trustMs, redisClock.timeAt(state.sentAt));
  }

  #renewIfOld(now: number, trustedUntil: number): void {
    const { terms, runtime } = this.#parts;
    const age = now - Math.max(this.#lastRenewalAt, trustedUntil - terms.trustMs);
    if (age > terms.trustMs * (RENEWAL_AGE + RENEWAL_SPREAD * Math.log(1 - runtime.random())))
      this.#renewInBackground(now);
  }

  /** A freeze may cut it short, so its failure says nothing. If trust runs out, the next reader finds the cause. */
  #renewInBackground(now: number): void {
    this.#lastRenewalAt = now;
    this.#inBackground = this.renew("sync", true).catch(() => undefined);
  }

  #tellOfOtherTable(facts: Facts): void {
    if (this.#toldOfOtherTable) return;
    this.#toldOfOtherTable = true;
    const error = new UnstaleError(
      "INVALID_OPTION",
      `other containers of this namespace use the control table "${controlTableOf(facts)}"; set UNSTALE_CONTROL_TABLE to the same one everywhere, or take another namespace`,
    );
    this.#parts.emit({ type: "error", during: "comparing settings", error });
  }
}
