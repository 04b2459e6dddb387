import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../cache/src/admin/index.ts";
import { UsageError } from "./outcome.ts";
import { type Output, ProgressBar } from "./progress-bar.ts";

/** The part of `process` that the command uses. */
export interface Host {
  readonly env: Record<string, string | undefined>;
  readonly stdin: NodeJS.ReadableStream & { isTTY?: boolean };
  readonly stdout: NodeJS.WritableStream;
  readonly stderr: Output;
  cwd(): string;
  on(signal: string, listener: () => void): unknown;
  off(signal: string, listener: () => void): unknown;
}

const INTERRUPTS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** Keys and queued messages are other people's text, which must not drive the terminal. */
export function printable(line: string): string {
  return line.replace(/\p{Cc}/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Talks to the operator, on standard error, so that standard output holds only the result. */
export class Terminal {
  readonly #host: Host;
  readonly #yes: boolean;
  #bar: ProgressBar | undefined;

  constructor(host: Host, yes: boolean) {
    this.#host = host;
    this.#yes = yes;
  }

  say(line: string): void {
    this.#bar?.erase();
    this.#host.stderr.write(`${printable(line)}\n`);
  }

  /** Throws unless the operator agrees. */
  async confirm(question: string): Promise<void> {
    const { stdin: input, stderr: output } = this.#host;
    if (this.#yes) return;
    if (!input.isTTY) throw new UsageError(`${question} There is no terminal to ask on, so pass --yes.`);
    this.#bar?.erase();
    const prompt = createInterface({ input, output });
    const answer = await new Promise<string | undefined>((answered) => {
      prompt.once("close", () => answered(undefined)).question(`${question} [y/N] `, answered);
    });
    prompt.close();
    // Ctrl-C and Ctrl-D leave the cursor on the question's line.
    if (answer === undefined) output.write("\n");
    if (!/^y(es)?$/i.test(answer?.trim() ?? "")) throw new Error("Cancelled. Nothing was changed.");
  }

  /** Starts a bar in place of the last one, and returns the function that moves it on. */
  progress(what: string, total?: number): (done: number) => void {
    this.endProgress();
    const bar = new ProgressBar(this.#host.stderr, what, total);
    this.#bar = bar;
    return (done) => bar.show(done);
  }

  endProgress(): void {
    this.#bar?.end();
  }

  /** While `work` runs, Ctrl-C does not end the process, but asks `work` to clean up and return. */
  async catchingInterrupts<T>(work: (signal: AbortSignal) => Promise<T>): Promise<{ result: T; interrupted: boolean }> {
    const interruption = new AbortController();
    const { signal } = interruption;
    // One Ctrl-C arrives from the terminal, and again from each launcher above this process.
    const interrupt = (): void => {
      if (!signal.aborted) this.say("Stopping, and cleaning up.");
      interruption.abort();
    };
    for (const name of INTERRUPTS) this.#host.on(name, interrupt);
    try {
      return { result: await work(signal), interrupted: signal.aborted };
    } finally {
      for (const name of INTERRUPTS) this.#host.off(name, interrupt);
    }
  }

  /** A UTF-8 file, or standard input for `-`. */
  async read(path: string): Promise<string> {
    try {
      const bytes = await (path === "-" ? buffer(this.#host.stdin) : readFile(resolve(this.#host.cwd(), path)));
      return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    } catch (error) {
      throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`);
    }
  }
}
