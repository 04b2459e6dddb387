import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { createCache } from "unstale";
import { supportTableDefinition } from "unstale/local";
import { expect, onTestFinished, test } from "vitest";
import { MAX_CALLS_AT_ONCE } from "../../packages/cli/src/stage.ts";
import { isLocal } from "../../packages/cli/src/target.ts";
import { run } from "../../packages/transfer/src/program.ts";
import { mug, openShop } from "../api/shop.ts";
import { watch } from "../library/world.ts";
import { HEADER, manyRows, openDesk } from "./desk.ts";

// The commands begin with the default trust, and a container with another would not match them.
const shop = await openShop({ trust: "2s" });
const { services } = shop;
const STOCK_TABLE = await services.createTable(supportTableDefinition);
const writeOf =
  (id) =>
  ({ operation, body }) =>
    /UpdateItem|TransactWrite/.test(operation) && (body.TransactItems?.[0].Update ?? body).Key?.id.S === id;

test("a container sees the import once it has returned, and what the file lacks survives", async () => {
  const [desk, api] = [await openDesk(services, shop.table), shop.container()];
  await shop.putOutside({ id: "seen", ...mug, createTime: "2020-01-01T00:00:00.000Z", supplier: "Acme" });
  const write = services.table.hold(writeOf("seen"));
  const importing = desk.load(`${HEADER},createTime\nseen,Cup,2,3,2025-05-05`);
  await write.reached;
  expect((await api("GET", "/products/seen")).json.name).toBe("Mug");
  write.release();
  expect(await importing).toMatchObject({ code: 0, updated: 1 });

  const { json } = await api("GET", "/products/seen");
  expect(json).toMatchObject({ name: "Cup", price: "2.00", createTime: "2020-01-01T00:00:00.000Z" });
  expect((await shop.stored("seen")).supplier).toEqual({ S: "Acme" });
  expect((await api("GET", "/products")).json.items).toContainEqual(json);
});

test("stock that has reservations is kept, even if the first comes in the middle of the write", async () => {
  const [desk, api] = [await openDesk(services, shop.table), shop.container({ STOCK_TABLE })];
  await api("PUT", "/products/sold", { body: mug });
  const write = services.table.hold(writeOf("sold"));
  const importing = desk.load(`${HEADER}\nsold,Cup,2,100`);
  await write.reached;
  await api("POST", "/products/sold/reservations", { body: { quantity: 1 }, headers: { "idempotency-key": "a" } });
  write.release();

  const kept = expect.stringContaining('line 2: kept the stock of "sold"');
  expect(await importing).toMatchObject({ code: 0, updated: 1, err: kept });
  expect((await api("GET", "/products/sold/stock")).json.stock).toBe(3);
  expect(await shop.stored("sold")).toMatchObject({ name: { S: "Cup" }, stock: { N: "4" } });
  expect(await desk.command("import in.csv")).toMatchObject({ unchanged: 1, err: kept });
});

test("a product that another program has just deleted or replaced is judged by its counter", async () => {
  const [desk, api] = [await openDesk(services, shop.table), shop.container({ STOCK_TABLE })];
  for (const id of ["deleted", "replaced"]) {
    await api("PUT", `/products/${id}`, { body: mug });
    await api("POST", `/products/${id}/reservations`, { body: { quantity: 1 }, headers: { "idempotency-key": "a" } });
  }
  await shop.deleteOutside("deleted");
  await shop.putOutside({ id: "replaced", ...mug });
  desk.save("in.csv", `${HEADER}\ndeleted,Cup,2,100\nreplaced,Cup,2,100`);

  desk.save("stack.json", JSON.stringify({ env: { ...desk.env, STOCK_TABLE } }));
  services.table.resetCounts();
  const result = await desk.command("import in.csv --stack stack.json");
  // A stack's file names its own services, so this process's default client may point anywhere.
  for (const table of [shop.table, STOCK_TABLE]) {
    expect(services.table.calls({ table, caller: "transfer" })).toBe(services.table.calls({ table }));
  }
  // Containers use the control table in the background, so the import's are not the only calls there.
  expect(services.table.calls({ table: desk.env.UNSTALE_CONTROL_TABLE, caller: "transfer" })).toBeGreaterThan(0);

  expect(result).toMatchObject({ code: 0, created: 1, updated: 1, stockKept: 1, stockReplaced: 0 });
  const stockOf = async (id) => (await shop.container({ STOCK_TABLE })("GET", `/products/${id}/stock`)).json.stock;
  expect([await stockOf("deleted"), await stockOf("replaced")]).toEqual([100, 3]);
});

