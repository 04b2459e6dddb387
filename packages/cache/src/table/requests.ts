import type { AttributeValue, ConditionCheck, TransactWriteItem } from "@aws-sdk/client-dynamodb";
import type { Attributes, Input } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import { WRITE_IDS, withoutWriteIds } from "./attributes.ts";
import { historyAfter } from "./write-ids.ts";

const MAX_EXPRESSION_BYTES = 4096;
/** With the key and the write ids, so many fit in that even if all are absent, and within DynamoDB's 300 operators. */
const MAX_COMPARED = 130;

export type Plan = {
  /** The attributes, present or absent, that the decision looked at. They must be unchanged. */
  readonly restsOn?: ReadonlySet<string>;
  /** Whether it also went through all the attributes that there were. */
  readonly listed?: boolean;
  /** Whether the item's other attributes are to be compared too, as far as there is room. */
  readonly whole?: boolean;
} & (
  | { readonly kind: "put"; readonly item: Attributes }
  | { readonly kind: "update"; readonly set: Attributes; readonly remove: readonly string[] }
  | { readonly kind: "delete" }
);

type WriteOperation = "PutItem" | "UpdateItem" | "DeleteItem" | "TransactWriteItems";
export type Request<Name extends WriteOperation = WriteOperation> = { operation: Name; input: Input<Name> };

/** Users' names and values reach an expression only through these. */
class Placeholders {
  readonly #names: Record<string, string> = {};
  readonly #values: Attributes = {};
  #count = 0;

  name(attribute: string): string {
    const placeholder = `#${(this.#count++).toString(36)}`;
    this.#names[placeholder] = attribute;
    return placeholder;
  }

  equation(attribute: string, value: AttributeValue): string {
    const placeholder = `:${this.#count.toString(36)}`;
    this.#values[placeholder] = value;
    return `${this.name(attribute)}=${placeholder}`;
  }

  get input(): Pick<Input<"PutItem">, "ExpressionAttributeNames" | "ExpressionAttributeValues"> {
    const hasValues = Object.keys(this.#values).length > 0;
    return { ExpressionAttributeNames: this.#names, ExpressionAttributeValues: hasValues ? this.#values : undefined };
  }
}

/** Holds while the item is as it was read. Other writers leave the write ids alone, hence the other attributes. */
function unchanged(placeholders: Placeholders, key: Attributes, base: Attributes | undefined, plan: Plan): string {
  const [keyName] = Object.keys(key) as [string];
  if (!base) return `attribute_not_exists(${placeholders.name(keyName)})`;
  const looked = [...(plan.restsOn ?? [])].filter((name) => name !== keyName);
  if (looked.length > MAX_COMPARED) {
    throw new UnstaleError(
      "INVALID_OPTION",
      `the write's condition, function or schema looked at ${looked.length} attributes, and DynamoDB can guard ${MAX_COMPARED}; look at fewer, or keep them in one map`,
    );
  }
  return [...new Set([keyName, WRITE_IDS, ...looked, ...(plan.whole ? Object.keys(withoutWriteIds(base)) : [])])]
    .slice(0, MAX_COMPARED + 2)
    .map((name) =>
      Object.hasOwn(base, name)
        ? placeholders.equation(name, base[name] as AttributeValue)
        : `attribute_not_exists(${placeholders.name(name)})`,
    )
    .join(" AND ");
}

/** The call that carries out `plan` if the item is still `base`. It can succeed once at most. */
export function requestFor(
  TableName: string,
  Key: Attributes,
  base: Attributes | undefined,
  plan: Plan,
  writeId: string,
): Request<"PutItem"> | Request<"UpdateItem"> | Request<"DeleteItem"> {
  const placeholders = new Placeholders();
  const ConditionExpression = unchanged(placeholders, Key, base, plan);
  const common = { TableName, ConditionExpression, ReturnValues: "ALL_OLD" } as const;
  const history = { [WRITE_IDS]: historyAfter(base, writeId) };
  if (plan.kind === "delete") return { operation: "DeleteItem", input: { ...common, Key, ...placeholders.input } };
  if (plan.kind === "put") {
    return { operation: "PutItem", input: { ...common, Item: { ...plan.item, ...history }, ...placeholders.input } };
  }
  const set = Object.entries({ ...plan.set, ...history }).map(([name, value]) => placeholders.equation(name, value));
  const remove = plan.remove.map((name) => placeholders.name(name));
  const UpdateExpression = `SET ${set.join(",")}${remove.length > 0 ? ` REMOVE ${remove.join(",")}` : ""}`;
  if (UpdateExpression.length > MAX_EXPRESSION_BYTES) {
    throw new UnstaleError("INVALID_ITEM", "an update of so many attributes does not fit DynamoDB's 4 KB; use put");
  }
  return { operation: "UpdateItem", input: { ...common, Key, UpdateExpression, ...placeholders.input } };
}

/** The same call as a transaction that begins with `checks`. It does not return the item. */
export function asTransaction(
  { operation, input }: ReturnType<typeof requestFor>,
  checks: readonly ConditionCheck[],
  ClientRequestToken: string,
): Request<"TransactWriteItems"> {
  const { ReturnValues: _, ...entry } = input;
  const write: TransactWriteItem = { [operation.replace("Item", "")]: entry };
  const TransactItems = [...checks.map((ConditionCheck) => ({ ConditionCheck })), write];
  return { operation: "TransactWriteItems", input: { TransactItems, ClientRequestToken } };
}

/** The item as `plan` leaves it. `base` is the item before or, if there was none, its key. */
export function applied(base: Attributes, plan: Plan): Attributes | undefined {
  if (plan.kind !== "update") return plan.kind === "put" ? plan.item : undefined;
  return Object.fromEntries(Object.entries({ ...base, ...plan.set }).filter(([name]) => !plan.remove.includes(name)));
}
