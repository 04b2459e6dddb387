import { readFile, rename, rm, writeFile } from "node:fs/promises";
import * as z from "zod";
import { UsageError } from "../../cli/src/index.ts";

/** How far a transfer has come, kept beside its file. */
export class Checkpoint<State> {
  readonly #path: string;
  readonly #job: Record<string, string>;
  readonly #state: z.ZodType<State>;

  /** `job` holds all that must be the same for a later run to go on, each under the words that name it in an error. */
  constructor(file: string, job: Record<string, string>, state: z.ZodType<State>) {
    this.#path = `${file}.unstale-progress`;
    this.#job = job;
    this.#state = state;
  }

  async load(): Promise<State> {
    const schema = z.object({ job: z.record(z.string(), z.string()), state: this.#state });
    const { job, state } = await readFile(this.#path, "utf8")
      .then((json) => schema.parse(JSON.parse(json)))
      .catch(() => cannotResume(`${this.#path} is missing or damaged`));
    const changed = Object.keys(this.#job).find((what) => job[what] !== this.#job[what]);
    return changed ? cannotResume(`${changed} has changed since the run that stopped`) : state;
  }

  async save(state: State): Promise<void> {
    await writeFile(`${this.#path}.new`, JSON.stringify({ job: this.#job, state }));
    await rename(`${this.#path}.new`, this.#path);
  }

  remove(): Promise<void> {
    return rm(this.#path, { force: true });
  }
}

export function cannotResume(cause: string): never {
  throw new UsageError(`Cannot resume: ${cause}. Leave out --resume to start from the top.`);
}
