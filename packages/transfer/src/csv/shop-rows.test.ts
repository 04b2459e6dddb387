import { expect, test } from "vitest";
import { openCsv } from "./rows.ts";

/** The cells that each row gives its product, or its fault, or "skipped". */
async function read(...lines) {
  async function* text() {
    yield lines.join("\n");
  }
  const { rowsOf } = await openCsv(text, {}, () => {});
  return (await Array.fromAsync(rowsOf(text()))).map(
    ({ values, skipped, fault }) => fault ?? (skipped ? "skipped" : values),
  );
}

test.each([
  "ID,Type,SKU,Name,Description,Stock,Sale price,Regular price,Categories,Parent,Attribute 1 value(s)",
  "ID,Typ,Artikelnummer,Name,Beschreibung,Bestand,Angebotspreis,Regulärer Preis,Kategorien,Übergeordnetes Produkt,Attribut 1 Wert(e)",
  "ID,Type,UGS,Nom,Description,Stock,Tarif promo,Tarif régulier,Catégories,Parent,Valeur(s) de l’attribut 1 ",
  "ID,Tipo,SKU,Nombre,Descripción,Inventario,Precio rebajado,Precio normal,Categorías,Superior,Valor(es) del atributo 1",
  "ID,Tipo,COD,Nome,Descrizione,Magazzino,Prezzo in offerta,Prezzo di listino,Categorie,Genitore,Valore dell'attributo 1",
  "ID,Type,Artikelnummer,Naam,Beschrijving,Voorraad,Actieprijs,Reguliere prijs,Categorieën,Hoofd,Attribuut 1 waarde(n)",
  "ID,Tipo,SKU,Nome,Descrição,Estoque,Preço promocional,Preço,Categorias,Ascendente,Valores do atributo 1",
])("WooCommerce gives the same product in each language: %s", async (header) => {
  const rows = await read(
    header,
    '11,variable,AP,Apron,"Linen\r\\nC:\\\\new",,,,"Cloth, Gifts",,"Red, Blue"',
    "12,variation,AP-R,Apron,,4,15,20,,AP,Red",
  );
  const description = "Linen\nC:\\new";
  expect(rows).toEqual([
    "skipped",
    { id: "AP-R", name: "Apron - Red", price: "20", stock: "4", category: "Cloth", description },
  ]);
});

test("another shop's backslashes stay as they are", async () => {
  expect(await read("SKU,Name,Price,Description", "a,Disk,1,C:\\new")).toMatchObject([{ description: "C:\\new" }]);
});

test("a merchant's own words for a type or an option are not taken for the shop's", async () => {
  const rows = await read(
    "Handle,Title,Type,Option1 Value,Variant Price",
    "clip,Clip,Video,Default Title,0.00",
    "jeans,Jeans,Bundle,Regular,50.00",
  );
  expect(rows).toMatchObject([
    { id: "clip", price: "0.00", category: "Video" },
    { id: "jeans_regular", name: "Jeans - Regular", category: "Bundle" },
  ]);
});

test("a variant finds its product in either Unicode form, and is told if the file lacks it", async () => {
  const rows = await read("Handle,Title,Option1 Value,Price", "caf\u00e9,Cup,S,1", "cafe\u0301,,L,2", "jug,,L,3");
  expect(rows).toMatchObject([{ name: "Cup - S" }, { name: "Cup - L" }, expect.stringContaining('its product "jug"')]);
});

test("a store view's own price does not cost the product", async () => {
  const rows = await read("sku,store_view_code,name,price", "jug,,Jug,9", "jug,de,Krug,8", "pot,de,Topf,5");
  expect(rows).toMatchObject([{ id: "jug", name: "Jug", price: "9" }, "skipped", { id: "pot" }]);
});

test("a rule on a price is no product", async () => {
  const rows = await read("Item Type,Product Name,Product Code/SKU,Price", "Product,Jug,J,9", "  Rule,,J,[ADD]2.00");
  expect(rows).toMatchObject([{ id: "J", price: "9" }, "skipped"]);
});

test.each([
  ["Price tax excluded", "16.583333", "16.58"],
  ["Price (tax excl.)", "9.995000", "10.00"],
  ["Prix HT", "1,0050", "1,01"],
  ["Price tax excluded", "1.234", "1.234"],
  ["Price tax excluded", "0.004000", "0.004000"],
  ["Price", "16.583333", "16.583333"],
])("only a price without tax is rounded: under %s, %s gives %s", async (heading, cell, price) => {
  expect(await read(`Reference;Name;${heading}`, `a;Mug;${cell}`)).toMatchObject([{ price }]);
});

test("an id comes before a slug, which changes with the name", async () => {
  expect(await read("id,title,slug,price", "7,Tea,tea,3")).toMatchObject([{ id: "7" }]);
});

test("an item that Square has given no token yet is known by its name", async () => {
  const rows = await read("Token,Item Name,Variation Name,Price", ",Tea,Regular,3");
  expect(rows).toMatchObject([{ id: "Tea", name: "Tea" }]);
});

test.each(["sell_on_google_quantity", "quantity_to_sell_on_facebook", "Inventory count", "Available stock"])(
  "%s is a stock",
  async (heading) => {
    expect(await read(`id,title,price,${heading}`, "a,Mug,15.00 USD,4")).toMatchObject([{ stock: "4" }]);
  },
);

test.each(["Available (not editable)", "Qty Available", "Available stock"])(
  "%s is the stock, and not what is on hand",
  async (heading) => {
    expect(await read(`SKU,Name,Price,On hand,${heading}`, "jug,Jug,9,7,5")).toMatchObject([{ stock: "5" }]);
  },
);
