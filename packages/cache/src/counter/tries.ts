import type { TransactWriteItem } from "@aws-sdk/client-dynamodb";
import { cancellationCodes, failureOf, tableError } from "../dynamo/dynamo.ts";
import type { Attributes, Input, Operation, Output } from "../dynamo/ports.ts";
import type { Retries } from "../dynamo/retries.ts";
import { asWriteError, UnstaleError } from "../errors.ts";
import type { CounterContext } from "./context.ts";

/** The most that one transaction holds. */
export const TRANSACTION_ITEMS = 100;

const TIMEOUTS_IN_ALL = 5;

type Result<Name extends Operation> =
  | { readonly kind: "done"; readonly output: Output<Name> }
  /** A condition did not hold: for the items of a transaction at `positions`, or for the item `found` if it was asked for. */
  | { readonly kind: "unmet"; readonly positions: readonly number[]; readonly found: Attributes | undefined }
  /** A clash, throttling or a fault, after which it has paused. */
  | { readonly kind: "again" };

/** The calls of one operation, which share its retries and know whether one of its writes may have landed unseen. */
export class Tries {
  inDoubt = false;
  readonly #context: CounterContext;
  readonly #retries: Retries;
  #lastError: UnstaleError | undefined;

  constructor(context: CounterContext) {
    this.#context = context;
    this.#retries = context.dynamo.retries(TIMEOUTS_IN_ALL * context.tableTimeoutMs);
  }

  /** Runs a write, whose errors then say whether it may have been stored. */
  static async write<T>(context: CounterContext, work: (tries: Tries) => Promise<T>): Promise<T> {
    const tries = new Tries(context);
    try {
      return await work(tries);
    } catch (error) {
      throw asWriteError(error, tries.inDoubt ? "unknown" : "no");
    }
  }

  /** Sends once. Throws what no retry can cure, and when the retries have run out. */
  async send<Name extends Operation>(
    operation: Name,
    input: Input<Name>,
    retries = this.#retries,
  ): Promise<Result<Name>> {
    try {
      return { kind: "done", output: await this.#context.dynamo.attempt(operation, input) };
    } catch (error) {
      const { kind, mayHaveApplied } = failureOf(error);
      const codes = cancellationCodes(error);
      const positions = [...codes.keys()].filter((position) => codes[position] === "ConditionalCheckFailed");
      if (codes.length > 0 ? positions.length > 0 : kind === "conflict") {
        return { kind: "unmet", positions, found: (error as { Item?: Attributes }).Item };
      }
      if (kind !== "conflict") this.#lastError = tableError(operation, error);
      if (kind === "rejected") throw this.#lastError;
      // The other calls only prepare or tidy up: no quantity or outcome depends on them.
      this.inDoubt ||= mayHaveApplied && (operation === "TransactWriteItems" || operation === "PutItem");
      // A throttled segment is a busy one, and the next try may pick another.
      if (!(await (mayHaveApplied ? retries.afterFailure() : retries.afterContention()))) this.#giveUp();
      return { kind: "again" };
    }
  }

  transact(TransactItems: TransactWriteItem[]): Promise<Result<"TransactWriteItems">> {
    return this.send("TransactWriteItems", { TransactItems });
  }

  /** Sends a call that is safe to repeat until the table has ruled on it. Many may run at once, so each counts its own. */
  async insist<Name extends Operation>(
    operation: Name,
    input: Input<Name>,
  ): Promise<Exclude<Result<Name>, { kind: "again" }>> {
    const retries = this.#context.dynamo.retries(this.#retries.leftMs);
    for (;;) {
      const result = await this.send(operation, input, retries);
      if (result.kind !== "again") return result;
    }
  }

  /** Pauses after another writer has got in first. */
  async backOff(): Promise<void> {
    if (!(await this.#retries.afterContention())) this.#giveUp();
  }

  #giveUp(): never {
    throw this.#lastError ?? new UnstaleError("CONTENDED", "the counter stayed too busy; give it more segments");
  }
}
