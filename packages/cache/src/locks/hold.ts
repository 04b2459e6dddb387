import type { Clock } from "../clock.ts";
import { UnstaleError } from "../errors.ts";
import type { LockRequest } from "../lock-contract.ts";
import { type LineParts, PLACE_MS, PlaceInLine } from "./line.ts";

/** A freeze may stop the timers, so no long timer stands for the expiry: the clock is read this often. */
const TICK_MS = 100;
/** The share of its life for which a holder counts on a lock, in case Redis's clock runs faster. */
const USABLE_SHARE = 0.99;
const POLL_MS_PER_PLACE = 3;
const GONE = "Redis no longer has it";

type HoldParts = LineParts & { readonly clock: Clock };

/** A lock that Redis has granted. It renews itself until it is released or lost, and once lost it stays lost. */
export class Hold {
  /** The lock's last fence, as far as is known. It is never ahead of the control table. */
  lastFence: number | undefined;
  readonly #parts: HoldParts;
  readonly #request: LockRequest;
  readonly #place: PlaceInLine;
  readonly #lost = new AbortController();
  /** When the last call that Redis confirmed was sent. */
  #confirmedAt: number;
  #renewAt: number;
  #renewing: Promise<void> | undefined;
  #stopTicking: (() => void) | undefined;
  #released = false;

  /** Returns undefined if the lock is still busy at `giveUpAt`, on the monotonic clock: a wait may safely run long. */
  static async take(parts: HoldParts, request: LockRequest, giveUpAt: number): Promise<Hold | undefined> {
    const { clock, runtime } = parts;
    const place = new PlaceInLine(parts, request.keys, request.mode, request.ttlMs);
    let lastMove = { ahead: 0, at: 0 };
    for (;;) {
      const sentAt = clock.now();
      const answer = await place.acquire(runtime.monotonicMs() < giveUpAt ? "stay" : "leave").catch(async (error) => {
        // Only the reply may have been lost, and others should not have to wait out a grant that no one knows of.
        await place.release().catch(() => undefined);
        throw error;
      });
      if (answer[0] === "refused") return undefined;
      if (answer[0] === "granted") return new Hold(parts, request, place, sentAt, answer[1]);
      if (answer[1] !== lastMove.ahead) lastMove = { ahead: answer[1], at: sentAt };
      // Polls are billed: ask often only near the head of a line that is moving.
      const pauseMs = Math.min(PLACE_MS / 5, POLL_MS_PER_PLACE * lastMove.ahead + (sentAt - lastMove.at) / 4);
      await clock.sleep(Math.min(pauseMs * (1 - runtime.random() / 4), giveUpAt - runtime.monotonicMs()));
    }
  }

  private constructor(
    parts: HoldParts,
    request: LockRequest,
    place: PlaceInLine,
    sentAt: number,
    lastFence: number | undefined,
  ) {
    this.lastFence = lastFence;
    this.#parts = parts;
    this.#request = request;
    this.#place = place;
    this.#confirmedAt = sentAt;
    this.#renewAt = sentAt + request.ttlMs / 3;
    this.#tick();
  }

  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** By the clock and by what has been heard so far. */
  isHeld(): boolean {
    if (this.#leftMs <= 0) this.lose(`it was not renewed within its ttl of ${this.#request.ttlMs}ms`);
    return !this.signal.aborted;
  }

  lose(reason: string): void {
    if (!this.#released) this.#abort(reason);
  }

  /** Asks Redis, and returns whether the lock is still held. */
  async renew(): Promise<boolean> {
    if (!this.isHeld()) return false;
    const sentAt = this.#parts.clock.now();
    if (!(await this.#place.renew())) this.lose(GONE);
    if (!this.isHeld()) return false;
    this.#confirmedAt = Math.max(this.#confirmedAt, sentAt);
    this.#renewAt = this.#confirmedAt + this.#request.ttlMs / 3;
    return true;
  }

  /** Never throws: a lock that cannot be released expires. Afterwards `signal` says whether it was held to the end. */
  async release(): Promise<void> {
    this.isHeld();
    this.#released = true;
    this.#stopTicking?.();
    const [held] = await Promise.all([this.#place.release(this.lastFence).catch(() => undefined), this.#renewing]);
    // A lock that expired while the release was on its way did last as long as the work.
    if (held === false && this.#leftMs > 0) this.#abort(GONE);
  }

  #abort(reason: string): void {
    this.#lost.abort(new UnstaleError("LOCK_LOST", `${this.#request.label} was lost: ${reason}`));
  }

  get #leftMs(): number {
    return this.#confirmedAt + this.#request.ttlMs * USABLE_SHARE - this.#parts.clock.now();
  }

  #tick(): void {
    if (!this.isHeld()) return;
    const { clock, runtime } = this.#parts;
    const { ttlMs } = this.#request;
    if (!this.#renewing && clock.now() >= this.#renewAt) {
      this.#renewAt = clock.now() + ttlMs / 10;
      const done = (): void => {
        this.#renewing = undefined;
      };
      this.#renewing = this.renew().then(done, done);
    }
    // The last tick is at the expiry itself, so that the signal is aborted before another can be granted the lock.
    this.#stopTicking = runtime.after(Math.ceil(Math.min(TICK_MS, ttlMs / 10, this.#leftMs)), () => this.#tick());
  }
}
