// Splits text into records. A CSV library cannot do this job: after a stray quote it either gives up or loses its place,
// and here the damage must end with that line.
import { count, UsageError } from "../../../cli/src/index.ts";
import { LINE_END, MAX_ROW_LENGTH } from "../row.ts";
import { findHeader } from "./header.ts";

const HEAD_LENGTH = 60_000;
const STRAY_QUOTE =
  "has a quote that is not closed at the end of its cell. " +
  'Put the whole value in quotes and double each quote inside it, as in "5"" nail"';
const NUMBER = /^\W{0,3}\d[\d.,]{0,20}\W{0,3}$/;

export interface CsvRecord {
  readonly line: number;
  /** With a fault, only the leading cells that it cannot have touched. */
  readonly cells: readonly string[];
  readonly fault?: string;
}

/** The header, and then every record that is not blank. `given` holds the headings that the operator named. */
export async function* csvRecords(chunks: AsyncGenerator<string>, given: readonly string[]): AsyncGenerator<CsvRecord> {
  let text = "";
  let ended = false;
  async function fillTo(length: number): Promise<void> {
    while (!ended && text.length < length) {
      const { done, value } = await chunks.next();
      if (done) ended = true;
      else text += value;
    }
  }

  await fillTo(HEAD_LENGTH);
  const header = findHeader(text.slice(0, HEAD_LENGTH), given);
  const splitter = new Splitter(header.delimiter);
  let { line, offset } = header;
  while (offset < text.length || !ended) {
    // With the longest row in hand, a record never waits for more text.
    if (!ended && text.length - offset < MAX_ROW_LENGTH + "\r\n".length) {
      [text, offset] = [text.slice(offset), 0];
      await fillTo(2 * MAX_ROW_LENGTH);
    }
    const { cells, fault, end, lines } = splitter.recordAt(text, offset);
    if (end - offset > MAX_ROW_LENGTH) throw new UsageError(`The row on line ${line} is over 1 MB.`);
    if (fault || line === header.line || !isBlank(cells)) yield { line, cells, fault };
    line += lines;
    offset = end + (text.startsWith("\r\n", end) ? 2 : 1);
  }
}

function isBlank(cells: readonly string[]): boolean {
  return cells.every((cell) => !cell.trim());
}

interface Split extends Omit<CsvRecord, "line"> {
  /** The offset of its line end. */
  readonly end: number;
  readonly lines: number;
}

class Splitter {
  readonly #delimiter: string;
  readonly #restOfCell: RegExp;
  readonly #restOfLine = /[^\r\n]*/y;
  /** The number of cells in the first record, which is the header. */
  #width: number | undefined;

  constructor(delimiter: string) {
    this.#delimiter = delimiter;
    this.#restOfCell = new RegExp(`[^\\r\\n\\${delimiter}]*`, "y");
  }

  recordAt(text: string, start: number): Split {
    const cells: string[] = [];
    let lines = 1;
    /** The first cell that runs over a line end. Its opening quote is the suspect if the record turns out wrong. */
    let suspect: number | undefined;
    const strayQuote = (): Split => {
      const end = endOf(this.#restOfLine, text, start);
      return { cells: cells.slice(0, suspect), fault: STRAY_QUOTE, end, lines: 1 };
    };

    let end = start - 1;
    do {
      const cell = this.#cellAt(text, end + 1, start + MAX_ROW_LENGTH);
      if (!cell || (lines > 1 && cells.length === this.#width)) return strayQuote();
      if (cell.breaks > 0) suspect ??= cells.length;
      cells.push(cell.value);
      lines += cell.breaks;
      end = cell.end;
    } while (text[end] === this.#delimiter && end - start <= MAX_ROW_LENGTH);

    this.#width ??= cells.length;
    if (
      suspect !== undefined &&
      (cells.length !== this.#width || this.#isSeveralRows(text.slice(start, end), suspect))
    ) {
      return strayQuote();
    }
    if (cells.length === this.#width || isBlank(cells)) return { cells, end, lines };
    const fix = cells.length > this.#width ? "Quote any value that holds the separator" : "Add the missing ones";
    const fault = `has ${count(cells.length, "cell")} where the header has ${this.#width}. ${fix}`;
    return { cells: cells.slice(0, cells.findIndex(Boolean)), fault, end, lines };
  }

  /** Undefined if it opens a quote that does not close properly before `limit`. */
  #cellAt(text: string, start: number, limit: number): { value: string; end: number; breaks: number } | undefined {
    const bareEnd = endOf(this.#restOfCell, text, start);
    const bare = text.slice(start, bareEnd).trim();
    if (!bare.startsWith('"')) return { value: bare, end: bareEnd, breaks: 0 };

    const open = text.indexOf('"', start);
    let close = text.indexOf('"', open + 1);
    while (close >= 0 && text[close + 1] === '"') close = text.indexOf('"', close + 2);
    if (close < 0 || close > limit) return undefined;
    const end = endOf(this.#restOfCell, text, close + 1);
    if (!text.slice(close + 1, end).trim()) {
      const value = text.slice(open + 1, close).replaceAll('""', '"');
      return { value, end, breaks: value.match(LINE_END)?.length ?? 0 };
    }
    // In "Best" mug the quotes come in pairs, and are part of the text.
    const paired = bare.split('"').length % 2 === 1;
    return close < bareEnd && paired ? { value: bare, end: bareEnd, breaks: 0 } : undefined;
  }

  /**
   * A quote that is left open can be closed by the inch sign of a later row, which is valid CSV and would give the first
   * row that one's price. Then both lines are whole rows, and the quote has swallowed a column of numbers.
   */
  #isSeveralRows(record: string, suspect: number): boolean {
    const lines = record.split(LINE_END);
    const [first = [], last = []] = [lines[0], lines.at(-1)].map((line) => line?.split(this.#delimiter));
    if (first.length !== this.#width || last.length !== this.#width) return false;
    return first.some((cell, column) => column > suspect && NUMBER.test(cell) && NUMBER.test(last[column] ?? ""));
  }
}

function endOf(sticky: RegExp, text: string, start: number): number {
  sticky.lastIndex = start;
  return sticky.test(text) ? sticky.lastIndex : start;
}
