import { SingleBar } from "cli-progress";

const LOG_EVERY_MS = 5000;

export type Output = NodeJS.WritableStream & { isTTY?: boolean };

/** A bar on a terminal, and in a log a line now and then. Without a total it is a running count. */
export class ProgressBar {
  readonly #output: Output;
  readonly #what: string;
  readonly #total: number | undefined;
  #drawn: SingleBar | undefined;
  #loggedAt = performance.now();
  #ended = false;

  constructor(output: Output, what: string, total?: number) {
    this.#output = output;
    this.#what = what;
    this.#total = total;
    this.show(0);
  }

  show(done: number, what = this.#what): void {
    if (this.#ended) return;
    // A total may be an estimate.
    const total = this.#total ? Math.max(this.#total, done) : 0;
    if (this.#output.isTTY) this.#draw(what, done, total);
    else if (performance.now() - this.#loggedAt >= LOG_EVERY_MS) {
      this.#loggedAt = performance.now();
      this.#output.write(`${what}: ${done}${total ? ` of ${total}` : ""}\n`);
    }
  }

  /** Frees the line for other text, until the next `show`. */
  erase(): void {
    this.#drawn?.stop();
    this.#drawn = undefined;
  }

  /** Work that is still under way after a failure must not draw it again: its timer would keep the process alive. */
  end(): void {
    this.#ended = true;
    this.erase();
  }

  #draw(what: string, done: number, total: number): void {
    if (this.#drawn) {
      this.#drawn.setTotal(total);
      this.#drawn.update(done, { what });
      return;
    }
    const format = total ? "{what} [{bar}] {value}/{total}, {eta_formatted} left" : "{what}: {value}";
    this.#drawn = new SingleBar({
      format,
      stream: this.#output,
      clearOnComplete: true,
      linewrap: true,
      etaBuffer: 200,
    });
    this.#drawn.start(total, done, { what });
  }
}
