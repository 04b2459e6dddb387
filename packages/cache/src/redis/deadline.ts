import { type Clock, DeadlineError } from "../clock.ts";

/** A first TLS handshake takes about 35 ms of CPU, which is 500 ms in a function of 128 MB. */
const CONNECT_MS = 1500;

/** How long one Redis call may take. Opening a connection has a longer time of its own, and then the call's starts. */
export class Deadline {
  /** Set by the port, to give up what the call holds when nobody waits for it any more. */
  abandon: (() => void) | undefined;
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  #dueAt: number;
  #moved = false;
  #connecting = false;

  constructor(clock: Clock, timeoutMs: number) {
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
    this.#dueAt = clock.now() + timeoutMs;
  }

  /** True if it passed so long ago that the container must have been frozen, which says nothing about Redis. */
  get overslept(): boolean {
    return this.#clock.now() - this.#dueAt > 3 * this.#timeoutMs;
  }

  connecting(): void {
    this.#connecting = true;
    this.#moveTo(Math.max(CONNECT_MS, this.#timeoutMs));
  }

  connected(): void {
    this.#connecting = false;
    this.#moveTo(this.#timeoutMs);
  }

  /** Rejects with a `DeadlineError` if the reply is late. */
  async wait<T>(reply: Promise<T>): Promise<T> {
    // No wait is longer than the timeout, so a connection that opens during one is noticed in time.
    for (let ms = this.#timeoutMs; ; ) {
      try {
        return await this.#clock.within(ms, reply);
      } catch (error) {
        if (!(error instanceof DeadlineError)) throw error;
      }
      ms = Math.min(this.#timeoutMs, this.#dueAt - this.#clock.now());
      if (!this.#moved || ms <= 0) break;
    }
    this.abandon?.();
    throw new DeadlineError(
      this.#connecting ? "no connection in time" : `no reply within ${Math.round(this.#timeoutMs)}ms`,
    );
  }

  #moveTo(msFromNow: number): void {
    this.#dueAt = this.#clock.now() + msFromNow;
    this.#moved = true;
  }
}
