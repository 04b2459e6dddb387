import type { TransactWriteItem } from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import type { CounterContext } from "./context.ts";
import { DELETION_PARTITION, dueAtOf, dueAttributes } from "./due-index.ts";
import { ID, keyOf, number } from "./item-keys.ts";
import { type Share, sum } from "./shares.ts";
import type { Tries } from "./tries.ts";
import type { Level } from "./types.ts";

const TRANSACTIONAL_READS = 2;
const UNCHANGED = "layout = :layout AND changes = :changes";

/** A counter's segments as read. */
export interface Snapshot {
  /** What each segment holds. */
  readonly parts: readonly number[];
  readonly left: number;
  /** Whether all of it held at one instant. If not, each part held at some instant of the read. */
  readonly exact: boolean;
  /** Drawn by the write that last dealt the units out. */
  readonly layout: string;
  /** How often each segment has changed since that write. */
  readonly changes: readonly number[];
  /** Units that those changes have put into segments. */
  readonly added: number;
  readonly pausedUntil: number;
}

export function levelOf({ left, parts }: Snapshot): Level {
  return { left, segments: parts.length };
}

/** Scattered reads prove nothing: units can move to a segment that was already read from one that was not. */
export function isShort({ exact, left }: Snapshot, quantity: number): boolean {
  return exact && left < quantity;
}

/** Reads and writes segments. Each names its layout and says how many there are. */
export class Segments {
  readonly #context: CounterContext;
  readonly #table: string;

  constructor(context: CounterContext, table: string) {
    this.#context = context;
    this.#table = table;
  }

