import { hash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { openShop } from "../api/shop.ts";
import { HEADER, openDesk } from "./desk.ts";
import { SHOP_EXPORTS } from "./shop-exports.ts";

const { services } = await openShop();

const products = [
  { id: "00123", name: "Café table", price: 1259.5, stock: 1200 },
  { id: "nail", name: '5" nail', price: 0.1, stock: 3 },
];
const clean = `${HEADER}\n00123,Café table,1259.50,1200\nnail,"5"" nail",0.10,3\n`;

describe("a file loads as the clean one does", () => {
  test.each([
    ["clean", clean],
    ["with a byte order mark and Windows line ends", `\ufeff${clean.replaceAll("\n", "\r\n")}`],
    ["with old Mac line ends", clean.replaceAll("\n", "\r")],
    [
      "with tabs and a bare quote",
      'id\t\tname\tprice\tstock\n00123\t\tCafé table\t1259.5\t1200\nnail\t\t5" nail\t.1\t3',
    ],
    ["with sep=", `sep=~\n${clean.replaceAll(",", "~")}`],
    ["under titles", `"Spring" prices, 2027\n\n,,,\n${clean}`],
    ["with blank rows and columns", `,${clean.replaceAll("\n", ",\n,,,,,\n  \n,")}`],
    ["with a spelt-out header", clean.replace(HEADER, " ID , Name,Price (€),STOCK ")],
    ["in German", 'id;name;price;stock\n00123;Café table;1.259,50 €;1.200\nnail;"5"" nail";0,10 €;3'],
    ["in American", `${HEADER}\n"=""00123""", Café table, "$1,259.50", "1,200"\nnail,"5"" nail",$0.10,3.0`],
    ["joined to itself", clean + clean],
  ])("%s", async (_, content) => {
    const desk = await openDesk(services);
    expect(await desk.load(content)).toMatchObject({ code: 0, created: 2 });
    expect(await desk.products()).toEqual(products);
  });

  test("in a named encoding", async () => {
    const desk = await openDesk(services);
    const refused = await desk.load(Buffer.from(clean, "latin1"));
    expect(refused).toMatchObject({ code: 2, err: expect.stringContaining("--encoding windows-1252") });
    expect(await desk.command("import in.csv --encoding windows-1252")).toMatchObject({ code: 0, created: 2 });
    const utf16 = Buffer.from(`\ufeff${clean}`, "utf16le");
    expect(await desk.load(utf16, "--encoding utf-16le")).toMatchObject({ code: 0, unchanged: 2 });
    expect(await desk.products()).toEqual(products);
  });
});

test("each bad row is named by its line, and the good ones load", async () => {
  const desk = await openDesk(services);
  const rows = [
    "Prices",
    HEADER,
    'good,"Two\r\nlines",1,1',
    "",
    "1.23E+11,Barcode,1,1",
    "a,,n/a,-1",
    'b,Sofa,"1,200",1',
    "c,Mug,19,90,4",
    "d,#REF!,1,1",
    "twice,One,1,1",
    "twice,Other,1,1",
    "also-good,Last,2,2",
    "swapped,Mug,4,$19",
  ];
  const { err, ...result } = await desk.load(rows.join("\r\n"));
  expect(result).toMatchObject({ code: 1, created: 2, refused: 8 });
  expect(err.split("\n").filter((line) => line.startsWith("line"))).toEqual([
    expect.stringMatching(/^line 6: id "1.23E\+11" .*rounded.*as text/),
    expect.stringMatching(/^line 7: name is empty; price "n\/a" must be .*; stock "-1" must be/),
    expect.stringMatching(/^line 8: price "1,200" could be 1200 or 1.2. Pass --decimal/),
    expect.stringMatching(/^line 9: has 5 cells where the header has 4/),
    expect.stringMatching(/^line 10: name "#REF!" is a spreadsheet's error/),
    expect.stringMatching(/^line 11: id "twice" is on lines 11, 12, which differ/),
    expect.stringMatching(/^line 12: id "twice"/),
    expect.stringMatching(/^line 14: stock "\$19" is an amount of money/),
  ]);
  expect((await desk.products()).map(({ id }) => id)).toEqual(["also-good", "good"]);
});

test.each([
  ['a,"Open,1,1', 'b,"Nail",2,2'],
  ['a,"Open,1,1', "b,Nail,2,2"],
  ['a,"Open,1,1', 'b,Nail 5",2,2'],
  ['a,Mug,1,"1', 'b,Nail 5",2,2'],
  ['a,"Big, bold" mug,1,1', "b,Nail,2,2"],
  ['a,"5" nail",1,1', "b,Nail,2,2"],
])("the stray quote in %s costs only that row, above %s", async (bad, good) => {
  const desk = await openDesk(services);
  const result = await desk.load([HEADER, bad, good, "c,Last,3,3"].join("\n"));
  expect(result).toMatchObject({ code: 1, refused: 1, err: expect.stringContaining("line 2: has a quote") });
  expect(await desk.products()).toMatchObject([
    { id: "b", price: 2 },
    { id: "c", price: 3 },
  ]);
});

test("quotes that come in pairs are part of the text", async () => {
  const desk = await openDesk(services);
  expect(await desk.load(`${HEADER}\na,"Best" mug,1,1`)).toMatchObject({ code: 0 });
  expect(await desk.products()).toEqual([{ id: "a", name: '"Best" mug', price: 1, stock: 1 }]);
});

test("JSON lines obey the API's schema", async () => {
  const desk = await openDesk(services);
  const good = '{"id":7,"name":"Mug","price":"1.5","stock":1}';
  const lines = [good, "", '{"id":"a","prize":1}', '{"id":', "null", '{"id":"b","price":1}', '{"id":"\\u001b[2J"}'];
  const { err, ...result } = await desk.load(lines.join("\r\n"), "", "in.jsonl");
  expect(result).toMatchObject({ code: 1, created: 1, refused: 5 });
  expect(err).toMatch(/line 3: prize 1 is not one of.*\nline 4: is not valid JSON.*\nline 5: must be a JSON object/);
  expect(err).toContain('line 6: No product has the id "b", and making one also takes name\n');
  expect(err).not.toContain("\u001b");
  expect(await desk.products()).toEqual([{ id: "7", name: "Mug", price: 1.5, stock: 1 }]);
});

test.each([
  ["in.csv", "", "empty"],
  ["in.csv", HEADER, "no products"],
  ["in.csv", "Nr;Name;Price\na,b,1", 'no column for id, but has "Nr". Pass --column id="<heading>".'],
  ["in.csv", "Liste\nNr;Ware;VK\na;b;1", 'Line 2 has no column for id or name or price, but has "Nr", "Ware"'],
  ["in.csv", "id,name,price,stcok\na,b,1,1", "no column for stock"],
  ["in.csv", "SKU,Title,Price USD,Price Europe [EUR]\na,b,1,2", '--column price="Price USD"'],
  ["in.csv", "SKU,Title,Price per 100 (USD)\na,b,1", "no column for price"],
  ["in.csv", "SKU,Name,Price (tax excl.),Price (tax incl.)\na,b,1,2", "two columns for price"],
  ["in.csv", "SKU,Name,Price,Current Quantity A,Current Quantity B\na,b,1,2,3", "two columns for stock"],
  ["in.csv", "SKU,TITLE,PRICE,CURRENCY_CODE\na,A,1,USD\nb,B,1,JPY", '"USD" on line 2 and "JPY" on line 3'],
  ["in.csv", "id,name,prcie,stock\na,b,1,1", 'no column for price, but has "prcie"'],
  ["in.csv", "id,name,Price (cents),stock\na,b,1,1", "no column for price"],
  ["in.csv", "id,name,price,Stock (€)\na,b,1,1", "no column for stock"],
  ["in.csv", "id,price,Price\na,1,2", "two columns for price"],
  ["in.csv", `${HEADER}\na,A,$1,1\nb,B,€1,1`, '"$1" on line 2 and "€1" on line 3'],
  ["in.csv", () => `${clean}a,${"x".repeat(1_500_000)},1,1`, "line 4 is over 1 MB"],
  ["in.csv", () => `${clean}${",".repeat(3_000_000)}`, "line 4 is over 1 MB"],
  ["in.csv", () => HEADER + ",".repeat(20_000), "over 16,384 columns"],
  ["in.jsonl", () => "x".repeat(1_500_000), "Line 1 is over 1 MB"],
  ["in.json", '[\n{"id":"a","name":"A","price":1,"stock":1}\n]', "one product on each line"],
  ["in.xlsx", "PK", "CSV UTF-8"],
])("a fault of the whole file changes nothing (%#)", async (name, content, message) => {
  const desk = await openDesk(services);
  const result = await desk.load(typeof content === "string" ? content : content(), "", name);
  expect(result).toEqual({ code: 2, err: expect.stringContaining(message) });
  expect(await desk.items()).toEqual([]);
});

test("a blank cell removes an optional field, and a missing column leaves it", async () => {
  const desk = await openDesk(services);
  const first = await desk.load(`${HEADER},category,description,Notes\nmug,Mug,1,1,Kitchen,Blue,x`);
  expect(first.err).toContain('Ignoring "Notes"');
  await desk.load("id,price,category\nmug,2,");
  expect(await desk.products()).toEqual([{ id: "mug", name: "Mug", price: 2, stock: 1, description: "Blue" }]);
});

describe("a shop's export", () => {
  const brief = (products) => products.map(({ id, name, price, stock }) => [id, name, price, stock]);

  test.each(Object.entries(SHOP_EXPORTS))("loads from %s", async (_, { lines, products, skipped = 0, also, says }) => {
    const desk = await openDesk(services);
    const result = await desk.load(lines.join("\n"));
    expect(result).toMatchObject({ code: 0, created: products.length, skipped });
    expect(result.err).toContain(says);
    const loaded = await desk.products();
    expect(brief(loaded)).toEqual(products);
    expect(loaded).toContainEqual(expect.objectContaining(also));
  });

  test.each(["Shopify", "WooCommerce"])("from %s gives the same products in another order", async (shop) => {
    const desk = await openDesk(services);
    const { lines, products } = SHOP_EXPORTS[shop];
    await desk.load(lines.join("\n"));
    const reversed = [lines[0], ...lines.slice(1).reverse()].join("\n");
    expect(await desk.load(reversed)).toMatchObject({ code: 0, created: 0, unchanged: products.length });
  });

  test("gives the same product when its columns are moved and its padding is quoted", async () => {
    const desk = await openDesk(services);
    await desk.load("Handle,Title,Body,Option1 Value,Option2 Value,Price\nmug,Mug,Tall ,Red,L,1");
    const moved = `Option2 Value,Option1 Value,Handle,"${"Title".padEnd(300)}",Body,Price,Notes\nL,Red,mug,Mug,"Tall ",1,`;
    expect(await desk.load(moved)).toMatchObject({ created: 0, unchanged: 1 });
  });

  test("never gives a variant the name of the product before its own", async () => {
    const desk = await openDesk(services);
    const rows = ["Mug,,m,1", 'Cup,"S,c1,2', ",M,c2,3", '"Jug,S,j1,4', ",M,j2,5"];
    expect(await desk.load(["name,optionValues,sku,price", ...rows].join("\n"))).toMatchObject({ refused: 3 });
    expect((await desk.products()).map(({ name }) => name)).toEqual(["Cup - M", "Mug"]);
  });

  test("is still refused where a plain list is wrong", async () => {
    const desk = await openDesk(services);
    const rows = ["a,Mug,,1", "b,,1,1", "c,One,1,1", "c,Other,1,1", "1.2E+11,Jug,1,1", ",Total,4,5"];
    expect(await desk.load(["SKU,Name,Price,Stock", ...rows].join("\n"))).toMatchObject({ created: 0, refused: 6 });
  });

  test("keeps apart the SKUs that no id can spell, and cuts text to the API's limits", async () => {
    const desk = await openDesk(services);
    const rows = ["A/1", "A 1", "A-1", "茶", "碗"].map((sku) => `${sku},${"😀".repeat(101)},1,${"x".repeat(8001)}`);
    const result = await desk.load(["SKU,Title,Price,Body", ...rows].join("\n"));
    expect(result).toMatchObject({ code: 0, created: 5, err: expect.stringContaining("description is cut to 8000") });
    const ids = (await desk.products()).map(({ id }) => id);
    expect(ids).toEqual(expect.arrayContaining(["A-1", `A-1-${hash("sha256", "A/1").slice(0, 12)}`]));
  });

  test("leaves a category alone that it has no column for", async () => {
    const desk = await openDesk(services);
    await desk.load(`${HEADER},category\nmug,Mug,1,1,Kitchen`);
    await desk.load("Type,SKU,Regular price\nsimple,mug,2");
    expect(await desk.products()).toMatchObject([{ price: 2, category: "Kitchen" }]);
  });
});

test.each([
  ["id,sku,name,price\na,b,Mug,1", "", { id: "a", stock: 0 }],
  ["id,sku,name,price,Net\na,b,Mug,1,2", "--column price=net", { id: "a", price: 2 }],
  ["Nr;Ware;Preis\na;Mug;1,50", "--column id=Nr --column NAME=Ware --column price=Preis", { id: "a", price: 1.5 }],
  ["SKU,Name,Price EUR,Price USD\na,Mug,1,2", "--column price=Price_USD", { price: 2 }],
  ["SKU,Name,Price EUR,Price USD\na,Mug,,2", "", { price: 2 }],
  ["SKU,Name,Price,Stock\na,Mug,1,5", "--column stock=", { stock: 0 }],
  ["SKU,Name,Price,sale_price\na,Mug,3,2", "--column price=sale_price", { price: 2 }],
  ["SKU,Name,Price,sale_price\na,Mug,3,0.00", "--column price=sale_price", { price: 3 }],
  ["SKU,Name,price_cents\na,Mug,5", "--column price=price_cents", { price: 0.05 }],
  ["SKU,Name,Price\na,Mug,1990", "--cents", { price: 19.9 }],
])("%j loads with %j", async (content, options, product) => {
  const desk = await openDesk(services);
  expect(await desk.load(content, options)).toMatchObject({ code: 0 });
  expect(await desk.products()).toMatchObject([product]);
});

test.each([
  ["--column price=Net", 2, 'no column "Net" for price. It has "Price", "SKU", "Name"'],
  ["--column cost=Price", 2, "one of id, name, price"],
  ["--column id=SKU --column id=Name", 2, "already named"],
  ["--cents", 1, 'price "19.00" is not a whole number of cents'],
])("%s is refused", async (options, code, message) => {
  const desk = await openDesk(services);
  const result = await desk.load("SKU,Name,Price\na,Mug,19.00", options);
  expect(result).toMatchObject({ code, err: expect.stringContaining(message) });
});
