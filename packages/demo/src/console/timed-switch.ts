/** Something that a person turns on, and that turns itself off. */
export class TimedSwitch {
  readonly #limitMs: number;
  readonly #begin: (off: AbortSignal) => void;
  #running: { off: AbortController; until: number; timer: NodeJS.Timeout } | undefined;
  #endedAt = Number.NEGATIVE_INFINITY;

  constructor(limitSeconds: number, begin: (off: AbortSignal) => void) {
    this.#limitMs = limitSeconds * 1000;
    this.#begin = begin;
  }

  get secondsLeft(): number {
    return this.#running ? Math.max(1, Math.ceil((this.#running.until - performance.now()) / 1000)) : 0;
  }

  /** Whether it has been on at any moment since `time`, by `performance.now()`. */
  wasOnSince(time: number): boolean {
    return this.#running !== undefined || this.#endedAt >= time;
  }

  /** Turning it on while it is on starts it afresh. */
  set(on: boolean): void {
    if (this.#running) this.#endedAt = performance.now();
    clearTimeout(this.#running?.timer);
    this.#running?.off.abort();
    this.#running = undefined;
    if (!on) return;
    const timer = setTimeout(() => this.set(false), this.#limitMs);
    this.#running = { off: new AbortController(), until: performance.now() + this.#limitMs, timer };
    this.#begin(this.#running.off.signal);
  }
}
