import type * as Dynamo from "@aws-sdk/client-dynamodb";
import { ANY_WRITE } from "../coherence/digests.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { currentLoad, type LoadScope } from "../read/load-scope.ts";
import type { Index } from "../table/indexes.ts";
import type { AttachedTable } from "./attached-table.ts";
import type { Attempt } from "./attempt.ts";
import type { ClientTables } from "./client-tables.ts";
import {
  asKey,
  globalIndexDigestsOf,
  itemDigestsOf,
  keyInQuery,
  localIndexDigestsOf,
  queryDigestsOf,
} from "./key-conditions.ts";
import type { Fields, Reply } from "./sdk.ts";
import { isReadingStatement, mentionsIndexOf, partiQlOperations, tablesMentionedIn } from "./statements.ts";

// A value depends on what its load reads, also where DynamoDB answers in place of the cache.
//
// Lagging read: B's write returns, A's load makes an eventually consistent read that misses it, and the old value is
// stored for a whole life. So such a read is made consistent, as the cache's own loads are. Where it cannot be, the value
// is not stored soon after a write.

/** What a request reads of one table. */
interface Target {
  readonly address: string | undefined;
  /** Of items, or of a query's partition. Undefined stands for any item. */
  readonly keys: readonly (Attributes | undefined)[];
  /** Whether it is a query or a scan. */
  readonly isSearch?: boolean;
  readonly indexName?: string | undefined;
  /** The part of the request that says whether the read is consistent. */
  readonly part: { ConsistentRead?: boolean | undefined };
  /** Whether it must be sent as it is. */
  readonly fixed?: boolean;
}

/** Lists what a request reads. It may throw on a malformed one. */
type Reading = (input: never, tableNames: readonly string[]) => Target[];

const ANY_ITEM = [undefined];
const IN_TRANSACTION = { ConsistentRead: true };

function statement(part: Dynamo.ExecuteStatementInput, tableNames: readonly string[]): Target[] {
  const { Statement = "", Limit, NextToken } = part;
  if (!isReadingStatement(Statement)) return [];
  // A page's token may be good only for the very request that it came from.
  const paged = Limit !== undefined || NextToken !== undefined;
  return tablesMentionedIn(Statement, tableNames).map((address) => ({
    address,
    keys: ANY_ITEM,
    part,
    fixed: paged || mentionsIndexOf(Statement, address),
  }));
}

function search(part: Dynamo.ScanInput, key?: Attributes): Target[] {
  const { TableName: address, IndexName: indexName } = part;
  return [{ address, keys: [key], isSearch: true, indexName, part, fixed: indexName !== undefined }];
}

const readings: ReadonlyMap<string | undefined, Reading> = new Map<string, Reading>([
  ["GetItem", (part: Dynamo.GetItemInput) => [{ address: part.TableName, keys: [asKey(part.Key)], part }]],
  [
    "BatchGetItem",
    ({ RequestItems = {} }: Dynamo.BatchGetItemInput) =>
      Object.entries(RequestItems).map(([address, part]) => ({ address, keys: part.Keys?.map(asKey) ?? [], part })),
  ],
  [
    "TransactGetItems",
    ({ TransactItems = [] }: Dynamo.TransactGetItemsInput) =>
      TransactItems.map(({ Get }) => ({ address: Get?.TableName, keys: [asKey(Get?.Key)], part: IN_TRANSACTION })),
  ],
  ["Query", (part: Dynamo.QueryInput) => search(part, keyInQuery(part))],
  ["Scan", (part: Dynamo.ScanInput) => search(part)],
  ...partiQlOperations(statement),
]);

export function mayRead(operation: string | undefined): boolean {
  return readings.has(operation);
}

/** Whether a call that returned has left some of its reads undone. */
export function isIncomplete({ UnprocessedKeys, Responses }: Fields = {}): boolean {
  const failed = Array.isArray(Responses) && Responses.some((response) => response?.Error);
  return failed || Object.keys(UnprocessedKeys ?? {}).length > 0;
}

/** What a load's value depends on through one target. */
interface Dependency {
  readonly table: AttachedTable;
  readonly target: Target;
  readonly digests: readonly string[];
  readonly index?: Index | undefined;
}

function dependencyOn(table: AttachedTable, target: Target): Dependency {
  const { source } = table;
  const { keys, indexName, part } = target;
  const anyWrite = [source + ANY_WRITE];
  if (indexName === undefined || part.ConsistentRead === true) {
    const ofTable = target.isSearch ? queryDigestsOf : itemDigestsOf;
    const digestsOf = indexName === undefined ? ofTable : localIndexDigestsOf;
    return { table, target, digests: keys.flatMap((key) => (key ? digestsOf(source, key) : anyWrite)) };
  }
  const [index, [key]] = [table.indexes.get(indexName), keys];
  const digests = index && key && globalIndexDigestsOf(index, key);
  return digests ? { table, target, digests, index } : { table, target, digests: anyWrite };
}

/** Sends the reads of one client that the cache does not answer. */
export class UncachedReads {
  readonly #tables: ClientTables;
  readonly #namespace: string;

  constructor(tables: ClientTables, namespace: string) {
    this.#tables = tables;
    this.#namespace = namespace;
  }

  send(attempt: Attempt): Promise<Reply> {
    const scope = currentLoad();
    return scope && mayRead(attempt.operation) ? this.#sendInside(scope, attempt) : attempt.send();
  }

  async #sendInside(scope: LoadScope, attempt: Attempt): Promise<Reply> {
    const { input, dependencies } = this.#understand(scope, attempt);
    if (dependencies.length === 0) return attempt.send();
    if (!scope.notesReadsOf(this.#namespace)) {
      scope.storable = false;
      return attempt.send();
    }
    await scope.ready();
    for (const { table, digests } of dependencies) scope.dependOn(digests, table.leaseMs);

    const lagging = dependencies.filter(({ target }) => target.part.ConsistentRead !== true);
    if (lagging.length > 0 && lagging.every(({ target }) => !target.fixed)) {
      for (const { target } of lagging) target.part.ConsistentRead = true;
      const reply = await sendUnlessPaged(attempt, input);
      if (reply) return reply;
    }
    await Promise.all(lagging.map(({ table, digests, index }) => table.beforeLaggingRead(scope, digests, index)));
    return attempt.send();
  }

  /** The dependencies hold parts of `input`. What cannot be followed makes the value unstorable instead. */
  #understand(scope: LoadScope, attempt: Attempt): { input: object; dependencies: Dependency[] } {
    const dependencies: Dependency[] = [];
    try {
      const input = attempt.input();
      for (const target of readings.get(attempt.operation)?.(input, this.#tables.names) ?? []) {
        const table = this.#tables.named(target.address);
        if (!table) continue;
        const { only } = table;
        if (!only || target.keys.every((key = {}) => only.includes(key)))
          dependencies.push(dependencyOn(table, target));
        else scope.storable = false;
      }
      return { input, dependencies };
    } catch {
      scope.storable = false;
      return { input: {}, dependencies: [] };
    }
  }
}

/** Sends `input` in the attempt's place. Undefined if it cannot be signed, or its reply has the token of a next page. */
async function sendUnlessPaged(attempt: Attempt, input: object): Promise<Reply | undefined> {
  const changed = await attempt.changedTo(input).catch(() => undefined);
  const reply = await changed?.send();
  const paged = reply && attempt.operation === "ExecuteStatement" && (await attempt.jsonOf(reply))?.NextToken;
  return paged ? undefined : reply;
}
