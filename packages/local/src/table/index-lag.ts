import { globalIndexesPrefix, type LevelWrite } from "./dynalite.ts";

/** The entries of global indexes that are not stored yet, in the order of their writes. */
export class IndexLag {
  /** Whether anything was ever held back. From then on each read of an index must first store what is due. */
  inUse = false;
  #lagMs = 0;
  readonly #held: { dueAt: number; readonly writes: readonly LevelWrite[] }[] = [];

  get lagMs(): number {
    return this.#lagMs;
  }

  /** A shorter lag also holds for what has been written already. */
  set lagMs(ms: number) {
    this.#lagMs = ms;
    for (const one of this.#held) one.dueAt = Math.min(one.dueAt, performance.now() + ms);
  }

  /** Keeps the entries of global indexes among `writes`, if they are to lag, and returns the others. */
  holdBack(writes: readonly LevelWrite[]): readonly LevelWrite[] {
    if (this.#lagMs === 0 && this.#held.length === 0) return writes;
    this.inUse = true;
    const lags = ({ key }: LevelWrite): boolean => key.startsWith(globalIndexesPrefix);
    this.#held.push({ dueAt: performance.now() + this.#lagMs, writes: writes.filter(lags) });
    return writes.filter((write) => !lags(write));
  }

  /** Gives up the entries that are due by `time`. */
  release(time = performance.now()): LevelWrite[] {
    const waiting = this.#held.findIndex(({ dueAt }) => dueAt > time);
    return this.#held.splice(0, waiting < 0 ? this.#held.length : waiting).flatMap(({ writes }) => writes);
  }
}
