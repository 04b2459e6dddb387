import type { Clock } from "../clock.ts";
import type { Emit } from "../events.ts";

const PROBE_EVERY_MS = 1000;
/** A container that is frozen most of the time may never finish a probe, so old news of a failure lapses. */
const FORGET_AFTER_MS = 30_000;

/** Keeps reads from waiting on a Redis that has just failed. It has no timer: the reads themselves start the probes. */
export class Breaker {
  readonly #clock: Clock;
  readonly #emit: Emit;
  #openUntil: number | undefined;
  #nextProbeAt = 0;
  #suspected = false;

  constructor(clock: Clock, emit: Emit) {
    this.#clock = clock;
    this.#emit = emit;
  }

  get isOpen(): boolean {
    if (this.#openUntil !== undefined && this.#clock.now() >= this.#openUntil) this.close();
    return this.#openUntil !== undefined;
  }

  open(): void {
    this.#openUntil = this.#clock.now() + FORGET_AFTER_MS;
    this.#nextProbeAt = this.#clock.now() + PROBE_EVERY_MS;
    this.#emit({ type: "breaker", open: true });
  }

  close(): void {
    if (this.#openUntil === undefined) return;
    this.#openUntil = undefined;
    this.#emit({ type: "breaker", open: false });
  }

  /** For a failure that need not mean an outage. A probe decides. */
  suspect(): void {
    this.#suspected = true;
  }

  /** True once in each interval while open, and once after a suspicion. */
  takeProbe(): boolean {
    if (!(this.#suspected || this.isOpen) || this.#clock.now() < this.#nextProbeAt) return false;
    this.#suspected = false;
    this.#nextProbeAt = this.#clock.now() + PROBE_EVERY_MS;
    return true;
  }
}
