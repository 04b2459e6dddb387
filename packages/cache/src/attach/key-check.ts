import { isDeepStrictEqual } from "node:util";
import type { DescribeTableOutput, KeySchemaElement, TableDescription } from "@aws-sdk/client-dynamodb";
import { LRUCache } from "lru-cache";
import type { Clock } from "../clock.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import type { Settings } from "../settings.ts";
import type { Index } from "../table/indexes.ts";
import { hasKeyValues } from "../table/key-values.ts";
import { type Attempt, routeOf } from "./attempt.ts";

// A put does not say which of its attributes are the key, so a wrong `key` would invalidate the wrong entry. DynamoDB is
// therefore asked, beside the first write that goes by each route.

const MAX_ROUTES = 1000;

/** `unordered`: the names are right, and either may be the partition key. */
export type Verdict = "right" | "unordered" | "wrong" | "unknown";

export interface KeyCheckParts {
  readonly clock: Clock;
  readonly settings: Pick<Settings, "tableTimeoutMs" | "emit">;
}

function namesIn(schema: readonly KeySchemaElement[] = []): string[] {
  return ["HASH", "RANGE"].flatMap((type) => schema.find(({ KeyType }) => KeyType === type)?.AttributeName ?? []);
}

/** Compares one table's `key` options with the table, and tells once of a problem. */
export class KeyCheck {
  readonly #parts: KeyCheckParts;
  readonly #names: readonly string[];
  readonly #indexes: readonly Index[];
  readonly #verdicts = new LRUCache<string, Promise<Verdict>>({ max: MAX_ROUTES });
  readonly #told = new Set<Verdict | Index>();

  constructor(parts: KeyCheckParts, names: readonly string[], indexes: readonly Index[]) {
    this.#parts = parts;
    this.#names = names;
    this.#indexes = indexes;
  }

  /** Never throws. `item` is one that the attempt names. */
  verdict(attempt: Attempt, address: string, item: Attributes): Promise<Verdict> {
    const { clock, settings } = this.#parts;
    const route = JSON.stringify([routeOf(attempt.request), address]);
    const verdict =
      this.#verdicts.get(route) ??
      clock.within(settings.tableTimeoutMs, this.#ask(attempt, address, item)).catch(() => {
        this.#verdicts.delete(route);
        return "unknown" as const;
      });
    this.#verdicts.set(route, verdict);
    return verdict;
  }

  async #ask(attempt: Attempt, TableName: string, item: Attributes): Promise<Verdict> {
    let described: DescribeTableOutput;
    try {
      described = await attempt.call("DescribeTable", { TableName });
    } catch (error) {
      if (!hasKeyValues(item, this.#names)) throw error;
      // Many roles may read a table and not describe it. DynamoDB takes a get only by the whole key.
      await attempt.call("GetItem", {
        TableName,
        Key: Object.fromEntries(this.#names.map((name) => [name, item[name]])),
      });
      return "unordered";
    }
    this.#checkIndexes(TableName, described.Table);
    const names = namesIn(described.Table?.KeySchema);
    if (isDeepStrictEqual(names, this.#names)) return "right";
    this.tellWrong(TableName, `is ${JSON.stringify(names)}`);
    return "wrong";
  }

  /** A mistake here leaves no page stale, but someone should hear why an index is not cached. */
  #checkIndexes(address: string, table: TableDescription | undefined): void {
    const described = [...(table?.GlobalSecondaryIndexes ?? []), ...(table?.LocalSecondaryIndexes ?? [])];
    for (const index of this.#indexes) {
      const names = namesIn(described.find(({ IndexName }) => IndexName === index.name)?.KeySchema);
      if (isDeepStrictEqual(names, index.keyNames)) continue;
      const given = `${address} is attached with the index ${index.name} and its key ${JSON.stringify(index.keyNames)}`;
      const truth = names.length > 0 ? `that key is ${JSON.stringify(names)}` : "the table has no such index";
      this.#tell(index, `${given}, but ${truth}; correct \`indexes\``);
    }
  }

  tellWrong(address: string, truth: string): void {
    const given = JSON.stringify(this.#names);
    this.#tell("wrong", `${address} is attached with key ${given}, but its key ${truth}; correct \`key\``);
  }

  tellUnknown(address: string): void {
    const remedy = "check `key`, and allow dynamodb:DescribeTable";
    this.#tell("unknown", `DynamoDB did not confirm the key of ${address}, so a write cleared its cache; ${remedy}`);
  }

  #tell(subject: Verdict | Index, message: string): void {
    if (this.#told.has(subject)) return;
    this.#told.add(subject);
    const error = new UnstaleError("INVALID_OPTION", message);
    this.#parts.settings.emit({ type: "error", during: "checking an attached table's key", error });
  }
}
