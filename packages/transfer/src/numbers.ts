// Prices and counts as a spreadsheet displays them, which is how it saves them.
import { BadCell } from "./row.ts";

export const DECIMAL_MARKS = ["point", "comma"] as const;
export type DecimalMark = (typeof DECIMAL_MARKS)[number];

/** What is known of a file's numbers. Its decimal mark is stated by the operator, or implied by all of them. */
export interface Notation {
  readonly stated?: DecimalMark;
  readonly implied?: DecimalMark;
  /** Whether its prices are in hundredths. */
  readonly cents?: boolean;
}

const MAX_LENGTH = 64;
const CODES = Intl.supportedValuesOf("currency").join("|");
const CURRENCY = new RegExp(
  String.raw`(?<!\p{L})(?:[A-Z]{0,2}\$|(?!¢)\p{Sc}|(?:${CODES}|kr|Kr|Fr|zł|Kč|Ft|lei|лв|руб|円|元)(?!\p{L})\.?)`,
  "u",
);

function written(decimal: string, group: string): RegExp {
  // Groups of three, or of two before the last three as in India.
  const whole = String.raw`\d*|[1-9]\d{0,2}(?<group>[${group} '’])(?:(?:\d{3}\k<group>)*|(?:\d\d\k<group>)+)\d{3}`;
  return new RegExp(
    String.raw`^(?=[${decimal}]?\d)(?<whole>${whole})(?:[${decimal}](?<part>\d*))?(?:e(?<power>[-+]?\d\d?))?$`,
    "i",
  );
}

const PATTERNS = { point: written(".", ","), comma: written(",", ".") };

/** Folds full-width forms and the kinds of space, but not ² or ½, which would turn into other numbers. */
function narrow(text: string): string {
  return text.replace(/[\uff01-\uffe6\p{Zs}]/gu, (character) => character.normalize("NFKC")).trim();
}

export function currencyIn(text: string): string | undefined {
  return CURRENCY.exec(narrow(text))?.[0];
}

export function withoutCurrency(text: string): string {
  return narrow(text).replace(CURRENCY, "").trim();
}

/** The value under each mark that fits, as plain digits, with the number of decimals that were written out. */
function readingsOf(text: string) {
  if (text.length > MAX_LENGTH) return [];
  // 19,- is a round price in much of Europe.
  const bare = withoutCurrency(text).replace(/(?<=\d[.,])[-–]{1,2}$/, "");
  return DECIMAL_MARKS.flatMap((mark) => {
    const groups = PATTERNS[mark].exec(bare)?.groups;
    if (!groups || (groups.group && groups.power)) return [];
    const { whole = "", part = "", power } = groups;
    const digits = whole.replace(/\D/g, "") || "0";
    const value = power ? String(Number(`${digits}.${part}e${power}`)) : `${digits}.${part}`.replace(/\.?0*$/, "");
    return { mark, value, decimals: power ? part.length - Number(power) : Number.POSITIVE_INFINITY };
  });
}

/** The mark that this number proves: 19,90 and 1,234.50 each prove one, and 1,234 and 19 neither. */
export function markIn(text: string): DecimalMark | undefined {
  const [only, another] = readingsOf(text);
  return another ? undefined : only?.mark;
}

export function isAmbiguous(text: string): boolean {
  return new Set(readingsOf(text).map(({ value }) => value)).size > 1;
}

/** Plain digits for the schema. What is no number comes back as it is, for the schema to refuse in its own words. */
export function readNumber(text: string, decimals: number, { stated, implied }: Notation): string {
  const readings = readingsOf(text);
  if (readings.length === 0) return text;
  const [first, second] = readings.filter(({ mark }) => mark === (stated ?? mark));
  if (!first) throw new BadCell(`does not fit --decimal ${stated}`);
  if (first.decimals < decimals) throw new BadCell("may have been rounded by a spreadsheet. Write all its digits");
  if (!second || second.value === first.value) return first.value;
  // Beside 19.90, 1,200 is twelve hundred. 1.200 is still in doubt: that file's numbers have two decimals, not three.
  const thousands = [first, second].find(
    ({ mark }) => mark === implied && !text.includes(mark === "point" ? "." : ","),
  );
  if (thousands) return thousands.value;
  throw new BadCell(`could be ${first.value} or ${second.value}. Pass --decimal point or --decimal comma`);
}

export function readPrice(text: string, notation: Notation): string {
  if (!notation.cents) return readNumber(text, 2, notation);
  const cents = readNumber(text, 0, notation);
  // 19.00 is a whole number too, but whoever wrote it did not mean 19 cents.
  if (!/^\d+$/.test(cents) || /[.,]\d\d?(?!\d)/.test(text)) throw new BadCell("is not a whole number of cents");
  return cents.padStart(3, "0").replace(/\d\d$/, ".$&");
}