test("a listed product that lacks its place in its category gets one", async () => {
  const desk = await openDesk(services);
  const content = `${HEADER},category\np0,Mug,1,1,Kitchen`;
  await desk.load(content);
  const [{ listCategory, ...rest }] = await desk.items();
  await desk.putOutside(rest);

  expect(await desk.load(content)).toMatchObject({ updated: 1 });
  expect(await desk.items()).toMatchObject([{ listCategory }]);
  expect(await desk.load(content)).toMatchObject({ unchanged: 1 });
});

test("it returns only when a container that answers alone has run out of its lease", async () => {
  const desk = await openDesk(services);
  await desk.load(`${HEADER}\nhot,Mug,1,1`);
  const cache = createCache({ ...services.optionsFor("hot"), lease: "700ms", redisTimeout: "10s" });
  onTestFinished(() => cache.close());
  const products = cache.table({ name: desk.env.PRODUCTS_TABLE, key: ["id"] });
  await watch(products, { id: "hot" });

  const { updated, err } = await desk.load(`${HEADER}\nhot,Cup,1,1`);
  expect([updated, err]).toEqual([1, expect.not.stringContaining("Warning")]);
  expect((await products.get({ id: "hot" })).name).toBe("Cup");
});

test("a blank or missing stock is 0 for a new product, and no change for an old one", async () => {
  const desk = await openDesk(services);
  await desk.load(`${HEADER}\nblank,Mug,1,\nold,Mug,1,7`);
  await desk.load('{"id":"missing","name":"Mug","price":1}', "", "in.jsonl");
  expect(await desk.load(`${HEADER}\nold,Cup,1,`)).toMatchObject({ code: 0, updated: 1 });
  expect(await desk.load("id,stock\nold,")).toMatchObject({ code: 0, unchanged: 1 });
  expect((await desk.products()).map(({ stock }) => stock)).toEqual([0, 0, 7]);
});

test.each(["csv", "jsonl"])("an old %s export does not undo a sale", async (format) => {
  const desk = await openDesk(services);
  await desk.load(`${HEADER}\nsold,Mug,1,10\nunsold,Mug,1,10`);
  await desk.command(`export old.${format}`);
  await desk.load("id,stock\nsold,9");
  const edited = desk
    .read(`old.${format}`)
    .replaceAll("Mug", "Cup")
    .replace(/(?<=,|"stock":)10,/g, "20,");
  const stocks = async () => (await desk.products()).map(({ name, stock }) => `${name} ${stock}`);

  const kept = expect.stringContaining('kept the stock of "sold", which has changed since the row was exported');
  const result = await desk.load(edited, "", `old.${format}`);
  expect(result).toMatchObject({ code: 0, stockKept: 1, stockReplaced: 1, err: kept });
  expect(await stocks()).toEqual(["Cup 9", "Cup 20"]);
  await desk.command(`import old.${format} --overwrite-stock`);
  expect(await stocks()).toEqual(["Cup 20", "Cup 20"]);
});

