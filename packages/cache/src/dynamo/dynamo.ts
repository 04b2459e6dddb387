import type { ConsumedCapacity } from "@aws-sdk/client-dynamodb";
import type { Clock } from "../clock.ts";
import { messageOf, UnstaleError } from "../errors.ts";
import type { Runtime } from "../runtime.ts";
import type { Settings } from "../settings.ts";
import type { DynamoPort, Input, LazyPort, Operation, Output } from "./ports.ts";
import { Retries } from "./retries.ts";

const READS: ReadonlySet<Operation> = new Set(["GetItem", "BatchGetItem", "Query", "Scan", "TransactGetItems"]);
const PASSING = new Set([
  // The SDK corrects its clock after this one.
  "InvalidSignatureException",
  "ProvisionedThroughputExceededException",
  "ReplicatedWriteConflictException",
  "RequestLimitExceeded",
  "ThrottlingException",
  "TransactionConflictException",
  "TransactionInProgressException",
]);

interface SdkError {
  name?: string;
  syscall?: string;
  CancellationReasons?: { Code?: string; Message?: string }[];
  $metadata?: { httpStatusCode?: number };
}

interface Failure {
  /** `conflict`: a condition did not hold. `rejected`: it will never work. `transient`: it may work next time. */
  readonly kind: "conflict" | "rejected" | "transient";
  /** A lost reply or a 500 hides the outcome. A connection that was never made does not. */
  readonly mayHaveApplied: boolean;
}

/** Why a transaction was cancelled: a code for each of its items, in order. Empty for any other error. */
export function cancellationCodes(error: unknown): string[] {
  return (error as SdkError).CancellationReasons?.map(({ Code = "None" }) => Code) ?? [];
}

export function failureOf(error: unknown): Failure {
  const { name = "", syscall, $metadata: { httpStatusCode = 0 } = {} } = error as SdkError;
  const refused = httpStatusCode >= 400 && httpStatusCode < 500;
  const mayHaveApplied = !refused && syscall !== "connect" && syscall !== "getaddrinfo";
  if (name === "ConditionalCheckFailedException") return { kind: "conflict", mayHaveApplied };
  if (name === "TransactionCanceledException") {
    const has = (...codes: string[]): boolean => cancellationCodes(error).some((code) => codes.includes(code));
    if (has("ValidationError", "ItemCollectionSizeLimitExceeded")) return { kind: "rejected", mayHaveApplied };
    return { kind: has("ConditionalCheckFailed", "TransactionConflict") ? "conflict" : "transient", mayHaveApplied };
  }
  return { kind: refused && !PASSING.has(name) ? "rejected" : "transient", mayHaveApplied };
}

export function tableError(operation: Operation, cause: unknown): UnstaleError {
  const code = failureOf(cause).kind === "rejected" ? "TABLE_REJECTED" : "UNAVAILABLE";
  const { name, CancellationReasons } = cause as SdkError;
  const reason = CancellationReasons?.find(({ Message }) => Message)?.Message ?? messageOf(cause);
  return new UnstaleError(code, `DynamoDB ${operation} failed: ${name}: ${reason}`, { cause });
}

/** Puts a deadline on every DynamoDB call, and reports its cost. */
export class Dynamo {
  readonly #port: LazyPort<DynamoPort>;
  readonly #clock: Clock;
  readonly #runtime: Runtime;
  readonly #settings: Pick<Settings, "tableTimeoutMs" | "emit">;

  constructor(
    port: LazyPort<DynamoPort>,
    clock: Clock,
    runtime: Runtime,
    settings: Pick<Settings, "tableTimeoutMs" | "emit">,
  ) {
    this.#port = port;
    this.#clock = clock;
    this.#runtime = runtime;
    this.#settings = settings;
  }

  /** For one piece of work, which may go on trying for `limitMs`. */
  retries(limitMs = this.#settings.tableTimeoutMs): Retries {
    return new Retries(this.#clock, this.#runtime, limitMs);
  }

  /** Sends once, and throws the SDK's own error. */
  async attempt<Name extends Operation>(
    operation: Name,
    input: Input<Name>,
    timeoutMs = this.#settings.tableTimeoutMs,
  ): Promise<Output<Name>> {
    const port = await this.#port.get();
    const controller = new AbortController();
    const sending = port.send(operation, { ...input, ReturnConsumedCapacity: "TOTAL" }, controller.signal);
    const output = await this.#clock.within(timeoutMs, sending, controller);
    const consumed: ConsumedCapacity[] = [output.ConsumedCapacity ?? []].flat();
    const units = consumed.reduce((sum, { CapacityUnits = 0 }) => sum + CapacityUnits, 0);
    this.#settings.emit({ type: "table", access: READS.has(operation) ? "read" : "write", units });
    return output;
  }

  /** For calls that are safe to repeat: retries within one deadline. Throws `UNAVAILABLE` or `TABLE_REJECTED`. */
  async call<Name extends Operation>(
    operation: Name,
    input: Input<Name>,
    timeoutMs = this.#settings.tableTimeoutMs,
  ): Promise<Output<Name>> {
    await this.#port.get();
    const retries = this.retries(timeoutMs);
    for (;;) {
      try {
        return await this.attempt(operation, input, retries.leftMs);
      } catch (error) {
        if (failureOf(error).kind !== "transient" || !(await retries.afterFailure()))
          throw tableError(operation, error);
      }
    }
  }
}
