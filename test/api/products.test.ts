import { NumberValueImpl as NumberValue } from "@aws-sdk/util-dynamodb";
import { describe, expect, test } from "vitest";
import { mug, openShop } from "./shop.ts";

const { services, table, container, putOutside, stored, deliverStream } = await openShop();
const [a, b] = [container(), container()];
const put = (id, body = mug, headers = {}) => a("PUT", `/products/${id}`, { body, headers });

describe("reading and writing", () => {
  test("another container sees each write as soon as it has returned", async () => {
    expect((await b("GET", "/products/life")).status).toBe(404);
    const made = await a("POST", "/products", { body: { id: "life", ...mug, category: "cups" } });
    expect(made).toMatchObject({ status: 201, headers: { location: "/products/life" } });
    const { createTime } = made.json;
    expect(made.json).toEqual({
      ...mug,
      id: "life",
      price: "19.90",
      category: "cups",
      createTime,
      updateTime: createTime,
    });
    expect(await b("GET", "/products/life")).toMatchObject({ text: made.text, headers: { etag: made.headers.etag } });

    const changed = await a("PATCH", "/products/life", { body: { price: "5", category: null } });
    expect(changed).toMatchObject({ status: 200, json: { name: "Mug", price: "5.00", createTime } });
    expect(changed.json).not.toHaveProperty("category");
    expect(changed.json.updateTime > createTime).toBe(true);
    expect((await b("GET", "/products/life")).json).toEqual(changed.json);

    expect((await a("DELETE", "/products/life")).status).toBe(204);
    expect((await b("GET", "/products/life")).status).toBe(404);
    expect((await a("DELETE", "/products/life")).status).toBe(404);
  });

  test("x-cache names who answered, and HEAD gives the same headers without a body", async () => {
    await put("tiers");
    // A container that earlier tests have kept busy could ask for a watch at once.
    const [first, second] = [container(), container()];
    const replies = [];
    for (const call of [first, second, second]) replies.push(await call("GET", "/products/tiers"));
    expect(replies.map(({ headers }) => headers["x-cache"])).toEqual(["table", "redis", "memory"]);
    const { etag } = replies[0].headers;
    expect(await second("HEAD", "/products/tiers")).toMatchObject({
      status: 200,
      text: "",
      headers: {
        etag,
        "cache-control": "no-cache",
        "x-round-trip": "true",
        "server-timing": expect.stringMatching(/^total;dur=[\d.]+, lease;dur=\d+$/),
      },
    });
  });

  test("a batch keeps its order, repeats and gaps", async () => {
    await Promise.all([put("b1"), put("b2")]);
    const { json } = await b("GET", "/products?ids=b2,%20none+,b1&IDS=b2,");
    expect(json.items.map((item) => item?.id ?? null)).toEqual(["b2", null, "b1", "b2"]);
    expect((await b("GET", "/products?ids=")).json).toEqual({ items: [] });
  });

  test("POST makes up an id, and of several for one id exactly one wins", async () => {
    const { headers, json } = await a("POST", "/products", { body: mug });
    expect((await b("GET", headers.location)).json).toEqual(json);
    const replies = await Promise.all(
      [a, b, a, b].map((call) => call("POST", "/products", { body: { ...mug, id: 7 } })),
    );
    expect(replies.map(({ status }) => status).sort()).toEqual([201, 409, 409, 409]);
  });

  test("PATCH makes a product only from a whole one", async () => {
    expect((await a("PATCH", "/products/new", { body: { price: 1 } })).status).toBe(404);
    expect(await stored("new")).toBeUndefined();
    expect((await a("PATCH", "/products/new", { body: mug })).status).toBe(201);
  });

  test("a product that was read can be sent back, and PUT drops the optional fields that it omits", async () => {
    const { json } = await put("echo", { ...mug, description: " <b>é</b>\n" });
    const again = await put("echo", json);
    expect(again).toMatchObject({ status: 200, json: { description: " <b>é</b>\n", createTime: json.createTime } });
    expect((await put("echo")).json).not.toHaveProperty("description");
  });

  test('a product may be called "update"', async () => {
    expect((await put("update")).status).toBe(201);
    expect((await a("POST", "/products/update", { body: { id: "update", stock: 9 } })).status).toBe(200);
    expect((await b("GET", "/products/update")).json.stock).toBe(9);
  });

  test.each([
    ["0.07", "0.07", "0.07"],
    ["1e2", "100", "100.00"],
    ['" 019.900 "', "19.9", "19.90"],
    ["99999999.99", "99999999.99", "99999999.99"],
    ["-0", "0", "0.00"],
  ])("the price %s is stored as %s", async (given, number, shown) => {
    expect((await put("price", `{"name":"x","stock":0,"price":${given}}`)).json.price).toBe(shown);
    expect((await stored("price")).price).toEqual({ N: number });
  });
});

