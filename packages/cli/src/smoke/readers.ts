import { setTimeout as sleep } from "node:timers/promises";
import { allEnded } from "../all-ended.ts";
import type { Read, TrialProduct } from "./product.ts";

/** Near the stage, unpaced readers would run into the key's rate limit. */
const READ_EVERY_MS = 20;

/** Clients that read at the same time, which makes Lambda run several containers. */
export class Readers {
  readonly count: number;
  readonly #signal: AbortSignal;

  constructor(count: number, signal: AbortSignal) {
    this.count = count;
    this.#signal = signal;
  }

  /** Reads until `isEnough` says so of the reads so far, or the time is up. */
  async until(
    product: TrialProduct,
    patienceMs: number,
    isEnough: (reads: readonly Read[]) => boolean,
  ): Promise<{ reads: Read[]; enough: boolean }> {
    const giveUpAt = performance.now() + patienceMs;
    const reads: Read[] = [];
    let [enough, broken] = [false, false];
    const readOn = async (): Promise<void> => {
      while (!enough && !broken && performance.now() < giveUpAt) {
        this.#signal.throwIfAborted();
        const pause = sleep(READ_EVERY_MS);
        reads.push(await product.read());
        enough ||= isEnough(reads);
        if (!enough) await pause;
      }
    };
    const stopAll = (error: unknown): never => {
      broken = true;
      throw error;
    };
    await allEnded(Array.from({ length: this.count }, () => readOn().catch(stopAll)));
    return { reads, enough };
  }
}
