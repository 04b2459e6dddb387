export type Row = Record<string, string | number | undefined>;

export interface Table {
  readonly title: string;
  readonly rows: readonly Row[];
}

export interface Chart {
  /** Under docs/charts, without the extension. */
  readonly file: string;
  readonly title: string;
  readonly unit: string;
  readonly bars: readonly string[];
  /** For each series, one value for each bar. */
  readonly series: Record<string, readonly number[]>;
}

export interface Report {
  readonly tables: readonly Table[];
  readonly charts?: readonly Chart[];
}

/** A row with a target. A stale read misses it, whatever the result. */
export function goal(work: string, target: string, result: string, met: boolean, staleReads?: number): Row {
  return { work, target, result, "stale reads": staleReads, verdict: met && !staleReads ? "met" : "MISSED" };
}

/** A row that is only reported. */
export function finding(work: string, result: string, staleReads?: number): Row {
  return { work, target: undefined, result, "stale reads": staleReads, verdict: undefined };
}

/** Three significant digits, and no fewer than the whole part has. */
export function figure(value: number): string {
  return value.toLocaleString("en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export const times = (ratio: number): string => `${figure(ratio)}×`;

export const percent = (share: number): string => `${figure(100 * share)}%`;

export const against = (ours: number, theirs: number, unit: string): string =>
  `${times(ours / theirs)}: ${figure(ours)} ${unit} against ${figure(theirs)}`;

/** Adds what was recorded of the previous release, which a run does not measure again. */
export const formerly = (result: string, row: Row): Row => ({ ...row, "in 0.1.1": result });

/** The header and the rows, as text. Columns with nothing in them are left out. */
export function cellsOf({ rows }: Table): string[][] {
  const columns = [...new Set(rows.flatMap(Object.keys))].filter((name) => rows.some((row) => row[name] !== undefined));
  const text = (value: Row[string]) => (typeof value === "number" ? figure(value) : (value ?? ""));
  return [columns, ...rows.map((row) => columns.map((name) => text(row[name])))];
}

export function markdownOf(title: string, [header, ...rows]: string[][]): string {
  const lines = [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  return `**${title}**\n\n${lines.join("\n")}\n`;
}

/** Padded, for a terminal. */
export function formatTable(table: Table): string {
  const lines = cellsOf(table);
  const widths = lines[0].map((_, i) => Math.max(...lines.map((cells) => cells[i].length)));
  const padded = lines.map((cells) => cells.map((cell, i) => cell.padEnd(widths[i])).join(" | "));
  return `${table.title}\n\n${padded.join("\n")}\n`;
}
