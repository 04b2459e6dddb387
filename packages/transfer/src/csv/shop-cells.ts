// Reads what shops write in their cells, where that is not what the API would take.
import { bareId } from "../cells.ts";
import { listsCategories, type Role } from "./headings.ts";
import type { Layout } from "./layout.ts";
import type { CsvRecord } from "./records.ts";

const GROUP_KIND = /^(variable|grouped|configurable|bundle|image|media|video)(,|$)/i;
const OTHER_KIND = /^(simple|variation|variant|product|sku|rule|virtual|downloadable|external|physical|digital)(,|$)/i;
const NO_OPTION = /^default( title| variant| option( value)?)?$/i;
/** Square's name for an item's only variation. As an option it is a fit or a size. */
const NO_VARIANT_NAME = /^regular$/i;
/** BigCommerce's older export puts a variant's options where the name goes, as in [RB]Color=Green. */
const OPTIONS_AS_NAME = /^\[[A-Z]{1,2}\](?=[^=]+=)/;
const ZERO = /^[0.,]+$/;

/** One record, by the roles of its columns. */
export class ShopCells {
  readonly #cells: CsvRecord["cells"];
  readonly #layout: Layout;

  constructor(cells: CsvRecord["cells"], layout: Layout) {
    this.#cells = cells.map((cell) => cell.trim());
    this.#layout = layout;
  }

  /** The role's first cell that is not blank, or else "". Undefined if the record has no cell for it. */
  text(role: Role): string | undefined {
    return firstFilled(this.#all(role));
  }

  /** An id, a SKU or a handle, or else "". */
  code(role: Role): string {
    return bareId(this.text(role) ?? "").normalize();
  }

  get name(): string | undefined {
    const name = this.text("name");
    return name && OPTIONS_AS_NAME.test(name) ? "" : name;
  }

  /** WooCommerce, known by its columns for a row's kind and parent, spells a line break \n, and those two signs \\n. */
  get description(): string | undefined {
    const description = this.text("description");
    if (!this.kind || this.text("parent") === undefined) return description;
    return description?.replace(/\\\\n|\r?\\n/g, (spelt) => (spelt.startsWith("\\\\") ? "\\n" : "\n"));
  }

  /** Where a sale price comes before the regular one, a zero means that there is no sale. */
  get price(): string | undefined {
    const prices = this.#all("price");
    const price = prices.find((cell) => cell && !ZERO.test(cell)) ?? prices.at(-1);
    return price?.toLowerCase() === "variable" ? "" : price;
  }

  /** Whether the role has an amount other than zero. */
  hasAmount(role: Role): boolean {
    return this.#all(role).some((cell) => cell && !ZERO.test(cell));
  }

  /** "group" also stands for an image: neither is for sale. Undefined unless the row names a kind that shops use. */
  get kind(): "group" | "other" | undefined {
    const kinds = this.#all("kind");
    if (kinds.some((kind) => GROUP_KIND.test(kind))) return "group";
    return kinds.some((kind) => OTHER_KIND.test(kind)) ? "other" : undefined;
  }

  /** The first of a list. Some shops keep a category under "Type", and others the row's kind, which is none. */
  get category(): string | undefined {
    const { columns, headings } = this.#layout;
    const categories = columns.category.map((column) => {
      const cell = this.#cells[column];
      if (!cell) return cell;
      if (columns.kind.includes(column) && (GROUP_KIND.test(cell) || OTHER_KIND.test(cell))) return undefined;
      const isList = listsCategories(headings[column] ?? "");
      return isList ? cell.split(/;|(?<!\\),/, 1)[0]?.replaceAll("\\,", ",") : cell;
    });
    return firstFilled(categories.filter((category) => category !== undefined));
  }

  get options(): string[] {
    const sources = [
      this.#all("options"),
      this.text("parent") ? this.#all("attributes") : [],
      this.#all("variantName")
        .slice(0, 1)
        .filter((name) => !NO_VARIANT_NAME.test(name)),
      this.#all("name").flatMap((name) => (OPTIONS_AS_NAME.test(name) ? name.replace(/\[[A-Z]+\]/g, "") : [])),
    ];
    const options = sources.map((cells) => cells.flatMap(optionsIn)).find((found) => found.length > 0) ?? [];
    // A product's own row may list the choices of all its variants.
    if (this.name && options.some((option) => option.includes(";"))) return [];
    return options.every((option) => NO_OPTION.test(option)) ? [] : options;
  }

  #all(role: Role): string[] {
    return this.#layout.columns[role].map((column) => this.#cells[column]).filter((cell) => cell !== undefined);
  }
}

function firstFilled(cells: readonly string[]): string | undefined {
  return cells.find(Boolean) ?? (cells.length > 0 ? "" : undefined);
}

/** Takes "13 inch|8GB", "#FFFFFF:White" and "Type=Swatch|Name=Color|Value=Red[#f00]". */
function optionsIn(cell: string): string[] {
  const values = cell.includes("|Value=") ? cell.match(/(?<=\|Value=).+?(?=\[|Type=|$)/gm) : cell.split("|");
  return (values ?? []).map((value) => value.trim().replace(/^#\w{6}:/, "")).filter(Boolean);
}
