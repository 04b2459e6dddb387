import { isDeepStrictEqual } from "node:util";
import { type AwsBody, AwsError } from "../aws.ts";
import { ConditionFailed, type Draft, draftWrite } from "./draft.ts";
import type { Store } from "./dynalite.ts";

const maxItems = 100;
const maxBytes = 4 * 1024 * 1024;
const tokenLifeMs = 600_000;

// A condition check is drafted as a conditional delete that is then thrown away.
const operations = { Put: "PutItem", Update: "UpdateItem", Delete: "DeleteItem", ConditionCheck: "DeleteItem" };

interface Reason {
  Code: string;
  Message?: string;
  Item?: unknown;
}

const invalid = (message: string) => new AwsError("ValidationException", message);

export function cancelled(reasons: Reason[]): AwsError {
  const codes = reasons.map(({ Code }) => Code).join(", ");
  const message = `Transaction cancelled, please refer cancellation reasons for specific reasons [${codes}]`;
  return new AwsError("TransactionCanceledException", message, { CancellationReasons: reasons });
}

/** Each entry of a transaction, as its kind (`Put`, `Get`...) and its request. */
export function transactionEntries({ TransactItems: items }: AwsBody): [kind: string, request: AwsBody][] {
  if (!Array.isArray(items) || items.length === 0 || items.length > maxItems) {
    throw invalid(`TransactItems must have between 1 and ${maxItems} members`);
  }
  return items.map((item) => {
    const [entry, extra] = Object.entries<AwsBody>(item ?? {});
    if (!entry?.[1] || extra) throw invalid("Each member of TransactItems must hold exactly one operation");
    return entry;
  });
}

export async function draftTransaction(store: Store, body: AwsBody): Promise<Draft> {
  const entries = transactionEntries(body);
  if (Buffer.byteLength(JSON.stringify(entries)) > maxBytes) throw invalid("Transaction size exceeds 4 MB");
  const whole: Draft = { reply: {}, changes: [], writes: [] };
  const reasons: Reason[] = [];
  const ids: string[] = [];
  const unitsByTable = new Map<unknown, number>();
  for (const [kind, request] of entries) {
    if (!Object.hasOwn(operations, kind)) throw invalid(`${kind} is not an operation of TransactWriteItems`);
    const required = { ConditionCheck: "ConditionExpression", Update: "UpdateExpression" }[kind];
    if (required && !request[required]) throw invalid(`${kind} needs a ${required}`);
    try {
      const metered = { ...request, ReturnConsumedCapacity: "TOTAL" };
      const { reply, changes, writes } = await draftWrite(store, operations[kind as keyof typeof operations], metered);
      const { CapacityUnits } = reply.ConsumedCapacity as { CapacityUnits: number };
      unitsByTable.set(request.TableName, (unitsByTable.get(request.TableName) ?? 0) + 2 * CapacityUnits);
      ids.push(...changes.map(({ id }) => id));
      reasons.push({ Code: "None" });
      if (kind === "ConditionCheck") continue;
      whole.changes.push(...changes);
      whole.writes.push(...writes);
    } catch (error) {
      if (error instanceof ConditionFailed) {
        ids.push(error.id);
        reasons.push({ Code: "ConditionalCheckFailed", Message: error.message, Item: error.body.Item });
        continue;
      }
      // What is wrong only for the item as it is stored cancels the transaction. A malformed request is refused.
      const message = String((error as Partial<AwsError>).body?.message);
      if (!/does not exist in the item|incorrect data type|invalid for update|size to update/.test(message))
        throw error;
      reasons.push({ Code: "ValidationError", Message: message });
    }
  }
  if (new Set(ids).size < ids.length)
    throw invalid("Transaction request cannot include multiple operations on one item");
  if (reasons.some(({ Code }) => Code !== "None")) throw cancelled(reasons);
  if ((body.ReturnConsumedCapacity ?? "NONE") !== "NONE") {
    whole.reply.ConsumedCapacity = [...unitsByTable].map(([TableName, CapacityUnits]) => ({
      TableName,
      CapacityUnits,
    }));
  }
  return whole;
}

/** The transactions of the last ten minutes, by `ClientRequestToken`. */
export class TransactionTokens {
  readonly #applied = new Map<unknown, { items: unknown; atMs: number }>();

  isRepeat({ ClientRequestToken: token, TransactItems: items }: AwsBody): boolean {
    if (token !== undefined && !/^.{1,36}$/s.test(String(token))) {
      throw invalid("ClientRequestToken must have between 1 and 36 characters");
    }
    for (const [old, { atMs }] of this.#applied) {
      if (Date.now() - atMs < tokenLifeMs) break;
      this.#applied.delete(old);
    }
    const earlier = this.#applied.get(token);
    if (earlier && !isDeepStrictEqual(earlier.items, items)) {
      throw new AwsError("IdempotentParameterMismatchException", "The token was used for a different request");
    }
    return earlier !== undefined;
  }

  remember({ ClientRequestToken: token, TransactItems: items }: AwsBody): void {
    if (token !== undefined) this.#applied.set(token, { items, atMs: Date.now() });
  }
}
