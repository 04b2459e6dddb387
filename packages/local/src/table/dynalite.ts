/**
 * dynalite's parser, validation, actions and storage, without its HTTP server. Calling them directly lets a write, its
 * index entries and its stream record be stored as one batch. These modules are not a public interface, so the version
 * is pinned and this file holds all that is assumed of them.
 */
import { createRequire } from "node:module";
import type { AttributeValue } from "aws-lambda";
import { type AwsBody, AwsError } from "../aws.ts";

/** An item as it travels in JSON, with binary as base64. */
export type Item = Record<string, AttributeValue>;
export type Callback<T> = (error: unknown, value?: T) => void;
export type LevelWrite = { type: "put"; key: string; value: unknown } | { type: "del"; key: string };

export interface Expression {
  type: string;
  name?: string;
  args: unknown[];
}

/** A request after validation, which adds its parsed expressions. */
interface Parsed extends AwsBody {
  _condition?: { expression: Expression };
  _filter?: { expression: Expression };
  _projection?: { paths: unknown[] };
}

export interface Store {
  db: {
    open(): Promise<void>;
    close(): Promise<void>;
    get(key: string): Promise<unknown>;
    batch(writes: LevelWrite[]): Promise<void>;
    values(range: { gt: string; lt: string; limit?: number }): { all(): Promise<unknown[]> };
    clear(range: { gt: string; lt: string }): Promise<void>;
  };
  getItemDb(table: string): unknown;
  getIndexDb(type: string, table: string, index: string): unknown;
}

const require = createRequire(import.meta.url);
const validations = require("dynalite/validations/index.js");

export const db: {
  create(options: { path?: string; createTableMs: 0; deleteTableMs: 0; updateTableMs: 0 }): Store;
  matchesExprFilter(item: Item, expression: Expression): boolean;
  mapPath(path: unknown[], item: Item): AttributeValue | undefined;
  mapPaths(paths: unknown[], item: Item): Item;
  itemSize(item: Item): number;
  getIndexActions(
    indexes: object[],
    before: Item | undefined,
    after: Item,
    table: object,
  ): { puts: { index: string; key: string; item: Item }[] };
} = require("dynalite/db/index.js");

export const descriptionKey = (table: string): string => `table~${table}`;
export const itemPrefix = (table: string): string => `item-${table}~`;
export const globalIndexesPrefix = "index-global~";
export const indexPrefix = (type: string, table: string, index: string): string =>
  `index-${type.toLowerCase()}~${table}~${index}~`;

const operations = new Map(
  `BatchGetItem BatchWriteItem CreateTable DeleteItem DeleteTable DescribeTable GetItem ListTables ListTagsOfResource
   PutItem Query Scan TagResource UntagResource UpdateItem UpdateTable`
    .split(/\s+/)
    .map((name) => {
      const file = `${validations.toLowerFirst(name)}.js`;
      return [name, { rules: require(`dynalite/validations/${file}`), action: require(`dynalite/actions/${file}`) }];
    }),
);

function find(operation: string) {
  const found = operations.get(operation);
  if (!found) throw new AwsError("UnknownOperationException", `The local table does not support ${operation}`);
  return found;
}

const maxExpressionBytes = 4096;

/** dynalite takes an expression of any length. A batch has one for each table. */
function checkExpressions(body: AwsBody): void {
  for (const part of [body, ...Object.values(body.RequestItems ?? {})]) {
    for (const [name, text] of Object.entries(part ?? {})) {
      if (!name.endsWith("Expression") || Buffer.byteLength(String(text)) <= maxExpressionBytes) continue;
      throw new AwsError(
        "ValidationException",
        `Invalid ${name}: Expression size has exceeded the maximum allowed size`,
      );
    }
  }
}

export function validate(store: Store, operation: string, body: AwsBody): Parsed {
  const { rules } = find(operation);
  checkExpressions(body);
  // Validation and the actions both change what they are given.
  const parsed = validations.checkTypes(structuredClone(body), rules.types);
  validations.checkValidations(parsed, rules.types, rules.custom, store);
  return parsed;
}

export function act(store: Store, operation: string, parsed: Parsed): Promise<AwsBody> {
  return new Promise((resolve, reject) => {
    find(operation).action(store, parsed, (error: unknown, reply?: AwsBody) =>
      error ? reject(error) : resolve(reply ?? {}),
    );
  });
}