  /** `expected` is a guess at the number of segments, which saves a call when it is right. */
  async read(tries: Tries, name: string, expected = 1): Promise<Snapshot | undefined> {
    for (let count = expected; ; ) {
      const keys = Array.from({ length: count }, (_, index) => keyOf(name, "segment", index));
      const atOnce = await this.#readAtOnce(keys);
      const items = atOnce ?? (await this.#context.readItems(this.#table, keys));
      const [first] = items;
      if (!first || isTombstone(first)) return undefined;
      const actual = Number(first.segments?.N);
      const present = items.slice(0, actual);
      if (actual <= count && present.every((item) => item?.layout?.S === first.layout?.S)) {
        return snapshotOf(present as Attributes[], atOnce !== undefined || actual === 1);
      }
      if (actual <= count) await tries.backOff();
      count = actual;
    }
  }

  /**
   * What is left: exact if the segments can be read at once, and otherwise no more than they held at one instant.
   *
   * Counted twice: A reads segment 0, its unit is reserved and then released into segment 1, and A reads segment 1. So A
   * reads them all again and leaves out what was added in between. The rest was there when the second read began.
   */
  async level(tries: Tries, name: string, expected: number | undefined): Promise<Level | undefined> {
    for (let earlier: Snapshot | undefined; ; ) {
      const snapshot = await this.read(tries, name, earlier?.parts.length ?? expected);
      if (!snapshot || snapshot.exact) return snapshot && levelOf(snapshot);
      if (snapshot.layout === earlier?.layout) {
        return { ...levelOf(snapshot), left: Math.max(0, snapshot.left - (snapshot.added - earlier.added)) };
      }
      earlier = snapshot;
    }
  }

  async create(tries: Tries, name: string, left: number): Promise<void> {
    const result = await tries.insist("PutItem", {
      TableName: this.#table,
      Item: itemOf(name, 0, [left], this.#context.runtime.token()),
      ConditionExpression: `attribute_not_exists(${ID})`,
      ReturnValuesOnConditionCheckFailure: "ALL_OLD",
    });
    if (result.kind === "unmet" && result.found && isTombstone(result.found)) {
      throw new UnstaleError(
        "KEY_REUSED",
        "this counter was deleted; its name is free once a sweep has cleared it away",
      );
    }
  }

  /** Turns the first segment into a tombstone, which ends the counter and asks the next sweep to clear it away. */
  async delete(tries: Tries, name: string): Promise<void> {
    const TableName = this.#table;
    const result = await tries.insist("PutItem", {
      TableName,
      Item: { ...keyOf(name, "segment", 0), ...dueAttributes(this.#context.runtime.wallMs(), DELETION_PARTITION) },
      ConditionExpression: "attribute_exists(units)",
      ReturnValues: "ALL_OLD",
    });
    // The others go now, so that a reservation that is on its way cannot leave a record behind the sweep.
    const count = result.kind === "done" ? Number(result.output.Attributes?.segments?.N) : 1;
    const others = Array.from({ length: count - 1 }, (_, index) => keyOf(name, "segment", index + 1));
    await Promise.all(others.map((Key) => tries.insist("DeleteItem", { TableName, Key })));
  }

  /** Holds only if the segment exists, is not paused, would not fall below zero and is as in `seen`, if that is given. */
  change(name: string, { index, units }: Share, seen?: Snapshot): TransactWriteItem {
    return {
      Update: {
        TableName: this.#table,
        Key: keyOf(name, "segment", index),
        UpdateExpression: "ADD units :units, added :added, changes :one",
        ConditionExpression: `units >= :needed AND pausedUntil <= :now${seen ? ` AND ${UNCHANGED}` : ""}`,
        ExpressionAttributeValues: {
          ":units": number(units),
          ":added": number(Math.max(0, units)),
          ":one": number(1),
          ":needed": number(Math.max(0, -units)),
          ":now": number(this.#context.runtime.wallMs()),
          ...(seen && unchangedValues(seen, index)),
        },
      },
    };
  }

  /**
   * Holds other writers off for a moment, and returns the segments, or undefined if the layout has changed. Without
   * this, a transaction on every segment would never get through a sale. A pause whose maker died runs out.
   */
  pause(tries: Tries, name: string, snapshot: Snapshot): Promise<Snapshot | undefined> {
    return this.#pauseUntil(tries, name, snapshot, this.#context.runtime.wallMs() + this.#context.tableTimeoutMs);
  }

  async resume(tries: Tries, name: string, snapshot: Snapshot): Promise<void> {
    await this.#pauseUntil(tries, name, snapshot, 0);
  }

  /** Replaces the segments `old`, provided that none has changed, with ones that hold `parts`. */
  replace(name: string, old: Snapshot, parts: readonly number[], layout: string): TransactWriteItem[] {
    return Array.from({ length: Math.max(old.parts.length, parts.length) }, (_, index) => {
      const write = {
        TableName: this.#table,
        ...(index < old.parts.length && {
          ConditionExpression: UNCHANGED,
          ExpressionAttributeValues: unchangedValues(old, index),
        }),
      };
      return index < parts.length
        ? { Put: { ...write, Item: itemOf(name, index, parts, layout) } }
        : { Delete: { ...write, Key: keyOf(name, "segment", index) } };
    });
  }

  async #pauseUntil(tries: Tries, name: string, snapshot: Snapshot, until: number): Promise<Snapshot | undefined> {
    const results = await Promise.all(
      snapshot.parts.map((_, index) =>
        tries.insist("UpdateItem", {
          TableName: this.#table,
          Key: keyOf(name, "segment", index),
          UpdateExpression: "SET pausedUntil = :until",
          ConditionExpression: "layout = :layout",
          ExpressionAttributeValues: { ":until": number(until), ":layout": { S: snapshot.layout } },
          ReturnValues: "ALL_NEW",
        }),
      ),
    );
    const items = results.flatMap((result) => (result.kind === "done" ? [result.output.Attributes as Attributes] : []));
    return items.length === results.length ? snapshotOf(items, false) : undefined;
  }

  /** Undefined if writes keep getting in the way, or if there is one key, which needs no transaction. */
  async #readAtOnce(keys: readonly Attributes[]): Promise<(Attributes | undefined)[] | undefined> {
    const TransactItems = keys.map((Key) => ({ Get: { TableName: this.#table, Key } }));
    for (let reads = 0; keys.length > 1 && reads < TRANSACTIONAL_READS; reads++) {
      // If the table itself is at fault, the plain reads that follow will say so.
      const output = await this.#context.dynamo.attempt("TransactGetItems", { TransactItems }).catch(() => undefined);
      if (output) return keys.map((_, index) => output.Responses?.[index]?.Item);
    }
    return undefined;
  }
}

function isTombstone(item: Attributes): boolean {
  return dueAtOf(item) !== undefined;
}

function snapshotOf(items: readonly Attributes[], exact: boolean): Snapshot {
  const all = (attribute: string): number[] => items.map((item) => Number(item[attribute]?.N ?? 0));
  return {
    parts: all("units"),
    left: sum(all("units")),
    exact,
    layout: String(items[0]?.layout?.S),
    changes: all("changes"),
    added: sum(all("added")),
    pausedUntil: Math.max(...all("pausedUntil")),
  };
}

function unchangedValues({ layout, changes }: Snapshot, index: number): Attributes {
  return { ":layout": { S: layout }, ":changes": number(changes[index] as number) };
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
