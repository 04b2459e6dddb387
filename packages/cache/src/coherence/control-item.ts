import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import type { Clock } from "../clock.ts";
import { type Dynamo, failureOf } from "../dynamo/dynamo.ts";
import type { Attributes, Input } from "../dynamo/ports.ts";
import { messageOf, UnstaleError } from "../errors.ts";
import type { Runtime } from "../runtime.ts";
import { supportTable } from "../wiring.ts";
import type { TermList } from "./terms.ts";

// One item in the control table holds what must be known without Redis. Attributes that end in a number are that shard's.

const TERM_PREFIX = "term:";
/** Those who need the item within this time of each other share one read. */
const SHARED_READ_MS = 50;

/** One shard's part of the item. */
export interface ShardRecord {
  /** The outbox: digests that could not be voided in Redis. A whole source stands for its keys once they are many. */
  readonly keys: readonly string[];
  readonly sources: readonly string[];
  /** Rises with each raise of the outbox, and with each lapse that ends. */
  readonly version: number;
  /** The version at which the outbox was last emptied. */
  readonly tidied: number;
  /** Left by a container that could not reach Redis, and removed by the next that renews trust. */
  readonly token: string | undefined;
  /** The token has stood for a whole `trust`, so Redis cannot be answering. */
  readonly lapsed: boolean;
  readonly lapses: number;
  /** Which Redis this shard is. Trust is renewed only for this epoch. */
  readonly epoch: string | undefined;
  readonly firstEpoch: string | undefined;
  readonly address: string | undefined;
}

export interface ControlState {
  readonly sentAt: number;
  readonly receivedAt: number;
  /** Rises with every change of the item. */
  readonly revision: number;
  /** Random. A new one voids all that every shard holds. */
  readonly generation: string | undefined;
  readonly shardCount: number | undefined;
  /** An operator has turned the cache off. */
  readonly bypass: boolean;
  /** Containers with another list of shards may still be answering. */
  readonly takingOver: boolean;
  readonly terms: TermList;
  shard(number: number): ShardRecord;
}

type Value = string | number | boolean | readonly string[];

/** One atomic change of the item. */
export interface Edit {
  readonly set?: Readonly<Record<string, Value>>;
  readonly setIfMissing?: Readonly<Record<string, Value>>;
  readonly add?: Readonly<Record<string, number | readonly string[]>>;
  readonly delete?: Readonly<Record<string, readonly string[]>>;
  readonly remove?: readonly string[];
  /** Attributes that must have these values. Undefined stands for none. */
  readonly expect?: Readonly<Record<string, Value | undefined>>;
}

export function termAttributes(terms: TermList): Record<string, number> {
  return Object.fromEntries(Object.entries(terms).map(([name, endsAt]) => [TERM_PREFIX + name, endsAt]));
}

function attributeOf(value: Value): AttributeValue {
  if (typeof value === "string") return { S: value };
  if (typeof value === "number") return { N: String(value) };
  return typeof value === "boolean" ? { BOOL: value } : { SS: [...value] };
}

function expressionsOf(edit: Edit): Omit<Input<"UpdateItem">, "TableName" | "Key"> {
  const names: Record<string, string> = {};
  const values: Attributes = {};
  let count = 0;
  function name(attribute: string): string {
    names[`#${++count}`] = attribute;
    return `#${count}`;
  }
  function value(given: Value): string {
    values[`:${++count}`] = attributeOf(given);
    return `:${count}`;
  }
  function each<T>(attributes: Readonly<Record<string, T>> = {}, spell: (path: string, given: T) => string): string[] {
    const withSomething = Object.entries(attributes).filter(([, given]) => !Array.isArray(given) || given.length > 0);
    return withSomething.map(([attribute, given]) => spell(name(attribute), given));
  }
  const clauses = {
    SET: [
      ...each(edit.set, (path, given) => `${path}=${value(given)}`),
      ...each(edit.setIfMissing, (path, given) => `${path}=if_not_exists(${path},${value(given)})`),
    ],
    ADD: each({ ...edit.add, revision: 1 }, (path, given) => `${path} ${value(given)}`),
    DELETE: each(edit.delete, (path, given) => `${path} ${value(given)}`),
    REMOVE: (edit.remove ?? []).map(name),
  };
  const conditions = each(edit.expect, (path, given) =>
    given === undefined ? `attribute_not_exists(${path})` : `${path}=${value(given)}`,
  );
  return {
    UpdateExpression: Object.entries(clauses)
      .flatMap(([verb, actions]) => (actions.length > 0 ? `${verb} ${actions.join(",")}` : []))
      .join(" "),
    ConditionExpression: conditions.join(" AND ") || undefined,
    ExpressionAttributeNames: names,
    ExpressionAttributeValues: values,
  };
}