describe("conditions", () => {
  test("If-None-Match takes lists, weak tags and *", async () => {
    const { etag } = (await put("held")).headers;
    const get = (header) => b("GET", "/products/held", { headers: { "if-none-match": header } });
    for (const header of [etag, `W/${etag}`, `"other" , ${etag}`, "*"]) {
      expect(await get(header)).toMatchObject({ status: 304, text: "", headers: { etag } });
    }
    expect((await get('"other"')).status).toBe(200);
    expect((await put("held", mug, { "if-none-match": "*" })).status).toBe(412);
    expect((await put("unheld", mug, { "if-none-match": "*" })).status).toBe(201);
  });

  test("of several writes with one If-Match exactly one wins, even if it changes no field", async () => {
    const { etag } = (await put("raced")).headers;
    const options = { body: mug, headers: { "if-match": `"other", ${etag}` } };
    const replies = await Promise.all([a, b, a, b].map((call) => call("PATCH", "/products/raced", options)));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 412, 412, 412]);
    expect(await a("DELETE", "/products/raced", options)).toMatchObject({ status: 412, json: { written: "no" } });
    expect(await stored("raced")).toBeDefined();
  });

  test("If-Match refuses a weak tag, an empty header and an absent product", async () => {
    const { etag } = (await put("strong")).headers;
    expect((await put("strong", mug, { "if-match": `W/${etag}` })).json.detail).toMatch(/strong/);
    expect((await put("strong", mug, { "if-match": "" })).status).toBe(412);
    expect((await put("absent", mug, { "if-match": "*" })).status).toBe(412);
    expect((await a("DELETE", "/products/strong", { headers: { "if-match": etag } })).status).toBe(204);
  });

  test("concurrent changes to different fields all land", async () => {
    await put("fields");
    const changes = [{ name: "Cup" }, { price: "1.00" }, { stock: 1 }, { category: "c" }, { description: "d" }];
    await Promise.all(changes.map((body) => a("PATCH", "/products/fields", { body })));
    expect((await b("GET", "/products/fields")).json).toMatchObject(Object.assign({}, ...changes));
  });

  test("a write whose reply is lost gives no false 409, 412 or 404", async () => {
    const isWrite = ({ operation, tables }) => tables.includes(table) && !operation.includes("Get");
    const loseReply = () => services.table.fail("drop-reply", isWrite, { times: 1 });
    loseReply();
    const made = await a("POST", "/products", { body: { ...mug, id: "lost" } });
    expect(made.status).toBe(201);
    loseReply();
    const changed = await put("lost", { ...mug, stock: 1 }, { "if-match": made.headers.etag });
    expect(changed.status).toBe(200);
    loseReply();
    expect((await a("DELETE", "/products/lost", { headers: { "if-match": changed.headers.etag } })).status).toBe(204);
  });
});

describe("items that others wrote", () => {
  test("unknown attributes are hidden, and survive PUT and PATCH", async () => {
    await putOutside({ id: "theirs", ...mug, sku: NumberValue.from("1".repeat(38)), tags: new Set(["x"]) });
    const { sku, tags } = await stored("theirs");
    expect((await b("GET", "/products/theirs")).json).toEqual({ id: "theirs", ...mug, price: "19.90" });
    expect((await put("theirs")).status).toBe(200);
    await a("PATCH", "/products/theirs", { body: { stock: 1 } });
    expect(await stored("theirs")).toMatchObject({ sku, tags, stock: { N: "1" } });
  });

  test("a malformed item shows what it has, unrounded", async () => {
    await putOutside({ id: "odd", name: 5, price: NumberValue.from("1.2345678901234567890123"), stock: [1] });
    expect((await b("GET", "/products/odd")).json).toEqual({ id: "odd", price: "1.2345678901234567890123" });
  });

  test("being dated by the stream function fails no If-Match, but an outside change does", async () => {
    await putOutside({ id: "dated", ...mug });
    const { etag } = (await b("GET", "/products/dated")).headers;
    await deliverStream();
    const changed = await put("dated", mug, { "if-match": etag });
    expect(changed.status).toBe(200);
    await putOutside({ ...changed.json, price: 1 });
    expect((await put("dated", mug, { "if-match": changed.headers.etag })).status).toBe(412);
  });
});