test("a shop's export does not undo a sale when it is loaded again, even one in the middle of the write", async () => {
  const [desk, api] = [await openDesk(services, shop.table), shop.container()];
  const exportWith = (price, stock) => `SKU,Title,Price,Qty\nagain,Mug,${price},${stock}`;
  const product = async () => (await api("GET", "/products/again")).json;
  await desk.load(exportWith(1, 10));
  const write = services.table.hold(writeOf("again"));
  const importing = desk.load(exportWith(2, 10));
  await write.reached;
  await api("PATCH", "/products/again", { body: { stock: 9 } });
  write.release();
  expect(await importing).toMatchObject({ code: 0, updated: 1, stockKept: 1 });
  expect(await product()).toMatchObject({ price: "2.00", stock: 9 });

  expect(await desk.load(exportWith(2, 30))).toMatchObject({ stockReplaced: 1 });
  await api("PATCH", "/products/again", { body: { stock: 29 } });
  await desk.load("SKU,Qty\nagain,30");
  expect((await product()).stock).toBe(30);
});

test("a dry run foretells the import, and only reads", async () => {
  const desk = await openDesk(services);
  await desk.load(manyRows(2));
  desk.save("in.csv", `${HEADER}\np0,Product 0,1.5,0\np1,Other,1,1\nnew,New,1,1\nbad,Bad,x,1`);
  const before = await desk.items();
  const counts = { code: 1, created: 1, updated: 1, unchanged: 1, refused: 1 };
  expect(await desk.command("import in.csv --dry-run")).toMatchObject(counts);
  expect([await desk.items(), desk.files()]).toEqual([before, ["in.csv"]]);
  expect(await desk.command("import in.csv")).toMatchObject(counts);
});

test("an option that npm kept, or a deployed stage without --yes, stops it", async () => {
  const desk = await openDesk(services);
  desk.save("in.csv", manyRows(1));
  const kept = await desk.command("import in.csv", {
    more: { npm_lifecycle_event: "import", npm_config_dry_run: "true" },
  });
  expect(kept).toEqual({ code: 2, err: expect.stringContaining("npm run import -- <file> --dry-run") });
  // The SDK still finds the local table, in this process's environment.
  const deployed = await desk.command("import in.csv", {
    more: { AWS_ENDPOINT_URL_DYNAMODB: "", AWS_ENDPOINT_URL: "" },
  });
  expect(deployed).toEqual({ code: 2, err: expect.stringContaining("pass --yes") });
  expect(await desk.items()).toEqual([]);
});

test("an endpoint does not make a deployed stage local", async () => {
  const desk = await openDesk(services);
  const { PRODUCTS_TABLE: productsTable, UNSTALE_CONTROL_TABLE: controlTable } = desk.env;
  desk.save("outputs.json", JSON.stringify({ namespace: "local", productsTable, controlTable }));
  const asked = { code: 2, err: expect.stringContaining("pass --yes") };
  expect(await desk.load(manyRows(1), "--stack outputs.json")).toEqual(asked);
  expect(await desk.items()).toEqual([]);
  expect(await desk.command("import in.csv --stack outputs.json --yes")).toMatchObject({ code: 0, created: 1 });

  const through = (dynamo) => isLocal({ from: "the environment", endpoints: { dynamo } } as never);
  expect(["https://vpce.example", "http://127.0.0.1.example", "http://[::1]:8000"].filter(through)).toEqual([
    "http://[::1]:8000",
  ]);
});

test("the question about a deployed stage is not drawn over", async () => {
  const desk = await openDesk(services);
  desk.save("in.csv", manyRows(3));
  const [stdin, stderr] = [0, 1].map(() => Object.assign(new PassThrough(), { isTTY: true }));
  let screen = "";
  stderr.on("data", (chunk) => {
    screen += chunk;
    if (chunk.includes("[y/N]")) setImmediate(() => stdin.write("n\n"));
  });
  const env = { ...desk.env, AWS_ENDPOINT_URL_DYNAMODB: "" };
  const host = { env, stdin, stdout: new PassThrough(), stderr, cwd: () => desk.folder };
  expect(await run(["import", "in.csv"], host, new AbortController().signal)).toBe(2);
  const [before, after] = screen.split("[y/N]");
  expect(before).toContain("Rows checked");
  expect(after).not.toContain("Rows checked");
});

