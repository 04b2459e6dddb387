import type { Clock } from "../clock.ts";
import type { Runtime } from "../runtime.ts";

const GOOD_FOR_MS = 60_000;

/** What a container knows of one Redis's clock, so that a hit need not spend a command on asking the time. */
export class RedisClock {
  readonly #clock: Clock;
  readonly #preciseMs: number;
  #aheadMs: number;
  #goodUntil = Number.NEGATIVE_INFINITY;

  /** A reading that took longer than `preciseMs` to come back is taken again at the next call. */
  constructor(clock: Clock, runtime: Pick<Runtime, "wallMs">, preciseMs: number) {
    this.#clock = clock;
    this.#preciseMs = preciseMs;
    // The wall clock stands in until Redis has told the time: a queued refresh loads before its first call.
    this.#aheadMs = runtime.wallMs() - clock.now();
  }

  /** Redis's time or a little later. */
  timeAt(localTime = this.#clock.now()): number {
    return Math.ceil(localTime + this.#aheadMs);
  }

  /** When Redis's clock shows `time`, or a little earlier. */
  localTimeOf(time: number): number {
    return time - this.#aheadMs;
  }

  isKnownAt(localTime: number): boolean {
    return localTime < this.#goodUntil;
  }

  note(time: number, sentAt: number): void {
    const precise = this.#clock.now() - sentAt < this.#preciseMs;
    if (!precise && this.isKnownAt(this.#clock.now())) return;
    // TIME is rounded down.
    this.#aheadMs = time + 1 - sentAt;
    this.#goodUntil = precise ? sentAt + GOOD_FOR_MS : sentAt;
  }
}
