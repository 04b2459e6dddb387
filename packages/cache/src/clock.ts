import type { Runtime, TimerOptions } from "./runtime.ts";

/** `Date.now()` counts whole milliseconds, so the two clocks always seem to wobble this much. */
const WOBBLE_MS = 2;

export class DeadlineError extends Error {
  override readonly name = "DeadlineError";
}

export class Clock {
  readonly #runtime: Runtime;
  #wallAheadMs: number;
  #frozenMs = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#wallAheadMs = runtime.wallMs() - runtime.monotonicMs();
  }

  /**
   * Moves on when either clock does, so it never lets anything live too long: the monotonic clock may stand still
   * while a container is frozen, and the wall clock may be set back.
   */
  now(): number {
    const monotonic = this.#runtime.monotonicMs();
    const jump = this.#runtime.wallMs() - monotonic - this.#wallAheadMs;
    if (jump > 0) this.#frozenMs += jump;
    if (jump > 0 || jump < -WOBBLE_MS) this.#wallAheadMs += jump;
    return monotonic + this.#frozenMs;
  }

  /** Never returns early, which a timer alone may. */
  async sleep(ms: number, options?: TimerOptions): Promise<void> {
    const until = this.#runtime.monotonicMs() + ms;
    for (let left = ms; left > 0; left = until - this.#runtime.monotonicMs()) {
      await new Promise<void>((resolve) => this.#runtime.after(Math.ceil(left), resolve, options));
    }
  }

  /** A random pause whose ceiling doubles with each attempt, up to `maxMs`. */
  backOff(attempt: number, maxMs: number): Promise<void> {
    return this.sleep(this.#runtime.random() * Math.min(maxMs, 8 * 2 ** attempt));
  }

  /** Rejects with a `DeadlineError`, and aborts `controller`, if `work` takes longer than `ms`. */
  within<T>(ms: number, work: Promise<T>, controller?: AbortController): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancel = this.#runtime.after(ms, () => {
        const error = new DeadlineError(`no reply within ${Math.round(ms)}ms`);
        reject(error);
        controller?.abort(error);
      });
      work.then(resolve, reject).then(cancel);
    });
  }
}
