// Decides which column has which role.
import { UsageError } from "../../../cli/src/index.ts";
import { REQUIRED } from "../../../functions/src/index.ts";
import { COLUMNS, type Column, listed, shown } from "../row.ts";
import { fieldNamed, ID_ROLES, plain, ROLES, type Role, ranksOf } from "./headings.ts";
import type { CsvRecord } from "./records.ts";

export const FIELDS = ["id", ...REQUIRED, "category", "description"] as const;
type Field = (typeof FIELDS)[number];

/** The heading that `--column` gave for a field. An empty one leaves the field out. */
export type GivenColumns = Partial<Record<Field, string>>;

/** The columns of each role, the best first. */
type Columns = Record<Role, readonly number[]>;

export interface Layout {
  readonly headings: readonly string[];
  readonly columns: Columns;
  /** Whether the header uses the product's own names, so that each row is one product, just as it is written. */
  readonly literal: boolean;
}

/** Only one column can be meant for these. For any other, a blank cell gives way to the next column. */
const SINGLE = ["id", ...REQUIRED] as const;
const MAX_HEADINGS_SHOWN = 20;

export function roleOf(field: Column): Role {
  return field === "id" ? "sku" : field;
}

/** `findFilled` reads the file for the columns that hold anything. It is called only to choose between equals. */
export async function layoutOf(
  { cells, line }: CsvRecord,
  given: GivenColumns,
  findFilled: () => Promise<ReadonlySet<number>>,
): Promise<Layout> {
  const headings = cells.map((cell) => cell.trim());
  const columns = columnsByTable(headings);
  const ownNames = headings.map(fieldNamed);
  const usesOwnNames =
    ownNames.includes("id") && REQUIRED.every((field) => ownNames.includes(field) || columns[field].length === 0);
  const literal = usesOwnNames && SINGLE.every((field) => !given[field]);

  if (literal) for (const role of ROLES) columns[role] = [];
  for (const field of literal ? COLUMNS : usesOwnNames ? SINGLE : []) {
    columns[roleOf(field)] = columnsWhere(ownNames, (name) => name === field);
  }
  const regularPrice = columns.price;
  for (const field of FIELDS) {
    const heading = given[field];
    if (heading !== undefined) columns[roleOf(field)] = heading ? [columnGiven(headings, line, field, heading)] : [];
  }
  // A shop that groups its rows by a handle lets the merchant write any "Type", such as "Video".
  if (columns.handle.length > 0) columns.kind = columns.kind.filter((column) => !columns.category.includes(column));
  if (usesOwnNames || given.id) [columns.variantId, columns.productId] = [[], []];

  for (const field of literal ? FIELDS : SINGLE) {
    const equals = columns[roleOf(field)];
    if (equals.length < 2) continue;
    const filled = await findFilled();
    const [chosen = equals[0] as number, ...others] = equals.filter((column) => filled.has(column));
    if (others.length > 0)
      throw cannotChoose(
        line,
        field,
        [chosen, ...others].map((column) => headings[column] ?? ""),
      );
    columns[roleOf(field)] = [chosen];
  }
  // Most rows have no sale price, and sell at the regular one.
  if (regularPrice.length === 1 && columns.price.some((column) => columns.salePrice.includes(column))) {
    columns.price = [...columns.price, ...regularPrice];
  }

  const layout = { headings, columns, literal };
  checkNoneMissed(layout, line, given);
  return layout;
}

function columnsWhere<T>(cells: readonly T[], fits: (cell: T) => boolean): number[] {
  return cells.flatMap((cell, column) => (fits(cell) ? column : []));
}

