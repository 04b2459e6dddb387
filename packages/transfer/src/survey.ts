import { UsageError } from "../../cli/src/index.ts";
import { digest } from "../../functions/src/index.ts";
import { bareId } from "./cells.ts";
import { currencyIn, type DecimalMark, isAmbiguous, markIn, type Notation } from "./numbers.ts";
import { COLUMNS, checkRowCount, detached, listed, type Row, shown } from "./row.ts";

const LINES_NAMED = 5;
/** Whole prices from here up may be cents, which some shops export under an ordinary heading. */
const LIKE_CENTS = /^[1-9]\d{2,}$/;

interface Repeat {
  readonly lines: number[];
  /** Whether the rows disagree. */
  differ: boolean;
}

/** What only the whole file can tell. */
export interface Survey {
  readonly rows: number;
  readonly notation: Notation;
  /** By id. */
  readonly repeats: ReadonlyMap<string, Repeat>;
}

interface Options {
  /** Whether the values are a spreadsheet's cells. */
  readonly cells: boolean;
  readonly decimal: DecimalMark | undefined;
  readonly cents: boolean;
  note(text: string): void;
  progress(rows: number): void;
}

/** Reads the file through before anything is written, so that a fault of the whole file changes nothing. */
export async function survey(rows: AsyncIterable<Row>, options: Options): Promise<Survey> {
  const { cells, decimal, cents, note, progress } = options;
  const firsts = new Map<string, { line: number; content: string }>();
  const repeats = new Map<string, Repeat>();
  // Each with its first example.
  const marks = new Map<DecimalMark, string>();
  const currencies = new Map<string, string>();
  const remarks = new Map<string, { lines: number[]; total: number }>();
  let ambiguous = false;
  let likeCents: boolean | undefined;
  let total = 0;

  function checkId({ line, values }: Row): void {
    if (typeof values.id !== "string" && typeof values.id !== "number") return;
    const id = bareId(String(values.id));
    const fields = COLUMNS.filter((column) => !/^id$|Time$/.test(column)).map((column) => values[column]);
    const content = digest(JSON.stringify(fields.map((value) => (typeof value === "string" ? value : [shown(value)]))));
    const first = firsts.get(id);
    if (!first) return void firsts.set(detached(id), { line, content });
    const repeat = repeats.get(id) ?? { lines: [first.line], differ: false };
    repeat.lines.push(line);
    repeat.differ ||= content !== first.content;
    repeats.set(detached(id), repeat);
  }

  function checkNumber(line: number, text: string): void {
    const mark = markIn(text);
    if (mark && !marks.has(mark)) marks.set(mark, `${shown(text)} on line ${line}`);
    ambiguous ||= !mark && isAmbiguous(text);
  }

  function checkCurrency(line: number, text: string, currency: string | undefined): void {
    if (currency && !currencies.has(currency)) currencies.set(currency, `${shown(text)} on line ${line}`);
    if (currencies.size > 1) {
      const examples = [...currencies.values()].join(" and ");
      throw new UsageError(`${examples} name different currencies, and the catalog stores none. Use one throughout.`);
    }
  }

  function countRemark(line: number, remark: string): void {
    const seen = remarks.get(remark) ?? { lines: [], total: 0 };
    if (++seen.total <= LINES_NAMED) seen.lines.push(line);
    remarks.set(remark, seen);
  }

  for await (const row of rows) {
    const { line, values, currency } = row;
    progress(++total);
    checkRowCount(total);
    checkId(row);
    for (const remark of row.remarks ?? []) countRemark(line, remark);
    if (!cells || row.fault) continue;
    for (const text of [values.price, values.stock]) {
      if (typeof text !== "string") continue;
      checkNumber(line, text);
      checkCurrency(line, text, currencyIn(text));
    }
    if (currency && !currencyIn(String(values.price))) checkCurrency(line, currency, currency.toUpperCase());
    if (values.price) likeCents = likeCents !== false && LIKE_CENTS.test(String(values.price));
  }
  if (total === 0) throw new UsageError("The file holds no products.");

  for (const [remark, seen] of remarks) {
    note(`${seen.total === 1 ? "Line" : "Lines"} ${listed(seen.lines, LINES_NAMED, seen.total)}: ${remark}`);
  }
  if (cents) note("Reading prices as cents, so that 1990 is 19.90.");
  else if (likeCents) note("Every price is a whole number of 100 or more. If they are cents, pass --cents.");
  const [implied, example] = (marks.size === 1 && [...marks][0]) || [];
  if (ambiguous && implied && !decimal) {
    note(
      `Reading ${implied === "point" ? "1,234" : "1.234"} as 1234, because ${example} implies a decimal ${implied}.`,
    );
  }
  return { rows: total, notation: { stated: decimal, implied, cents }, repeats };
}
