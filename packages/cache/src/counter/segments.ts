import type { TransactWriteItem } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../aws/ports.ts";
import type { Core } from "../core.ts";
import { Keys } from "../table/keys.ts";
import { Store } from "../table/store.ts";
import type { Level } from "./counter.ts";
import type { Effort } from "./effort.ts";
import { ID, keyOf, number } from "./ids.ts";

const SNAPSHOT_TRIES = 2;

/** A counter's segments as read. */
export interface State {
  /** What each segment holds. */
  readonly parts: readonly number[];
  readonly left: number;
  /** Whether all of it held at one instant. If not, each part held at some instant of the read. */
  readonly exact: boolean;
  /** Drawn by the write that last dealt the units out. */
  readonly layout: string;
  /** Changes since that write. */
  readonly changes: number;
  /** Units that those changes have put into segments. */
  readonly added: number;
  readonly pausedUntil: number;
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, one) => total + one, 0);
}

/** Reads segments, and words the writes to them. Each names its layout and says how many there are. */
export class Segments {
  readonly #core: Core;
  readonly #table: string;
  readonly #store: Store;

  constructor(core: Core, table: string) {
    this.#core = core;
    this.#table = table;
    this.#store = new Store(core.dynamo, table, new Keys([ID]));
  }

  /** `expected` is a guess at the number of segments, which saves a call when it is right. */
  async read(effort: Effort, name: string, expected = 1): Promise<State | undefined> {
    for (let count = expected; ; ) {
      const keys = Array.from({ length: count }, (_, index) => keyOf(name, "segment", index));
      const snapshot = await this.#snapshot(effort, keys);
      const items = snapshot ?? (await this.readEach(keys));
      const [first] = items;
      if (!first) return undefined;
      const layout = first.layout?.S as string;
      const actual = Number(first.segments?.N);
      const present = items.slice(0, actual);
      if (actual <= count && present.every((item) => item?.layout?.S === layout)) {
        const all = (attribute: string) => present.map((item) => Number(item?.[attribute]?.N ?? 0));
        return {
          parts: all("units"),
          left: sum(all("units")),
          exact: snapshot !== undefined || actual === 1,
          layout,
          changes: sum(all("changes")),
          added: sum(all("added")),
          pausedUntil: Math.max(...all("pausedUntil")),
        };
      }
      if (actual <= count) await effort.backOff();
      count = actual;
    }
  }

  /**
   * What is left: exact if there is a snapshot to be had, and otherwise no more than the counter held at one instant.
   *
   * Counted twice: A reads segment 0, its unit is reserved and then released into segment 1, and A reads segment 1. So A
   * reads them all again and leaves out what was added in between. The rest was there when the second read began.
   */
  async level(effort: Effort, name: string, expected: number | undefined): Promise<Level | undefined> {
    for (let earlier: State | undefined; ; ) {
      const state = await this.read(effort, name, earlier?.parts.length ?? expected);
      if (!state) return undefined;
      const { left, added, parts } = state;
      if (state.exact) return { left, segments: parts.length };
      if (state.layout === earlier?.layout) {
        return { left: Math.max(0, left - (added - earlier.added)), segments: parts.length };
      }
      earlier = state;
    }
  }

  /** Consistent reads of any of the table's items. Unlike a snapshot, they never clash with a write. */
  readEach(keys: readonly Attributes[]): Promise<(Attributes | undefined)[]> {
    return this.#store.readMany(keys.map((key) => this.#store.keys.idOfItem(key)));
  }

  async create(effort: Effort, name: string, left: number): Promise<void> {
    await effort.insist("PutItem", {
      TableName: this.#table,
      Item: itemOf(name, 0, [left], this.#core.runtime.token()),
      ConditionExpression: `attribute_not_exists(${ID})`,
    });
  }

  /** Holds only if the segment exists, is not paused and would not fall below zero. */
  add(name: string, index: number, units: number): TransactWriteItem {
    return {
      Update: {
        TableName: this.#table,
        Key: keyOf(name, "segment", index),
        UpdateExpression: "ADD units :units, added :added, changes :one",
        ConditionExpression: "units >= :needed AND pausedUntil <= :now",
        ExpressionAttributeValues: {
          ":units": number(units),
          ":added": number(Math.max(0, units)),
          ":one": number(1),
          ":needed": number(Math.max(0, -units)),
          ":now": number(this.#core.runtime.wallMs()),
        },
      },
    };
  }

  /**
   * Holds other writers off for a moment, and returns the segments, or undefined if the layout has changed. Without
   * this, a transaction on every segment would never get through a sale. A pause whose maker died runs out.
   */
  async pause(effort: Effort, name: string, { parts, layout }: State): Promise<Attributes[] | undefined> {
    const until = this.#core.runtime.wallMs() + this.#core.settings.tableTimeoutMs;
    const results = await Promise.all(
      parts.map((_, index) =>
        effort.insist("UpdateItem", {
          TableName: this.#table,
          Key: keyOf(name, "segment", index),
          UpdateExpression: "SET pausedUntil = :until",
          ConditionExpression: "layout = :layout",
          ExpressionAttributeValues: { ":until": number(until), ":layout": { S: layout } },
          ReturnValues: "ALL_NEW",
        }),
      ),
    );
    const items = results.flatMap((result) => (result.kind === "done" ? [result.output.Attributes as Attributes] : []));
    return items.length === parts.length ? items : undefined;
  }

  /** Replaces the segments `old`, provided that none has changed, with ones that hold `parts`. */
  replace(name: string, old: readonly Attributes[], parts: readonly number[], layout: string): TransactWriteItem[] {
    return Array.from({ length: Math.max(old.length, parts.length) }, (_, index) => {
      const seen = old[index];
      const write = {
        TableName: this.#table,
        ...(seen && {
          ConditionExpression: "layout = :layout AND changes = :changes",
          ExpressionAttributeValues: { ":layout": seen.layout, ":changes": seen.changes } as Attributes,
        }),
      };
      return index < parts.length
        ? { Put: { ...write, Item: itemOf(name, index, parts, layout) } }
        : { Delete: { ...write, Key: keyOf(name, "segment", index) } };
    });
  }

  /** Undefined if writes keep getting in the way, or if there is one key, which needs no transaction. */
  async #snapshot(effort: Effort, keys: readonly Attributes[]): Promise<(Attributes | undefined)[] | undefined> {
    const TransactItems = keys.map((Key) => ({ Get: { TableName: this.#table, Key } }));
    for (let tries = 0; keys.length > 1 && tries < SNAPSHOT_TRIES; tries++) {
      const result = await effort.send("TransactGetItems", { TransactItems });
      if (result.kind === "done") return keys.map((_, index) => result.output.Responses?.[index]?.Item);
    }
    return undefined;
  }
}

function itemOf(name: string, index: number, parts: readonly number[], layout: string): Attributes {
  return {
    ...keyOf(name, "segment", index),
    units: number(parts[index] as number),
    segments: number(parts.length),
    layout: { S: layout },
    changes: number(0),
    pausedUntil: number(0),
  };
}