function columnsByTable(headings: readonly string[]): Columns {
  const ranks = headings.map(ranksOf);
  const columnsOf = (role: Role) => {
    const rankOf = (column: number | undefined) => ranks[column ?? -1]?.get(role) ?? 0;
    // By number, so that Option 1 comes before Option 2 however the columns were moved.
    const numberOf = (column: number) => Number(/\d+/.exec(headings[column] ?? "")?.[0] ?? 0);
    const fitting = columnsWhere(ranks, (roles) => roles.has(role));
    fitting.sort((a, b) => rankOf(a) - rankOf(b) || numberOf(a) - numberOf(b));
    const isSingle = SINGLE.some((field) => roleOf(field) === role);
    return isSingle ? fitting.filter((column) => rankOf(column) === rankOf(fitting[0])) : fitting;
  };
  return Object.fromEntries(ROLES.map((role) => [role, columnsOf(role)])) as Record<Role, number[]>;
}

function columnGiven(headings: readonly string[], line: number, field: Field, heading: string): number {
  const exact = columnsWhere(headings, (other) => other === heading);
  const [column, another] =
    exact.length > 0 ? exact : columnsWhere(headings, (other) => plain(other) === plain(heading));
  if (another !== undefined) throw new UsageError(`Line ${line} has two columns ${shown(heading)}. Rename one.`);
  if (column !== undefined) return column;
  throw new UsageError(`Line ${line} has no column ${shown(heading)} for ${field}. It has ${headingList(headings)}.`);
}

function cannotChoose(line: number, field: Field, headings: readonly string[]): UsageError {
  const [plainest] = headings.toSorted((a, b) => a.length - b.length);
  const amount = headings.length === 2 ? "two" : headings.length;
  return new UsageError(
    `Line ${line} has ${amount} columns for ${field}: ${headingList(headings)}. ` +
      `Choose one, as in --column ${field}=${shown(plainest)}.`,
  );
}

/** A field may go without a column, but not while a column that was not understood could be the one. */
function checkNoneMissed(layout: Layout, line: number, given: GivenColumns): void {
  const { headings, columns, literal } = layout;
  const unused = unusedHeadings(layout);
  const absent = (field: Field) => columns[roleOf(field)].length === 0 && given[field] === undefined;
  // Many shops export no stock, so only a heading that looks like the word raises a doubt.
  const likeStock = (heading: string) => /stock/i.test(heading) || [...plain(heading)].sort().join("") === "ckost";
  const missed = [
    ...(ID_ROLES.every((role) => columns[role].length === 0) ? ["id"] : []),
    ...(["name", "price"] as const).filter((field) => absent(field) && unused.length > 0),
    ...(literal && absent("stock") && unused.some(likeStock) ? ["stock"] : []),
  ];
  if (missed.length === 0) return;

  const others = unused.length > 0 ? unused : headings;
  const options = missed.map((field) => `--column ${field}="<heading>"`).join(" ");
  const without = missed.includes("id") ? "" : ` To leave a field as it is, give no heading: --column ${missed[0]}=`;
  throw new UsageError(
    `Line ${line} has no column for ${missed.join(" or ")}, but has ${headingList(others)}. Pass ${options}.${without}`,
  );
}

function unusedHeadings({ headings, columns }: Layout): string[] {
  const used = new Set(Object.values(columns).flat());
  return headings.filter((heading, column) => heading && !used.has(column));
}

/** Those that hold "price" come first, since a long list is cut short and they matter most. */
function headingList(headings: readonly string[]): string {
  const prices = headings.filter((heading) => /price/i.test(heading));
  return listed([...new Set([...prices, ...headings])].map(shown), MAX_HEADINGS_SHOWN);
}

/** Lines that tell the operator which column became which field. */
export function describeLayout(layout: Layout): string[] {
  const { headings, columns } = layout;
  const sourcesOf = (field: Field) => {
    const sources = field === "id" ? ID_ROLES.flatMap((role) => columns[role]) : columns[field];
    return [...new Set(sources)].map((column) => shown(headings[column])).join(", or else ");
  };
  const noStock = 'no column, so a new product gets 0. If there is one, pass --column stock="<heading>"';
  const lines = FIELDS.map((field) => `  ${field}: ${sourcesOf(field) || (field === "stock" ? noStock : "no column")}`);
  const unused = unusedHeadings(layout);
  return ["Columns:", ...lines, ...(unused.length > 0 ? [`Ignoring ${headingList(unused)}.`] : [])];
}
