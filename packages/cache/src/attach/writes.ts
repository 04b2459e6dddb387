import type * as Dynamo from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { followsKey } from "../table/changes.ts";
import type { AttachedTable } from "./attached-table.ts";
import type { Attempt } from "./attempt.ts";
import type { ClientTables } from "./client-tables.ts";
import { isReadingStatement, partiQlOperations, tablesMentionedIn } from "./statements.ts";
import { effectsOf, type Update } from "./update-effects.ts";

/** A condition that only an absent item meets, if these are key attributes. */
const ABSENCE =
  /^[\s(]*attribute_not_exists\s*\(\s*(#?\w+)[\s)]*(?:and[\s(]+attribute_not_exists\s*\(\s*#?\w+[\s)]*)?$/i;

/** A put, an update or, with neither, a delete. */
export interface ItemWrite {
  /** The item or its key. */
  readonly item: Attributes;
  readonly put?: Attributes | undefined;
  readonly update?: Update | undefined;
  /** Whether there is no item before it, or none that the cache could have held. */
  readonly replacesNothing?: boolean | undefined;
  /** Whether `only` leaves the item alone. */
  readonly leftAlone?: boolean | undefined;
}

/** Something that a request may change. Without a write, it may be anything in the table. */
interface Target {
  readonly address: string | undefined;
  readonly write?: ItemWrite | undefined;
  /** An attribute that the item must lack for the write to be stored. */
  readonly lacking?: string | undefined;
  /** Whether the reply or the error may say something of the item as it was. */
  readonly tellsOfItem?: boolean;
  /** A transaction's condition on an item that it does not change. */
  readonly isCheck?: boolean;
}

/** Lists what a request may change. It may throw on a malformed one. */
type Write = (input: never, tableNames: readonly string[]) => Target[];

/** What a request may change in one table. */
export interface Change {
  readonly table: AttachedTable;
  /** As the request spells it. */
  readonly address: string;
  /** Undefined stands for a write of any item. */
  readonly writes: (ItemWrite | undefined)[];
}

function asksOfItem({ ReturnValues = "NONE", ConditionExpression, Expected }: Partial<Dynamo.PutItemInput>): boolean {
  return ReturnValues !== "NONE" || ConditionExpression !== undefined || Expected !== undefined;
}

function put(input: Dynamo.Put): Target[] {
  const { TableName, Item, ConditionExpression = "", ExpressionAttributeNames } = input;
  const name = ABSENCE.exec(ConditionExpression)?.[1];
  const lacking = name?.startsWith("#") ? ExpressionAttributeNames?.[name] : name;
  return [{ address: TableName, write: Item && { item: Item, put: Item }, lacking, tellsOfItem: asksOfItem(input) }];
}

const update = (input: Dynamo.Update): Target[] => [
  { address: input.TableName, write: input.Key && { item: input.Key, update: input }, tellsOfItem: asksOfItem(input) },
];
const remove = (input: Dynamo.Delete): Target[] => [
  { address: input.TableName, write: input.Key && { item: input.Key }, tellsOfItem: asksOfItem(input) },
];
const wholeTable = ({ TableName }: Dynamo.DeleteTableInput): Target[] => [{ address: TableName }];
const restored = ({ TargetTableName }: Dynamo.RestoreTableFromBackupInput): Target[] => [{ address: TargetTableName }];

function batch({ RequestItems = {} }: Dynamo.BatchWriteItemInput): Target[] {
  return Object.entries(RequestItems).flatMap(([TableName, requests]) =>
    requests.flatMap(({ PutRequest, DeleteRequest }) =>
      PutRequest ? put({ TableName, Item: PutRequest.Item }) : remove({ TableName, Key: DeleteRequest?.Key }),
    ),
  );
}

function transaction({ TransactItems = [] }: Dynamo.TransactWriteItemsInput): Target[] {
  return TransactItems.flatMap(({ Put, Update, Delete, ConditionCheck }) => [
    ...(Put ? put(Put) : []),
    ...(Update ? update(Update) : []),
    ...(Delete ? remove(Delete) : []),
    ...(ConditionCheck ? [{ address: ConditionCheck.TableName, tellsOfItem: true, isCheck: true }] : []),
  ]);
}

function statement({ Statement = "" }: Dynamo.ParameterizedStatement, tableNames: readonly string[]): Target[] {
  if (isReadingStatement(Statement)) return [];
  return tablesMentionedIn(Statement, tableNames).map((address) => ({ address, tellsOfItem: true }));
}

const writes: ReadonlyMap<string | undefined, Write> = new Map<string, Write>([
  ["PutItem", put],
  ["UpdateItem", update],
  ["DeleteItem", remove],
  ["BatchWriteItem", batch],
  ["TransactWriteItems", transaction],
  ...partiQlOperations(statement),
  ["DeleteTable", wholeTable],
  // A table answers for a while after it is deleted, so whatever takes its name clears the cache again.
  ["CreateTable", wholeTable],
  ["RestoreTableFromBackup", restored],
  ["RestoreTableToPointInTime", restored],
  [
    "ImportTable",
    ({ TableCreationParameters }: Dynamo.ImportTableInput) => [{ address: TableCreationParameters?.TableName }],
  ],
]);

/** An item that is left alone still changes a cached page of an index by entering it. */
function mayEnterIndex({ shape }: AttachedTable, { put, update }: ItemWrite): boolean {
  const indexes = shape.indexes.filter((index) => !followsKey(shape, index));
  if (indexes.length === 0 || !update) return indexes.some(({ partitionName }) => put?.[partitionName]);
  const { touched } = effectsOf(update);
  return indexes.some(({ keyNames }) => keyNames.some((name) => touched.has(name)));
}

/** Whether a write may tell its caller of an item in an attached table, by returning it or by a condition. */
export function tellsOfItems(request: Pick<Attempt, "operation" | "input">, tables: ClientTables): boolean {
  try {
    const targets = writes.get(request.operation)?.(request.input(), tables.names) ?? [];
    return targets.some(({ address, tellsOfItem }) => tellsOfItem && tables.named(address));
  } catch {
    return true;
  }
}

export function changesIn(request: Pick<Attempt, "operation" | "input">, tables: ClientTables): Change[] {
  const targetsIn = writes.get(request.operation);
  if (!targetsIn) return [];
  const changes = new Map<string, Change>();
  try {
    for (const { address = "", write, lacking, isCheck } of targetsIn(request.input(), tables.names)) {
      const table = tables.named(address);
      if (!table || isCheck) continue;
      const leftAlone = write && table.leavesAlone(write.item);
      if (leftAlone && !mayEnterIndex(table, write)) continue;
      const replacesNothing = write?.put && (leftAlone || table.keys.names.includes(lacking as string));
      if (!changes.has(address)) changes.set(address, { table, address, writes: [] });
      changes.get(address)?.writes.push(write && { ...write, leftAlone, replacesNothing });
    }
    return [...changes.values()];
  } catch {
    return tables.all.map((table) => ({ table, address: table.attachment.address, writes: [undefined] }));
  }
}
