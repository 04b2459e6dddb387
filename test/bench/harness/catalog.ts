import { setTimeout as sleep } from "node:timers/promises";
import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { marshall, unmarshall } from "@aws-sdk/util-dynamodb";
import { MemoryTable } from "../../simulation/dynamo.ts";
import { range } from "./measure.ts";

const SCAN_PAGE_ITEMS = 5000;
const FIELD_BYTES = 90;

export interface Product {
  id: string;
  /** 0 until it is first written. */
  version: number;
}

export interface CatalogOptions {
  /** The products are `p0` and up. By default there is no last one. */
  readonly count?: number;
  /** Of a product as JSON. */
  readonly bytes?: number;
}

export const idOf = (number: number): string => `p${number}`;

export const idsOf = (count: number, from = 0): string[] => range(count, from).map(idOf);

export function productOf(id: string, version: number, bytes = 1000) {
  const description = "A sturdy mug. ".repeat(bytes / 14).slice(0, bytes - FIELD_BYTES);
  return { id, version, name: "Mug", price: 19.9, stock: 4, category: "kitchen", description };
}

const healthyWorld = {
  now: 0,
  fail(reason: string) {
    throw new Error(reason);
  },
};

/**
 * A products table and a control table in this process, because the local DynamoDB would be slower than the caches in
 * front of it. A product that nobody has written is made up when it is read, so a million of them take no room.
 */
export class Catalog {
  keysRead = 0;
  /** How often each operation has been called, on either table. */
  readonly calls: Record<string, number> = {};
  latencyMs: number;
  /** Awaited between a read and its reply. */
  beforeReply: (() => unknown) | undefined;
  readonly bytes: number;
  readonly #count: number;
  readonly #tables = {
    products: new MemoryTable(healthyWorld, "products"),
    control: new MemoryTable(healthyWorld, "control"),
  };

  constructor(latencyMs: number, { count = Infinity, bytes = 1000 }: CatalogOptions = {}) {
    this.latencyMs = latencyMs;
    this.bytes = bytes;
    this.#count = count;
  }

  /** Stands in for the SDK's client. */
  readonly client = {
    send: (command) => this.#serve(command.constructor.name.replace("Command", ""), command.input),
  } as DynamoDBClient;

  /** Absence is null, which every peer can cache. */
  async get(id: string): Promise<Product | null> {
    const { Item } = await this.#serve("GetItem", { Key: { id: { S: id } }, ConsistentRead: true });
    return Item ? (unmarshall(Item) as Product) : null;
  }

  async put(product: Product): Promise<void> {
    await this.#serve("PutItem", { Item: marshall(product) });
  }

  async #serve(operation: string, input) {
    this.calls[operation] = (this.calls[operation] ?? 0) + 1;
    if (this.latencyMs > 0) await sleep(this.latencyMs);
    if (operation === "Scan") return this.#scan(input);
    const { products, control } = this.#tables;
    if (input.TableName === "control") return control.serve(operation, input, () => {});
    const ids: string[] = (input.RequestItems?.products.Keys ?? [input.Key ?? input.Item]).map((key) => key?.id.S);
    const untouched = ids.filter((id) => !products.items.has(id) && Number(id?.slice(1)) < this.#count);
    for (const id of untouched) products.items.set(id, marshall(productOf(id, 0, this.bytes)));
    const reply = products.serve(operation, input, () => {});
    if (!operation.includes("Get")) return reply;
    for (const id of untouched) products.items.delete(id);
    this.keysRead += ids.length;
    await this.beforeReply?.();
    return reply;
  }

  /** Reports no consumed capacity, so a filter's rebuild does not pace itself. */
  #scan({ Segment, TotalSegments, ExclusiveStartKey }) {
    const share = Math.ceil(this.#count / TotalSegments);
    const from = ExclusiveStartKey ? Number(ExclusiveStartKey.id.S.slice(1)) + 1 : Segment * share;
    const left = Math.min(this.#count, (Segment + 1) * share) - from;
    const Items = idsOf(Math.min(left, SCAN_PAGE_ITEMS), from).map((id) => ({ id: { S: id } }));
    return { Items, LastEvaluatedKey: left > SCAN_PAGE_ITEMS ? Items.at(-1) : undefined };
  }
}
