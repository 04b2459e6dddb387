import type * as Dynamo from "@aws-sdk/client-dynamodb";

// PartiQL is not parsed. A statement may concern any table whose name it contains.

/** Says what one statement concerns. */
type OfStatement<Target> = (statement: Dynamo.ExecuteStatementInput, tableNames: readonly string[]) => Target[];

/** The PartiQL operations, each with a function that gathers `targetsOf` over the statements of its request. */
export function partiQlOperations<Target>(
  targetsOf: OfStatement<Target>,
): [operation: string, (input: never, tableNames: readonly string[]) => Target[]][] {
  const ofBatch = ({ Statements = [] }: Dynamo.BatchExecuteStatementInput, names: readonly string[]): Target[] =>
    Statements.flatMap((one) => targetsOf(one, names));
  // A transaction's reads are consistent without saying so.
  const ofTransaction = ({ TransactStatements = [] }: Dynamo.ExecuteTransactionInput, names: readonly string[]) =>
    TransactStatements.flatMap((one) => targetsOf({ ...one, ConsistentRead: true }, names));
  return [
    ["ExecuteStatement", targetsOf],
    ["BatchExecuteStatement", ofBatch],
    ["ExecuteTransaction", ofTransaction],
  ];
}

export function isReadingStatement(statement: string): boolean {
  return /^\s*(select|exists)\b/i.test(statement);
}

function patternOf(tableName: string, followedBy = ""): RegExp {
  return new RegExp(`(?<!\\w)${tableName.replaceAll(".", "\\.")}(?!\\w)${followedBy}`, "i");
}

export function tablesMentionedIn(statement: string, tableNames: readonly string[]): string[] {
  return tableNames.filter((name) => patternOf(name).test(statement));
}

/** As in `FROM "table"."index"`. */
export function mentionsIndexOf(statement: string, tableName: string): boolean {
  return patternOf(tableName, '"?\\s*\\.').test(statement);
}
