import type { Runtime } from "../../packages/cache/src/runtime.ts";
import { World } from "./world.ts";

export const KILLED = Symbol("killed");

/** A process: its two clocks, and whether it is running. Nothing reaches it while it is frozen. */
export class Container {
  /** The one that has last been given something to do. */
  static active: Container | undefined;

  readonly name: string;
  readonly runtime: Runtime;
  /** Until when its calls to Redis fail. */
  cutOffUntil = 0;
  /** Its calls to the control table fail. */
  lacksControl = false;
  dead = false;
  readonly #world: World;
  readonly #freezesWhenIdle: boolean;
  readonly #monotonicStalls: boolean;
  readonly #invocations = new Set<(outcome: typeof KILLED) => void>();
  #wallOffset: number;
  #monotonicOffset: number;
  #frozenAt: number | undefined;
  #pauses = 0;
  #busy = 0;
  #replies: (() => void)[] = [];
  #timers: (() => void)[] = [];

  constructor(world: World, name: string, freezesWhenIdle: boolean) {
    const { chance } = world;
    this.name = name;
    this.#world = world;
    this.#freezesWhenIdle = freezesWhenIdle;
    this.#monotonicStalls = chance.happens(0.5);
    this.#wallOffset = World.WALL_START + chance.pick([1, 5000, 3_600_000]) * (chance.next() - 0.5);
    this.#monotonicOffset = chance.upTo(1000) - world.now;
    const hex = () => `${chance.below(2 ** 32).toString(16)}`.padStart(8, "0");
    this.runtime = {
      wallMs: () => Math.floor(world.now + this.#wallOffset),
      monotonicMs: () => world.now + this.#monotonicOffset,
      random: () => chance.next(),
      token: () => hex() + hex(),
      after: (ms, callback) => this.#startTimer(ms, callback),
    };
  }

  /** Runs one request. It starts as soon as the container is not paused. */
  invoke<T>(work: () => Promise<T>): Promise<T | typeof KILLED> {
    return new Promise((resolve, reject) => {
      if (this.dead) return resolve(KILLED);
      this.#invocations.add(resolve);
      this.#changeLoad(1);
      this.deliver(() => {
        work()
          .then(resolve, reject)
          .then(() => {
            this.#invocations.delete(resolve);
            // Handing over the response takes a moment, in which the process still runs.
            this.#world.after(0.2, () => this.#changeLoad(-1));
          });
      });
    });
  }

  waitUntil(work: Promise<unknown>): void {
    this.#changeLoad(1);
    work.finally(() => this.#changeLoad(-1));
  }

  deliver(action: () => void, inbox = this.#replies): void {
    if (this.dead) return;
    if (this.#frozenAt !== undefined) {
      inbox.push(action);
      return;
    }
    Container.active = this;
    action();
  }

  /** Freezes it in the middle of whatever it is doing. */
  pause(ms: number): void {
    this.#pauses++;
    this.#changeLoad(0);
    this.#world.after(ms, () => {
      this.#pauses--;
      this.#changeLoad(0);
    });
  }

  /** The protocol needs one clock that keeps up, so a wall clock is set back only where the other never stalls. */
  stepWallClock(ms: number): void {
    this.#wallOffset += this.#monotonicStalls ? Math.abs(ms) : ms;
  }

  kill(): void {
    this.dead = true;
    for (const end of this.#invocations) end(KILLED);
  }

  #changeLoad(by: number): void {
    const world = this.#world;
    this.#busy += by;
    if (this.#pauses > 0 || (this.#freezesWhenIdle && this.#busy === 0)) {
      this.#frozenAt ??= world.now;
    } else if (this.#frozenAt !== undefined) {
      if (this.#monotonicStalls) this.#monotonicOffset -= world.now - this.#frozenAt;
      this.#frozenAt = undefined;
      // As in `systemRuntime`, a reply that is waiting beats its deadline.
      for (const reply of this.#replies.splice(0)) world.after(0, () => this.deliver(reply));
      for (const timer of this.#timers.splice(0)) world.after(0, () => this.deliver(timer, this.#timers));
    }
  }

  #startTimer(ms: number, callback: () => void): () => void {
    const due = this.runtime.monotonicMs() + ms;
    let cancelled = false;
    const wait = (left: number) => this.#world.after(left, () => this.deliver(fire, this.#timers));
    const fire = () => {
      if (cancelled) return;
      const left = due - this.runtime.monotonicMs();
      if (left > 0.001) cancel = wait(left);
      else callback();
    };
    let cancel = wait(ms + 0.001);
    return () => {
      cancelled = true;
      cancel();
    };
  }
}
