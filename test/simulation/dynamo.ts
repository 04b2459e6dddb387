import { isDeepStrictEqual } from "node:util";
import type { Attributes } from "../../packages/cache/src/dynamo/ports.ts";
import type { World } from "./world.ts";

const SCAN_PAGE_ITEMS = 2;

function refusal(name: string): Error {
  return Object.assign(new Error(name), { name, $metadata: { httpStatusCode: 400 } });
}

export type OnChange = (id: string, before: Attributes | undefined, after: Attributes | undefined) => void;

/** A table keyed by the string `id`. It knows the expressions that the library sends, and ends the run on others. */
export class MemoryTable {
  readonly items = new Map<string, Attributes>();
  /** Until then it refuses some calls, and leaves parts of batches unprocessed. */
  throttledUntil = 0;
  throttledShare = 0;
  /** What the global index `byCategory` holds just now. */
  indexed: () => Attributes[] = () => [];
  readonly #world: World;
  readonly #name: string;
  readonly #appliedTokens = new Set<string>();

  constructor(world: World, name: string) {
    this.#world = world;
    this.#name = name;
  }

  write(id: string, item: Attributes | undefined, onChange: OnChange): void {
    const before = this.items.get(id);
    if (item) this.items.set(id, item);
    else this.items.delete(id);
    if (before || item) onChange(id, before, item);
  }

  serve(operation: string, input, onChange: OnChange): object {
    if (this.#throttles("call refused")) throw refusal("ProvisionedThroughputExceededException");
    return this.#run(operation, input, onChange);
  }

  #run(operation: string, input, onChange: OnChange): object {
    const batch = input.RequestItems?.[this.#name];
    // Only an attached client's own request, which the cache has passed on, may be one.
    if (/Get|Scan/.test(operation) && !(batch ?? input).ConsistentRead && input.ReturnConsumedCapacity) {
      this.#unsupported("an inconsistent read");
    }
    switch (operation) {
      case "GetItem":
        return { Item: this.items.get(input.Key.id.S) };
      case "BatchGetItem": {
        const Keys = batch.Keys.filter(() => this.#throttles("key unprocessed"));
        const found = batch.Keys.flatMap((key) => (Keys.includes(key) ? [] : (this.items.get(key.id.S) ?? [])));
        return { Responses: { [this.#name]: found.reverse() }, UnprocessedKeys: { [this.#name]: { Keys } } };
      }
      case "BatchWriteItem": {
        const left = batch.filter(() => this.#throttles("item unprocessed"));
        for (const request of batch) {
          if (!left.includes(request)) this.write(request.PutRequest.Item.id.S, request.PutRequest.Item, onChange);
        }
        return { UnprocessedItems: { [this.#name]: left } };
      }
      case "Scan":
        return input.TotalSegments ? this.#scan(input) : { Items: [...this.items.values()] };
      case "Query": {
        const Items = this.indexed().filter(({ category }) => category?.S === input.ExpressionAttributeValues[":c"].S);
        return { Items, Count: Items.length, ScannedCount: Items.length };
      }
      case "DescribeTable": {
        const keyedBy = (AttributeName: string) => ({ KeySchema: [{ AttributeName, KeyType: "HASH" }] });
        return {
          Table: { ...keyedBy("id"), GlobalSecondaryIndexes: [{ IndexName: "byCategory", ...keyedBy("category") }] },
        };
      }
      case "PutItem":
      case "UpdateItem":
      case "DeleteItem": {
        const id = (input.Key ?? input.Item).id.S;
        const before = this.items.get(id);
        if (!this.#holds(input, before)) throw refusal("ConditionalCheckFailedException");
        const after = operation === "UpdateItem" ? this.#updated(input, before) : input.Item;
        this.write(id, after, onChange);
        return { Attributes: { ALL_NEW: after, ALL_OLD: before }[input.ReturnValues] };
      }
      case "TransactWriteItems":
        return this.#transact(input, onChange);
      default:
        return this.#unsupported(operation);
    }
  }

  #transact({ TransactItems, ClientRequestToken }, onChange: OnChange): object {
    if (TransactItems.length > 1) this.#unsupported("a transaction of several items");
    if (ClientRequestToken && this.#appliedTokens.has(ClientRequestToken)) return {};
    const [[kind, input]] = Object.entries(TransactItems[0]);
    if (!this.#holds(input, this.items.get((input.Key ?? input.Item).id.S))) {
      const CancellationReasons = [{ Code: "ConditionalCheckFailed" }];
      throw Object.assign(refusal("TransactionCanceledException"), { CancellationReasons });
    }
    this.#run(`${kind}Item`, input, onChange);
    this.#appliedTokens.add(ClientRequestToken);
    return {};
  }

  #scan({ Segment, TotalSegments, ExclusiveStartKey }): object {
    const inSegment = (id: string) => id.charCodeAt(id.length - 1) % TotalSegments === Segment;
    const ids = [...this.items.keys()].filter((id) => inSegment(id) && id > (ExclusiveStartKey?.id.S ?? "")).sort();
    const Items = ids.slice(0, SCAN_PAGE_ITEMS).map((id) => ({ id: { S: id } }));
    const LastEvaluatedKey = ids.length >= SCAN_PAGE_ITEMS ? Items.at(-1) : undefined;
    return { Items, LastEvaluatedKey, ConsumedCapacity: { CapacityUnits: 30 } };
  }

  #holds(input, item: Attributes | undefined): boolean {
    const { ConditionExpression, ExpressionAttributeNames: names, ExpressionAttributeValues: values } = input;
    return (ConditionExpression?.split(" AND ") ?? []).every((term: string) => {
      const [, missing, name, value] = /^attribute_not_exists\((#\w+)\)$|^(#\w+) ?= ?(:\w+)$/.exec(term) ?? [];
      if (missing) return item?.[names[missing]] === undefined;
      return name ? isDeepStrictEqual(item?.[names[name]], values[value]) : this.#unsupported(term);
    });
  }

  #updated(input, before: Attributes | undefined): Attributes {
    const { UpdateExpression, ExpressionAttributeNames: names, ExpressionAttributeValues: values } = input;
    const item = { ...before, ...input.Key };
    for (const clause of UpdateExpression.split(/ (?=SET |REMOVE |ADD |DELETE )/)) {
      const [, verb, actions = ""] = /^(SET|REMOVE|ADD|DELETE) (.*)/.exec(clause) ?? this.#unsupported(clause);
      for (const action of actions.split(/,(?![^(]*\))/)) {
        const [path] = action.trim().split(/[ =]+/);
        const name = names?.[path] ?? path;
        const value = values?.[/:\w+/.exec(action)?.[0]];
        const members = new Set(item[name]?.SS);
        if (verb === "REMOVE") delete item[name];
        else if (!value) this.#unsupported(action);
        else if (verb === "SET") item[name] = (action.includes("if_not_exists") && item[name]) || value;
        else if (value.N) item[name] = { N: String(Number(item[name]?.N ?? 0) + Number(value.N)) };
        else item[name] = { SS: [...members[verb === "ADD" ? "union" : "difference"](new Set(value.SS))] };
        if (item[name]?.SS?.length === 0) delete item[name];
      }
    }
    return item;
  }

  #throttles(what: string): boolean {
    const throttles = this.#world.now < this.throttledUntil && this.#world.chance.happens(this.throttledShare);
    if (throttles) this.#world.count(`${this.#name} table: ${what}`);
    return throttles;
  }

  #unsupported(what: string): never {
    this.#world.fail(`the simulated table does not support ${what}`);
    throw new Error(what);
  }
}
