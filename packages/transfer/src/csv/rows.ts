import { count, UsageError } from "../../../cli/src/index.ts";
import { COLUMNS, type Row } from "../row.ts";
import { inCents, plain } from "./headings.ts";
import { describeLayout, type GivenColumns, type Layout, layoutOf, roleOf } from "./layout.ts";
import { type CsvRecord, csvRecords } from "./records.ts";
import { shopRowReader } from "./shop-rows.ts";
import { findRelations } from "./variants.ts";

/** As many as a spreadsheet has. */
const MAX_COLUMNS = 16_384;

export interface CsvFile {
  /** Rows hold their cells as text. */
  rowsOf(text: AsyncGenerator<string>): AsyncIterable<Row>;
  /** Whether the price's heading says that it is in cents. */
  readonly cents: boolean;
}

/** Works out how to read the file, and tells `note`. Each call of `text` starts from the top. */
export async function openCsv(
  text: () => AsyncGenerator<string>,
  given: GivenColumns,
  note: (text: string) => void,
): Promise<CsvFile> {
  const givenHeadings = Object.values(given);
  const header: CsvRecord = (await csvRecords(text(), givenHeadings).next()).value;
  if (header.fault) throw new UsageError(`Line ${header.line} ${header.fault}.`);
  if (header.cells.length > MAX_COLUMNS) throw new UsageError(`The file has over ${count(MAX_COLUMNS, "column")}.`);
  if (header.line > 1) note(`Skipping ${count(header.line - 1, "line")} above the header.`);

  // This drops the header wherever it stands, since joined files and printed pages repeat it.
  const names = header.cells.map(plain);
  async function* body(chunks = text()): AsyncGenerator<CsvRecord> {
    for await (const record of csvRecords(chunks, givenHeadings)) {
      if (record.fault || names.some((name, column) => name !== plain(record.cells[column] ?? ""))) yield record;
    }
  }

  const layout = await layoutOf(header, given, () => findFilled(body()));
  for (const line of describeLayout(layout)) note(line);
  const cents = layout.columns.price.some((column) => inCents(header.cells[column] ?? ""));
  const relations = layout.literal ? undefined : await findRelations(body, layout);

  async function* rowsOf(chunks: AsyncGenerator<string>): AsyncGenerator<Row> {
    const toRow = relations ? shopRowReader(layout, relations) : (record: CsvRecord) => literalRow(record, layout);
    const unnamed = [...names.keys()].filter((column) => !names[column]);
    for await (const record of body(chunks)) {
      const row = toRow(record);
      const lost = record.fault ? [] : unnamed.filter((column) => record.cells[column]?.trim());
      const remarks = lost.map((column) => `Ignoring column ${column + 1}, which has no name.`);
      yield lost.length === 0 ? row : { ...row, remarks: [...remarks, ...(row.remarks ?? [])] };
    }
  }
  return { rowsOf, cents };
}

function literalRow({ line, cells, fault }: CsvRecord, { columns }: Layout): Row {
  const values = COLUMNS.flatMap((field) => columns[roleOf(field)].map((column) => [field, cells[column]]));
  return { line, values: Object.fromEntries(values), fault };
}

async function findFilled(records: AsyncIterable<CsvRecord>): Promise<Set<number>> {
  const filled = new Set<number>();
  for await (const { cells } of records) {
    for (const [column, cell] of cells.entries()) if (cell.trim()) filled.add(column);
  }
  return filled;
}
