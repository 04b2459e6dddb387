// A spreadsheet runs or converts some text when it opens a file. Export puts an apostrophe before such text, and import
// takes it off. Text that already looks guarded gets a second one, so that every value comes back as it was.
import { currencyIn, type Notation, readNumber, readPrice } from "./numbers.ts";
import { BadCell, type Column } from "./row.ts";

const SHEET_ERROR = /^#(N\/A|NV|NAME\?|SPILL!|CALC!|ERROR!|DIV\/0!|NULL!|NUM!|REF!|VALUE!|WERT!|BEZUG!|#{2,})$/;
/** The end of the text is here too: a lone apostrophe is empty text, where a blank cell is no text at all. */
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n]|$)/;
const MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}";
/** Leading zeros, twelve digits or more, and what could be a decimal, an exponent, a date or a truth value. */
const CONVERTED_ID = new RegExp(
  String.raw`^(?!([1-9]\d{0,10}|0)$)(\d[\d.e-]*|(\d+-?)?${MONTH}[\d.-]+|\d+-?${MONTH}|true|false)$`,
  "i",
);
const ROUNDED_ID = /^\d([.,]\d+E\+?|E\+)\d+$/i;

function needsGuard(text: string): boolean {
  const bare = text.replace(/^'+/, "");
  return FORMULA.test(bare) || SHEET_ERROR.test(bare);
}

export function writeCell(column: Column, value: string | number | undefined): string {
  const text = String(value ?? "");
  if (value === undefined || column === "price" || column === "stock") return text;
  return needsGuard(text) || (column === "id" && CONVERTED_ID.test(text)) ? `'${text}` : text;
}

/** The value as the API would be sent it. Null removes the field, and undefined leaves it alone. */
export function readCell(column: Column, cell: string, notation: Notation): string | null | undefined {
  if (column === "createTime" || column === "updateTime") return cell;
  if (column === "stock" && !cell.trim()) return undefined;
  if (cell === "" && (column === "category" || column === "description")) return null;
  if (cell === "") throw new BadCell("is empty");
  if (SHEET_ERROR.test(cell)) throw new BadCell("is a spreadsheet's error. Mend the formula and save again");
  if (column === "stock" && currencyIn(cell)) throw new BadCell("is an amount of money. Are the columns in order?");
  if (column === "price") return readPrice(cell, notation);
  if (column === "stock") return readNumber(cell, 0, notation);
  if (column !== "id") return cell.startsWith("'") && needsGuard(cell) ? cell.slice(1) : cell;
  if (ROUNDED_ID.test(cell.trim())) {
    throw new BadCell("is a long number that a spreadsheet has rounded. Format the column as text and enter it again");
  }
  return bareId(cell);
}

/** Whether a spreadsheet has put something else in the id's place. */
export function isDamagedId(cell: string): boolean {
  return SHEET_ERROR.test(cell) || ROUNDED_ID.test(cell);
}

/** No id has an apostrophe or an equals sign, so both ways of telling a spreadsheet "this is text" can go. */
export function bareId(cell: string): string {
  return cell.trim().replace(/^'|^="(.*)"$/, "$1");
}
