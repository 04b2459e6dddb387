// The one table of what shops call their columns.
import { withoutCurrency } from "../numbers.ts";
import { COLUMNS, type Column } from "../row.ts";

/**
 * For each role that a column can have, patterns of its heading from the best to the worst. The alternatives within one
 * pattern are equally good. Case, accents, spaces and punctuation do not matter, and ¤ stands for a currency.
 * Shops translate their headings, so German, French, Spanish, Italian, Dutch and Portuguese follow the English.
 */
const HEADINGS = {
  sku: [
    "(variant|product|item|seller)? sku|product code sku",
    "(product|item|article|stock) (code|number|no)|reference|custom label( sku)?",
    "code|part number",
    "artikel (nummer|nr)|ugs|referencia|riferimento|cod|ref",
  ],
  variantId: ["variant id|token"],
  productId: ["id", "(product|item|listing) id"],
  name: [
    "name",
    "title",
    "(product|item) (name|title)|post title",
    "product",
    "item",
    "nom|nombre|nome|naam",
    "(artikel|produkt) name|bezeichnung|titel|titre|titulo|titolo",
  ],
  price: [
    "price",
    "(regular|variant) price ¤?|price ¤|price (tax )?(ex|in)(c|cl|cluded|cluding)( tax| vat)?|.+ channel price amount",
    "(product|item|base|selling|sales|start|current) price ¤?|price regular",
    "(unit|retail|list) price ¤?",
    "(preis|prix|precio|prezzo|prijs|preco) ¤?|(prix|montant) (ht|ttc)|preis (netto|brutto)|(netto|brutto) preis",
    "regularer preis|tarif regulier|precio normal|prezzo di listino|(reguliere|normale) prijs|preco normal",
  ],
  stock: [
    "stock",
    "(variant )?(inventory|stock) (qty|quantity)|(current )?stock( level| on hand| count)?|current quantity.*|.+ warehouse quantity",
    "quantity|qty|inventory|(quantity|qty|units) (available|in stock)|available (quantity|qty|not editable)",
    "inventory (count|level)|(available|total) stock|stock available|(product|variant) (stock|quantity|qty)",
    // It counts units that are sold but not yet sent, so any column of what is available is better.
    "(quantity |qty )?on hand",
    "sell on google quantity|quantity to sell on facebook",
    "(lager)? bestand|inventario|magazzino|voorraad|estoque",
    "lager|existencias|menge|quantite|cantidad|quantita|aantal|quantidade",
  ],
  category: [
    "category",
    "(product )?categories( x,y,z)?",
    "product category( 1)?|category name|category slugs",
    "collection|product collection title",
    "kategorien?|categorie|categorieen|categorias?",
    "(product |custom product )?type",
    "google product category",
  ],
  description: [
    "description",
    "body( html)?|(product|item|plain|long) description|post content",
    "beschreibung|descripcion|descrizione|beschrijving|descricao",
    "short description|summary",
    "kurzbeschreibung|description courte|descripcion corta|breve descrizione|korte beschrijving|descricao curta",
  ],
  createTime: ["create time"],
  updateTime: ["update time"],

  /** What the rows of one product share. */
  handle: ["(url |product )?handle( id)?", "slug"],
  /** The SKU or id of a variant's product. */
  parent: ["parent( sku| id)?", "ubergeordnetes produkt|superior|genitore|hoofd|ascendente|pai"],
  /** What sets a variant apart, such as its size. */
  options: ["(variant )?option \\d value|option value \\d|option values|product option (choices|description) \\d"],
  /** All of a variant's options in one cell. */
  variantName: ["variation name|variant (title|name)", "options|(relationship|variation) details"],
  /** The options of a row that has a parent. In other rows they only describe the product. */
  attributes: [
    "attribute \\d+ values?|attribuu?t \\d+ (werte|waarden)|val(eurs|ores|ore|ori) (de l|del|dell|do) att?ributo? \\d+",
  ],
  /** Whether the row is a product, a group of them, a variant or an image. */
  kind: ["field type|item( type)?", "(product )?type", "typ|tipo"],
  /** Set in a row that repeats the one above for one of a shop's fronts. */
  storeView: ["store view code"],
  status: [
    "(product )?status",
    "published( on online store)?|(is )?visible",
    "veroffentlicht|publie|publicado|pubblicato|gepubliceerd",
  ],
  currency: ["currency( code)?"],
  salePrice: [
    "(sale|special) price|price sale",
    "angebotspreis|tarif promo|precio rebajado|prezzo in offerta|actieprijs|preco promocional",
  ],
  discount: ["discount (amount|percent|value)"],
} satisfies Record<string, string[]>;

export type Role = keyof typeof HEADINGS;
export const ROLES = Object.keys(HEADINGS) as Role[];
/** Those that a row's id can come from, the best first. */
export const ID_ROLES = ["sku", "variantId", "productId", "handle"] as const;

/** No heading in the table comes near this, and a whole line that is taken for one must not take long to match. */
const MAX_HEADING_LENGTH = 200;

/** As in "Price North America [USD]". */
const REGION = /(?<=PRICE) .+(?=\[[A-Z]{3}\]$)/;

const PATTERNS = new Map(
  ROLES.map((role) => [role, HEADINGS[role].map((source) => new RegExp(`^(?:${source.replaceAll(" ", "")})$`))]),
);

export function plain(heading: string): string {
  return heading
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\[non editable\]|[\s"'’*:#./()[\]_\p{Cf}-]|[\u0300-\u036f]/gu, "");
}

/** For each role that the heading can have, how well it fits. The best rank is 0. */
export function ranksOf(heading: string): Map<Role, number> {
  const ranks = new Map<Role, number>();
  if (heading.length > MAX_HEADING_LENGTH) return ranks;
  const [name, bare] = [plain(heading), plain(withoutCurrency(heading.toUpperCase().replace(REGION, " ")))];
  const spellings = bare === name ? [name] : [name, `${bare}¤`];
  for (const [role, patterns] of PATTERNS) {
    const rank = patterns.findIndex((pattern) => spellings.some((spelling) => pattern.test(spelling)));
    if (rank >= 0) ranks.set(role, rank);
  }
  return ranks;
}

/** The field whose own name this is. "Price (€)" is the price, but "Price (cents)" is not. */
export function fieldNamed(heading: string): Column | undefined {
  const name = plain(heading);
  const field = COLUMNS.find((known) => known.toLowerCase() === name);
  return field ?? (plain(withoutCurrency(heading)) === "price" ? "price" : undefined);
}

/** Whether the column is one that lists several categories. */
export function listsCategories(heading: string): boolean {
  return /categories|slugs|^(collection|kategorien|categorie(en)?|categorias)$/.test(plain(heading));
}

export function excludesTax(heading: string): boolean {
  return /exc(l|luded|luding)?(tax|vat)?$|^(prix|montant)ht$|netto/.test(plain(heading));
}

export function inCents(heading: string): boolean {
  const words = heading
    .replace(/(?<=[a-z])(?=[A-Z])|(?<=price)/g, " ")
    .toLowerCase()
    .split(/[^a-z]+/);
  return words.some((word) => ["cent", "cents", "pence", "minor"].includes(word));
}
