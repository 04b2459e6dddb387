import { randomUUID } from "node:crypto";
// The global is a getter, which costs a tenth of a memory hit.
import { performance } from "node:perf_hooks";
// A test's fake timers replace the globals. With them a write would wait for ever, as the clock above stays real.
import { clearImmediate, clearTimeout, setImmediate, setTimeout } from "node:timers";

/** About 25 days. Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface TimerOptions {
  /** The process may exit while it runs. */
  readonly inBackground?: boolean;
}

/** Time and chance, passed in so that the same code runs under simulation. */
export interface Runtime {
  wallMs(): number;
  monotonicMs(): number;
  /** From 0 up to, but not including, 1. */
  random(): number;
  /** 16 hex digits that no other container will draw. */
  token(): string;
  /** Starts a timer, and returns the function that cancels it. */
  after(ms: number, callback: () => void, options?: TimerOptions): () => void;
}

export const systemRuntime: Runtime = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  random: () => Math.random(),
  token() {
    // Unlike randomBytes, this draws its entropy in bulk.
    const uuid = randomUUID();
    return uuid.slice(0, 8) + uuid.slice(-8);
  },
  after(ms, callback, options) {
    let immediate: NodeJS.Immediate | undefined;
    // After a freeze, timers fire before sockets are read. One more turn lets a waiting reply beat its deadline.
    const fire = (): void => {
      immediate = setImmediate(callback);
    };
    // A deadline may have passed already, and Node prints a warning for a negative time.
    const timer = setTimeout(fire, Math.min(Math.max(0, ms), LONGEST_TIMER_MS));
    if (options?.inBackground) timer.unref();
    return () => {
      clearTimeout(timer);
      clearImmediate(immediate);
    };
  },
};