function stateOf(item: Attributes, sentAt: number, receivedAt: number): ControlState {
  const number = (name: string): number => Number(item[name]?.N ?? 0);
  const terms = Object.keys(item).filter((name) => name.startsWith(TERM_PREFIX));
  const records: ShardRecord[] = [];
  return {
    sentAt,
    receivedAt,
    revision: number("revision"),
    generation: item.generation?.S,
    shardCount: number("shards") || undefined,
    bypass: item.bypass?.BOOL === true,
    takingOver: item.takingOver?.BOOL === true,
    terms: Object.fromEntries(terms.map((name) => [name.slice(TERM_PREFIX.length), number(name)])),
    shard: (n) =>
      (records[n] ??= {
        keys: item[`keys${n}`]?.SS ?? [],
        sources: item[`sources${n}`]?.SS ?? [],
        version: number(`raises${n}`) + number(`lapses${n}`),
        tidied: number(`tidied${n}`),
        token: item[`token${n}`]?.S,
        lapsed: item[`lapsed${n}`]?.BOOL === true,
        lapses: number(`lapses${n}`),
        epoch: item[`epoch${n}`]?.S,
        firstEpoch: item[`firstEpoch${n}`]?.S,
        address: item[`address${n}`]?.S,
      }),
  };
}

interface Parts {
  readonly table: string;
  readonly namespace: string;
  readonly shardCount: number;
  readonly dynamo: Pick<Dynamo, "call">;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "token">;
}

/** Reads and changes the control item, always consistently, and remembers what it last saw. */
export class ControlItem {
  readonly table: string;
  readonly shardCount: number;
  latest: ControlState | undefined;
  readonly #parts: Parts;
  readonly #item: { TableName: string; Key: Attributes };
  #shared: { readonly sentAt: number; readonly reading: Promise<ControlState> } | undefined;

  constructor(parts: Parts) {
    this.table = parts.table;
    this.shardCount = parts.shardCount;
    this.#parts = parts;
    this.#item = { TableName: parts.table, Key: { [supportTable.partitionKey]: { S: `${parts.namespace}:outbox` } } };
  }

  /** Throws `INVALID_OPTION` if the table is of no use as it is set up, and `UNAVAILABLE` if it fails for now. */
  async read(): Promise<ControlState> {
    const sentAt = this.#parts.clock.now();
    const reading = this.#parts.dynamo.call("GetItem", { ...this.#item, ConsistentRead: true });
    return this.#note((await reading.catch((error) => this.#explain(error))).Item, sentAt);
  }

  /** Like `read`, but it may have been sent a moment ago, or up to `underWayMs` ago if it is still under way. */
  async recent(underWayMs: number): Promise<ControlState> {
    const now = this.#parts.clock.now();
    if (this.latest && now - this.latest.sentAt < SHARED_READ_MS) return this.latest;
    if (!this.#shared || now - this.#shared.sentAt >= underWayMs) this.#shared = { sentAt: now, reading: this.read() };
    const shared = this.#shared;
    try {
      return await shared.reading;
    } finally {
      if (this.#shared === shared) this.#shared = undefined;
    }
  }

  /** Every edit is safe to repeat. Gives the item as it was left, or undefined if it was not as expected. */
  async edit(edit: Edit): Promise<ControlState | undefined> {
    const sentAt = this.#parts.clock.now();
    const input = { ...this.#item, ...expressionsOf(edit), ReturnValues: "ALL_NEW" } as const;
    try {
      return this.#note((await this.#parts.dynamo.call("UpdateItem", input)).Attributes, sentAt);
    } catch (error) {
      if (failureOf((error as Error).cause ?? error).kind === "conflict") return undefined;
      throw error;
    }
  }

  /** The attributes by which this container's list of shards takes over from another. Nobody answers until that is over. */
  takeover(): Record<string, Value> {
    return { generation: this.#parts.runtime.token(), shards: this.shardCount, takingOver: true };
  }

  /**
   * While this is on, nobody renews trust, so reads go to the origin. Turning it off voids everything in the same write,
   * so that whatever made an operator doubt the cache cannot come back with it.
   */
  async setBypass(on: boolean): Promise<void> {
    await this.edit(
      on ? { set: { bypass: true } } : { set: { generation: this.#parts.runtime.token() }, remove: ["bypass"] },
    );
  }

  #note(item: Attributes | undefined, sentAt: number): ControlState {
    const state = stateOf(item ?? {}, sentAt, this.#parts.clock.now());
    const { latest } = this;
    if (!latest || state.revision >= latest.revision || sentAt > latest.receivedAt) this.latest = state;
    return state;
  }

  #explain(error: unknown): never {
    if ((error as UnstaleError).code !== "TABLE_REJECTED") throw error;
    throw new UnstaleError(
      "INVALID_OPTION",
      `the control table "${this.table}" cannot be read; correct UNSTALE_CONTROL_TABLE (or \`controlTable\`), or allow dynamodb:GetItem and dynamodb:UpdateItem on it: ${messageOf(error)}`,
      { cause: (error as Error).cause },
    );
  }
}
