import { messageOf } from "../../../cache/src/admin/index.ts";
import { ProgressBar } from "../../../cli/src/index.ts";

export const whole = (count: number): string => Math.round(count).toLocaleString("en");

/** The first column is set to the left, and the others to the right. */
export function columns(rows: (string | number)[][]): string {
  const cells = rows.map((row) => row.map((cell) => (typeof cell === "number" ? whole(cell) : cell)));
  const width = (column: number) => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const pad = (cell: string, column: number) => (column === 0 ? cell.padEnd(width(0)) : cell.padStart(width(column)));
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

/** Shows a bar on standard error while `work` runs. */
export async function withBar<T>(
  label: string,
  total: number,
  work: (advance: (count?: number) => void) => Promise<T>,
): Promise<T> {
  const bar = new ProgressBar(process.stderr, label, total);
  let done = 0;
  return work((count = 1) => {
    done += count;
    bar.show(done);
  }).finally(() => bar.end());
}

/** Runs a command, which says whether its checks held. The exit code is 1 if they did not, and 2 if it could not run. */
export async function runCommand(command: () => Promise<boolean>): Promise<void> {
  try {
    process.exitCode = (await command()) ? 0 : 1;
  } catch (error) {
    console.error(messageOf(error));
    process.exitCode = 2;
  }
}
