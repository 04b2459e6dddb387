// PartiQL is not parsed. A statement may concern any table whose name it contains.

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
