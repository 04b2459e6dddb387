import type { Put } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { supportTable } from "../wiring.ts";
import type { CounterContext } from "./context.ts";
import { dueAtOf, dueAttributes, expiryPartitionOf } from "./due-index.ts";
import { ID, keyOf, number } from "./item-keys.ts";
import type { ReservationStatus } from "./types.ts";

const DAY_SECONDS = 86_400;

/** What became of a reservation's key. "refused" bars a key that has reserved nothing. */
export interface KeyRecord {
  readonly key: string;
  readonly quantity: number;
  readonly state: ReservationStatus["state"] | "refused";
  /** When it expires or did, in epoch milliseconds. */
  readonly dueAt?: number | undefined;
}

/** Each state as it is stored, and how long its record is kept. A sale may be cancelled long after it was confirmed. */
const STORED = {
  held: { standing: "reserved", keptDays: undefined },
  confirmed: { standing: "reserved", keptDays: 90 },
  released: { standing: "released", keptDays: 1 },
  expired: { standing: "expired", keptDays: 1 },
  refused: { standing: "refused", keptDays: 1 },
} as const;

const ADDITION_KEPT_DAYS = 1;

export function recordIn(key: string, item: Attributes): KeyRecord {
  const stored = item.standing?.S as (typeof STORED)[KeyRecord["state"]]["standing"];
  const unfinished = item.confirmed ? "confirmed" : "held";
  const state = stored === "reserved" ? unfinished : stored;
  return { key, quantity: Number(item.quantity?.N), state, dueAt: dueAtOf(item) };
}

/** Reads the one item that each key has, and words the writes to it. Whoever writes it first decides. */
export class Records {
  readonly #context: CounterContext;
  readonly #table: string;

  constructor(context: CounterContext, table: string) {
    this.#context = context;
    this.#table = table;
  }

  async read(name: string, key: string): Promise<KeyRecord | undefined> {
    const [item] = await this.#context.readItems(this.#table, [keyOf(name, "key", key)]);
    return item && recordIn(key, item);
  }

  /** Holds only if the key has no record. */
  create(name: string, record: KeyRecord): Put {
    return this.#putFirst(this.#itemOf(name, record));
  }

  /** Holds only if the record, which is held or confirmed, is still as it was read. */
  change(name: string, record: KeyRecord, state: "confirmed" | "released" | "expired"): Put {
    const confirmed = record.state === "confirmed" ? "attribute_exists" : "attribute_not_exists";
    const dueAt = record.dueAt === undefined ? "attribute_not_exists(dueAt)" : "dueAt = :dueAt";
    return {
      TableName: this.#table,
      Item: this.#itemOf(name, { ...record, state, dueAt: state === "expired" ? record.dueAt : undefined }),
      ConditionExpression: `standing = :reserved AND quantity = :quantity AND ${confirmed}(confirmed) AND ${dueAt}`,
      ExpressionAttributeValues: {
        ":reserved": { S: STORED.held.standing },
        ":quantity": number(record.quantity),
        ...(record.dueAt !== undefined && { ":dueAt": number(record.dueAt) }),
      },
    };
  }

  /** The units that this key has added, if it has. */
  async readAddition(name: string, key: string): Promise<number | undefined> {
    const [item] = await this.#context.readItems(this.#table, [keyOf(name, "addition", key)]);
    return item && Number(item.quantity?.N);
  }

  /** Holds only if the key has added nothing yet. */
  createAddition(name: string, key: string, units: number): Put {
    const item = { ...keyOf(name, "addition", key), quantity: number(units) };
    return this.#putFirst({ ...item, ...this.#keptFor(ADDITION_KEPT_DAYS) });
  }

  #putFirst(Item: Attributes): Put {
    return { TableName: this.#table, Item, ConditionExpression: `attribute_not_exists(${ID})` };
  }

  #itemOf(name: string, { key, quantity, state, dueAt }: KeyRecord): Attributes {
    const { standing, keptDays } = STORED[state];
    return {
      ...keyOf(name, "key", key),
      standing: { S: standing },
      quantity: number(quantity),
      ...(state === "confirmed" && { confirmed: { BOOL: true } }),
      ...(dueAt !== undefined && dueAttributes(dueAt, state === "held" ? expiryPartitionOf(key) : undefined)),
      ...(keptDays && this.#keptFor(keptDays)),
    };
  }

  #keptFor(days: number): Attributes {
    const nowSeconds = Math.ceil(this.#context.runtime.wallMs() / 1000);
    return { [supportTable.ttlAttribute]: number(nowSeconds + days * DAY_SECONDS) };
  }
}