test("after a failure it resumes, but not on a changed file or another table", async () => {
  const desk = await openDesk(services);
  const content = manyRows(60).replace("1.50", "bad");
  const heal = services.table.fail("error", writeOf("p40"));
  expect(await desk.load(content)).toMatchObject({ code: 3, created: 39, refused: 1, finished: false });
  heal();

  const changed = await desk.load(content.replace("Product 1,", "Product I,"), "--resume");
  expect(changed).toEqual({ code: 2, err: expect.stringContaining("the file has changed") });
  desk.save("in.csv", content);
  const elsewhere = await desk.command("import in.csv --resume", { more: { PRODUCTS_TABLE: shop.table } });
  expect(elsewhere).toEqual({ code: 2, err: expect.stringContaining("the stack has changed") });

  await desk.putOutside({ id: "p1", name: "Edited since" });
  expect(await desk.command("import in.csv --resume")).toMatchObject({ code: 1, refused: 1, finished: true });
  const products = await desk.products();
  expect([products.length, products[0].name, desk.files()]).toEqual([59, "Edited since", ["in.csv"]]);
});

test("a file that is saved during the import is loaded as it was", async () => {
  const desk = await openDesk(services);
  const write = services.table.hold(writeOf("p0"));
  const padded = `${manyRows(40)}${`\n${" ".repeat(999)}`.repeat(400)}\nlast,Last,1,1`;
  const importing = desk.load(padded);
  await write.reached;
  desk.save("in.csv", "");
  write.release();
  expect(await importing).toMatchObject({ code: 0, created: 41 });
});

test("it keeps to the rate, and an interruption saves its place", async () => {
  const desk = await openDesk(services);
  desk.save("in.csv", manyRows(100));
  const main = join(import.meta.dirname, "../../packages/transfer/src/main.ts");
  const write = services.table.hold(writeOf("p1"), "after");
  const started = Date.now();
  const child = spawn(process.execPath, ["--conditions=unstale-source", main, "import", "in.csv", "--rate", "2"], {
    cwd: desk.folder,
    env: { ...desk.env, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE },
    stdio: "ignore",
  });
  await write.reached;
  child.kill("SIGINT");
  write.release();
  expect(await once(child, "exit")).toEqual([3, null]);
  expect((await desk.items()).length).toBeLessThanOrEqual((Date.now() - started) / 500 + 1);
  expect(await desk.command("import in.csv --resume")).toMatchObject({ code: 0, created: 100 });
});

test("neither a distant table nor one slow row holds the other rows back", async () => {
  const desk = await openDesk(services);
  const table = desk.env.PRODUCTS_TABLE;
  const rows = MAX_CALLS_AT_ONCE + 10;
  const slow = services.table.hold(writeOf("p0"));
  const reads = Array.from({ length: 100 }, () => services.table.hold({ operation: "GetItem", table }));
  const last = services.table.hold(writeOf(`p${rows - 1}`));
  const importing = desk.load(manyRows(rows));
  await Promise.all(reads.map(({ reached }) => reached));
  for (const read of reads) read.release();
  await last.reached;
  for (const write of [slow, last]) write.release();
  expect(await importing).toMatchObject({ code: 0, created: rows });
  expect(services.table.calls({ operation: "TransactWriteItems", table })).toBe(rows);
});

test("it loads while Redis is down, and a container then sees it", async () => {
  const [desk, api] = [await openDesk(services, shop.table), shop.container()];
  await api("PUT", "/products/p0", { body: mug });
  await api("GET", "/products/p0");
  services.bridge.fail("error", { caller: "transfer" });
  expect(await desk.load(manyRows(3))).toMatchObject({ code: 0, created: 2, updated: 1 });
  expect((await api("GET", "/products/p0")).json.name).toBe("Product 0");
});

test("an item with no room left refuses its row alone", async () => {
  const desk = await openDesk(services);
  await desk.putOutside({ id: "p0", blob: "x".repeat(409_550) });
  expect(await desk.load(manyRows(2))).toMatchObject({
    code: 1,
    created: 1,
    err: expect.stringMatching(/line 2: .*size/),
  });
});
