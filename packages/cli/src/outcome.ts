import { messageOf } from "../../cache/src/admin/index.ts";

/** What a command reports: `data` under `--json`, and otherwise `lines`. */
export interface Outcome {
  readonly data: object;
  readonly lines: readonly string[];
  /** The command ran, but found a fault or left work undone. */
  readonly failed?: boolean;
}

/** The command was given something that it cannot use, and has changed nothing. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}

export function count(amount: number, singular: string, plural = `${singular}s`): string {
  return `${amount.toLocaleString("en")} ${amount === 1 ? singular : plural}`;
}

/** Pads every cell but the last of each row. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const widths = (rows[0] ?? []).map((_, i) => rows.reduce((width, row) => Math.max(width, row[i]?.length ?? 0), 0));
  return rows.map((row) => row.map((cell, i) => (i < row.length - 1 ? cell.padEnd(widths[i] ?? 0) : cell)).join("  "));
}

/** The AWS SDK's messages often leave out what went wrong, which is then in the error's name. */
export function explain(error: unknown): string {
  if (!(error instanceof Error && "$metadata" in error)) return messageOf(error);
  return `A call to AWS failed: ${error.name === "Error" ? "" : `${error.name}: `}${messageOf(error)}`;
}
