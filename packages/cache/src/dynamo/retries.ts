import type { Clock } from "../clock.ts";
import type { Runtime } from "../runtime.ts";

const MAX_FAILURES = 4;
const MAX_CONTENTIONS = 60;
const LONGEST_PAUSE_MS = 400;

/** The one retry policy for DynamoDB. Each method pauses, and then returns whether the work may try again. */
export class Retries {
  readonly #clock: Clock;
  readonly #runtime: Runtime;
  /** On the monotonic clock: tries may safely run long, so a wall clock that jumps does not end them. */
  readonly #giveUpAt: number;
  readonly #longestPauseMs: number;
  #failures = 0;
  #contentions = 0;

  constructor(clock: Clock, runtime: Runtime, limitMs: number) {
    this.#clock = clock;
    this.#runtime = runtime;
    this.#giveUpAt = runtime.monotonicMs() + limitMs;
    this.#longestPauseMs = Math.min(LONGEST_PAUSE_MS, limitMs / 8);
  }

  get leftMs(): number {
    return this.#giveUpAt - this.#runtime.monotonicMs();
  }

  /** After a timeout, a lost connection, a server error or throttling. */
  async afterFailure(): Promise<boolean> {
    return ++this.#failures < MAX_FAILURES && this.#pause(this.#failures);
  }

  /** After the table answered, but another writer got in first or a part of a batch was left undone. */
  async afterContention(): Promise<boolean> {
    return ++this.#contentions < MAX_CONTENTIONS && this.#pause(this.#contentions - 1);
  }

  async #pause(attempt: number): Promise<boolean> {
    if (this.leftMs <= 1) return false;
    await this.#clock.backOff(attempt, this.#longestPauseMs);
    return this.leftMs > 1;
  }
}
