import type * as Dynamo from "@aws-sdk/client-dynamodb";
import type { Attributes } from "../dynamo/ports.ts";
import { tableNameIn } from "../handlers/lambda.ts";
import type { AttachedTable } from "./attached-table.ts";
import type { Attempt } from "./attempt.ts";

/** Something that a request may change. Without an item, it may be anything in the table. */
interface Target {
  readonly address: string | undefined;
  readonly item?: Attributes | undefined;
}

/** Lists what a request may change. It may throw on a malformed one. */
type Write = (input: never, tableNames: readonly string[]) => Target[];

/** What a request may change in one table. */
export interface Change {
  readonly table: AttachedTable;
  /** As the request spells it. */
  readonly address: string;
  /** Items or keys. Undefined stands for any item. */
  readonly items: (Attributes | undefined)[];
}

const put = ({ TableName, Item }: Dynamo.Put): Target[] => [{ address: TableName, item: Item }];
const byKey = ({ TableName, Key }: Dynamo.Delete): Target[] => [{ address: TableName, item: Key }];
const wholeTable = ({ TableName }: Dynamo.DeleteTableInput): Target[] => [{ address: TableName }];
const restored = ({ TargetTableName }: Dynamo.RestoreTableFromBackupInput): Target[] => [{ address: TargetTableName }];

function batch({ RequestItems = {} }: Dynamo.BatchWriteItemInput): Target[] {
  return Object.entries(RequestItems).flatMap(([address, requests]) =>
    requests.map(({ PutRequest, DeleteRequest }) => ({ address, item: PutRequest?.Item ?? DeleteRequest?.Key })),
  );
}

function transaction({ TransactItems = [] }: Dynamo.TransactWriteItemsInput): Target[] {
  return TransactItems.flatMap(({ Put, Update, Delete }) => [
    ...(Put ? put(Put) : []),
    ...(Update ? byKey(Update) : []),
    ...(Delete ? byKey(Delete) : []),
  ]);
}

/** PartiQL is not parsed: a statement that is not plainly a read may change any table whose name it contains. */
function statement({ Statement = "" }: Dynamo.ParameterizedStatement, tableNames: readonly string[]): Target[] {
  if (/^\s*(select|exists)\b/i.test(Statement)) return [];
  const mentioned = (name: string) => new RegExp(`(?<!\\w)${name.replaceAll(".", "\\.")}(?!\\w)`, "i").test(Statement);
  return tableNames.filter(mentioned).map((address) => ({ address }));
}

const writes: ReadonlyMap<string | undefined, Write> = new Map<string, Write>([
  ["PutItem", put],
  ["UpdateItem", byKey],
  ["DeleteItem", byKey],
  ["BatchWriteItem", batch],
  ["TransactWriteItems", transaction],
  ["ExecuteStatement", statement],
  [
    "BatchExecuteStatement",
    ({ Statements = [] }: Dynamo.BatchExecuteStatementInput, names) =>
      Statements.flatMap((one) => statement(one, names)),
  ],
  [
    "ExecuteTransaction",
    ({ TransactStatements = [] }: Dynamo.ExecuteTransactionInput, names) =>
      TransactStatements.flatMap((one) => statement(one, names)),
  ],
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

/** `tables` is by address. A write through any ARN of a table's name counts, since an invalidation too many does no harm. */
export function changesIn(
  request: Pick<Attempt, "operation" | "input">,
  tables: ReadonlyMap<string, AttachedTable>,
): Change[] {
  const write = writes.get(request.operation);
  if (!write) return [];
  const byName = new Map([...tables.values()].map((table) => [table.name, table]));
  const changes = new Map<string, Change>();
  try {
    for (const { address = "", item } of write(request.input(), [...byName.keys()])) {
      const table = tables.get(address) ?? byName.get(tableNameIn(address) ?? address);
      if (!table) continue;
      if (!changes.has(address)) changes.set(address, { table, address, items: [] });
      changes.get(address)?.items.push(item);
    }
    return [...changes.values()];
  } catch {
    return [...tables].map(([address, table]) => ({ table, address, items: [undefined] }));
  }
}
