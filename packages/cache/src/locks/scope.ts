import type { Fence, Mode } from "../lock-contract.ts";
import type { Hold } from "./hold.ts";

/** What the outermost callback on a lock was granted. Those nested in it share that. */
interface Granted {
  readonly hold: Hold;
  readonly fence: Fence | undefined;
}

/** The right of one nested call to run, once `ready` resolves. */
interface Turn {
  readonly ready: Promise<unknown>;
  end(): Promise<void>;
}

/** One callback on one lock, with the calls on the same lock that are nested in it. */
export class Scope {
  readonly granted: Granted;
  readonly mode: Mode;
  /** Until the callback ends. A call that a timer starts afterwards is not nested in it. */
  open = true;
  readonly #onEmpty: () => Promise<void>;
  #turns = 0;
  #allEnded: Promise<unknown> = Promise.resolve();
  #writersEnded = this.#allEnded;

  /** `onEmpty` waits for the nested calls too: `Promise.all` rejects while some of them are still running. */
  constructor(granted: Granted, mode: Mode, onEmpty: () => Promise<void>) {
    this.granted = granted;
    this.mode = mode;
    this.#onEmpty = onEmpty;
  }

  /** Nested calls that run in parallel must exclude each other as any others would, so they take turns. */
  takeTurn(mode: Mode): Turn {
    const ready = mode === "write" ? this.#allEnded : this.#writersEnded;
    let resolve: () => void;
    const ended = new Promise<void>((settle) => {
      resolve = settle;
    });
    this.#allEnded = this.#allEnded.then(() => ended);
    if (mode === "write") this.#writersEnded = this.#allEnded;
    this.#turns++;
    return {
      ready,
      end: () => {
        this.#turns--;
        resolve();
        return this.#endIfEmpty();
      },
    };
  }

  close(): Promise<void> {
    this.open = false;
    return this.#endIfEmpty();
  }

  async #endIfEmpty(): Promise<void> {
    if (!this.open && this.#turns === 0) await this.#onEmpty();
  }
}
