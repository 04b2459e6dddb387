import type { CancellationReason, TransactWriteItem } from "@aws-sdk/client-dynamodb";
import { cancellationCodes, failureOf, tableError } from "../aws/dynamo.ts";
import type { Attributes, Input, Operation, Output } from "../aws/ports.ts";
import type { Core } from "../core.ts";
import { asWriteError, UnstaleError } from "../errors.ts";

const MAX_FAULTS = 6;
const TIMEOUTS_IN_ALL = 5;

type Result<Name extends Operation> =
  | { readonly kind: "done"; readonly output: Output<Name> }
  /** A condition did not hold. `found` is the first item of the write, if its condition was one and asked for it. */
  | { readonly kind: "unmet"; readonly found: Attributes | undefined }
  /** A clash, throttling or a fault. */
  | { readonly kind: "again" };

interface Refusal {
  readonly Item?: Attributes;
  readonly CancellationReasons?: CancellationReason[];
}

/** The tries of one operation: when to give up, and whether one of its writes may have landed unseen. */
export class Effort {
  inDoubt = false;
  readonly #core: Core;
  /** On the monotonic clock, so that a wall clock that jumps does not end the tries. */
  readonly #giveUpAt: number;
  #rounds = 0;
  #faults = 0;
  #lastError: UnstaleError | undefined;

  constructor(core: Core) {
    this.#core = core;
    this.#giveUpAt = core.runtime.monotonicMs() + TIMEOUTS_IN_ALL * core.settings.tableTimeoutMs;
  }

  /** Runs a write, whose errors then say whether it may have been stored. */
  static async write<T>(core: Core, work: (effort: Effort) => Promise<T>): Promise<T> {
    const effort = new Effort(core);
    try {
      return await work(effort);
    } catch (error) {
      throw asWriteError(error, effort.inDoubt ? "unknown" : "no");
    }
  }

  /** Sends once, and throws only what no retry can cure. */
  async send<Name extends Operation>(operation: Name, input: Input<Name>): Promise<Result<Name>> {
    try {
      return { kind: "done", output: await this.#core.dynamo.attempt(operation, input) };
    } catch (error) {
      const { kind, mayHaveApplied } = failureOf(error);
      const codes = cancellationCodes(error);
      if (codes.length > 0 ? codes.includes("ConditionalCheckFailed") : kind === "conflict") {
        const { Item, CancellationReasons } = error as Refusal;
        return { kind: "unmet", found: Item ?? CancellationReasons?.[0]?.Item };
      }
      if (kind === "conflict") return { kind: "again" };
      this.#lastError = tableError(operation, error);
      if (kind === "rejected") throw this.#lastError;
      if (mayHaveApplied) this.#faults++;
      // The other calls only prepare: no quantity or outcome depends on them.
      this.inDoubt ||= mayHaveApplied && (operation === "TransactWriteItems" || operation === "PutItem");
      return { kind: "again" };
    }
  }

  transact(TransactItems: TransactWriteItem[]): Promise<Result<"TransactWriteItems">> {
    return this.send("TransactWriteItems", { TransactItems });
  }

  /** Sends a call that is safe to repeat until the table has ruled on it. */
  async insist<Name extends Operation>(
    operation: Name,
    input: Input<Name>,
  ): Promise<Exclude<Result<Name>, { kind: "again" }>> {
    for (let round = 0; ; round++) {
      const result = await this.send(operation, input);
      if (result.kind !== "again") return result;
      await this.backOff(round);
    }
  }

  /** Throws once the time is up. */
  async backOff(round = this.#rounds++): Promise<void> {
    const { clock, runtime, settings } = this.#core;
    if (this.#faults >= MAX_FAULTS || runtime.monotonicMs() >= this.#giveUpAt) {
      throw this.#lastError ?? new UnstaleError("CONTENDED", "the counter stayed too busy; give it more segments");
    }
    await clock.backOff(round, settings.tableTimeoutMs / 8);
  }
}
