import { parse } from "csv-parse/sync";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { mug, openShop } from "../api/shop.ts";
import { manyRows, openDesk } from "./desk.ts";

// The commands begin with the default trust, and a container with another would not match them.
const shop = await openShop({ trust: "2s" });
const { services } = shop;

const pieces = [..."=+-@'\",;\t\r\n \u00a0\ufeff\0é😀a1＝", "\r\n", "#N/A", "e\u0301"];
const texts = [
  ...["", "'", "=1+1", "'=1+1", " =cmd|' /C calc'!A0", "#REF!", "'Tis"],
  ...(await fc.sample(fc.string({ unit: fc.constantFrom(...pieces), maxLength: 5 }), { seed: 1, numRuns: 80 })),
];
const ids = ["00123", "400638133393", "1E5", "1.23E11", "1-2", "MAR1", "true", "id"];
const awkward = texts.map((text, i) => ({
  id: ids[i] ?? `p${i}`,
  name: text.trim() || "name",
  price: [0, 0.1, 1234, 99999999.99][i % 4],
  stock: [0, 1200, Number.MAX_SAFE_INTEGER][i % 3],
  category: text.trim() || undefined,
  description: i % 10 === 9 ? undefined : text,
}));

test.each(["csv", "tsv", "jsonl"])("%s comes back exactly", async (format) => {
  const [source, copy] = [await openDesk(services), await openDesk(services)];
  const lines = awkward.map((product) => JSON.stringify(product)).join("\n");
  expect(await source.load(lines, "", "in.jsonl")).toMatchObject({ code: 0 });
  expect(await source.command(`export out.${format} --rate 200`)).toMatchObject({
    code: 0,
    exported: awkward.length,
    err: "",
  });
  const file = source.read(`out.${format}`);

  expect(await source.command(`import out.${format}`)).toMatchObject({ code: 0, unchanged: awkward.length });
  expect(await copy.load(file, "", `in.${format}`)).toMatchObject({ code: 0 });
  expect(await copy.products()).toEqual(awkward.toSorted((a, b) => (a.id < b.id ? -1 : 1)));
  if (format !== "csv") return;
  const cells = parse(file, { bom: true }).flat();
  expect(cells.filter((cell) => /^\s*[=+\-@]|^[\t\r]/.test(cell))).toEqual([]);
  expect(cells).toEqual(expect.arrayContaining(["'00123", "'400638133393", "'1E5", "'MAR1", "'Tis"]));
});

test("export then import lists the items that are older than the list", async () => {
  const [desk, api] = [await openDesk(services, shop.table), shop.container()];
  await shop.putOutside({ id: "old", ...mug });
  await shop.putOutside({ id: "odd", ...mug, price: 1.005 });
  expect((await api("GET", "/products")).json.items).toEqual([]);

  const exported = await desk.command("export all.csv");
  expect(exported).toMatchObject({ code: 0, err: expect.stringMatching(/"odd" needs mending.*price "1.005"/) });
  expect(await desk.command("import all.csv")).toMatchObject({ code: 1, updated: 1, refused: 1 });
  expect((await api("GET", "/products")).json.items).toMatchObject([{ id: "old", price: "19.90" }]);
});

test("a file is replaced only when asked, even one that appears meanwhile", async () => {
  const desk = await openDesk(services);
  await desk.load(manyRows(1));
  expect(await desk.command("export in.csv")).toEqual({ code: 2, err: expect.stringContaining("exists") });
  expect(desk.read("in.csv")).toBe(manyRows(1));
  expect(await desk.command("export in.csv --yes")).toMatchObject({ code: 0 });
  expect(desk.read("in.csv")).toContain("updateTime");

  const scan = services.table.hold("Scan");
  const exporting = desk.command("export new.csv");
  await scan.reached;
  desk.save("new.csv", "mine");
  scan.release();
  expect([(await exporting).code, desk.read("new.csv")]).toEqual([3, "mine"]);
});

test("a stopped export leaves no file, and resumes to the same bytes", async () => {
  const desk = await openDesk(services);
  await desk.load(manyRows(60));
  await desk.command("export whole.csv");
  const heal = services.table.fail("error", ({ operation, body }) => operation === "Scan" && body.ExclusiveStartKey);
  expect(await desk.command("export out.csv --rate 100")).toMatchObject({ code: 3, exported: 25 });
  heal();
  expect(desk.files()).not.toContain("out.csv");

  const partial = desk.read("out.csv.unstale-partial");
  desk.save("out.csv.unstale-partial", partial.replace("Product", "Edited!"));
  expect(await desk.command("export out.csv --resume")).toEqual({
    code: 2,
    err: expect.stringContaining("has changed"),
  });
  desk.save("out.csv.unstale-partial", `${partial}half a ro`);
  expect(await desk.command("export out.csv --resume")).toMatchObject({ code: 0, exported: 60 });
  expect([desk.read("out.csv"), desk.files()]).toEqual([desk.read("whole.csv"), ["in.csv", "out.csv", "whole.csv"]]);
});
