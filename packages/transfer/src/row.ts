import { extname } from "node:path";
import { count, UsageError } from "../../cli/src/index.ts";
import type { FieldError } from "../../functions/src/index.ts";
import { REQUIRED } from "../../functions/src/index.ts";

export const FORMATS = ["csv", "tsv", "jsonl"] as const;
export type Format = (typeof FORMATS)[number];

export const COLUMNS = ["id", ...REQUIRED, "category", "description", "createTime", "updateTime"] as const;
export type Column = (typeof COLUMNS)[number];

/** The largest product, with every character escaped, is under a tenth of this. */
export const MAX_ROW_LENGTH = 1_000_000;
export const LINE_END = /\r\n|\n|\r/g;

/** Each id is held in memory. */
const MAX_ROWS = 2_000_000;
const LONGEST_SHOWN = 60;
const EXTENSIONS: Record<string, Format> = {
  ".csv": "csv",
  ".txt": "csv",
  ".tsv": "tsv",
  ".tab": "tsv",
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".json": "jsonl",
};

/** One record of a file, before the product schema has seen it. */
export interface Row {
  /** Where it starts. */
  readonly line: number;
  readonly values: Record<string, unknown>;
  /** Why it cannot be read at all. */
  readonly fault?: string;
  /** It is no product, and nothing is wrong with that. */
  readonly skipped?: boolean;
  /** Sentences on how it was read. The operator is told each once, with its lines. */
  readonly remarks?: readonly string[];
  /** Where that has a column of its own. */
  readonly currency?: string;
}

/** What is wrong with one field of a row, or with the row as a whole. */
export type Fault = Pick<FieldError, "detail"> & { field?: string; value?: unknown };

/** A cell that cannot be read for certain. The message follows the field's name and the value. */
export class BadCell extends Error {}

export function formatOf(path: string, given: Format | undefined): Format {
  const extension = extname(path).toLowerCase();
  if (/^\.(xls[xmb]?|ods|numbers)$/.test(extension)) {
    throw new UsageError(`${path} is a workbook. Use a .csv file, which a spreadsheet saves as "CSV UTF-8".`);
  }
  const format = given ?? EXTENSIONS[extension];
  if (!format) throw new UsageError(`${path} does not end in .csv, .tsv or .jsonl. Pass --format.`);
  return format;
}

export function checkRowCount(rows: number): void {
  if (rows > MAX_ROWS) throw new UsageError(`The file has over ${count(MAX_ROWS, "row")}. Split it.`);
}

/** A copy to keep for long. A cell is a slice of the file's text, and would hold megabytes of it in memory. */
export function detached<T>(value: T): T {
  return structuredClone(value);
}

/** The first few items, and how many of `total` are left out. */
export function listed(items: readonly (string | number)[], most: number, total = items.length): string {
  const first = items.slice(0, most).join(", ");
  return total > most ? `${first} and ${(total - most).toLocaleString("en")} more` : first;
}

export function shown(value: unknown): string {
  if (typeof value === "object" && value !== null) return Array.isArray(value) ? "[…]" : "{…}";
  if (typeof value !== "string") return String(value);
  return JSON.stringify(value.length > LONGEST_SHOWN ? `${value.slice(0, LONGEST_SHOWN)}…` : value);
}

export function describeFaults(faults: readonly Fault[]): string {
  const words = ({ field, value, detail }: Fault) => [field, value !== undefined && shown(value), detail];
  return faults.map((fault) => words(fault).filter(Boolean).join(" ")).join("; ");
}
