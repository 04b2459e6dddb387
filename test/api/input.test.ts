import * as fc from "fast-check";
import { expect, test } from "vitest";
import { openCatalog } from "../../packages/functions/src/catalog/catalog.ts";
import { createApp } from "../../packages/functions/src/http/router.ts";
import { mug, openShop } from "./shop.ts";

const { services, container } = await openShop();
const api = container();

async function expectRefusal(request, status, detail) {
  const remoteCalls = () => services.table.calls() + services.bridge.calls();
  const before = remoteCalls();
  expect(await api(...request)).toMatchObject({
    status,
    headers: { "content-type": "application/problem+json" },
    json: { status, detail: expect.stringMatching(detail) },
  });
  expect(remoteCalls()).toBe(before);
}

test.each([
  [{ ...mug, price: 1.005 }, /^price .* two decimals/],
  [{ ...mug, price: "19,90" }, /^price/],
  [{ ...mug, price: -1 }, /^price/],
  [{ ...mug, price: 1e8 }, /^price/],
  ['{"name":"x","stock":1,"price":19.999999999999999999}', /^price/],
  [{ ...mug, stock: 1.5 }, /^stock must be a whole number/],
  [{ ...mug, stock: "4.000" }, /^stock must be a whole number .* without separators/],
  [{ ...mug, stock: "" }, /^stock must be a whole number/],
  [{ ...mug, name: "  " }, /^name must not be empty/],
  [{ ...mug, name: "\ud800" }, /^name .* surrogate/],
  [{ ...mug, description: "x".repeat(8001) }, /^description must be at most/],
  [{ name: "Mug" }, /^price is required; stock is required$/],
  [{ ...mug, prise: 1 }, /^prise is not one of/],
  ['{"name":"x","stock":1,"price":1,"__proto__":{}}', /^__proto__ is not one of/],
  [{ ...mug, id: "another" }, /^id in the body differs/],
  [{ ...mug, id: -1 }, /^id must be/],
  [[mug], /^body must be a JSON object/],
  [undefined, /^body must be JSON/],
  [Buffer.from('{"name":"é"}', "latin1"), /^body must be UTF-8/],
  ["[".repeat(30_000) + "]".repeat(30_000), /^body is nested/],
])("bad body %# is refused before any remote call", (body, detail) =>
  expectRefusal(["PUT", "/products/p", { body }], 400, detail),
);

test.each([
  ["/products/-p", 400, /^id must be/],
  [`/products/${"p".repeat(65)}`, 400, /^id must be/],
  ["/products/%41", 400, /^id must be/],
  ["/products/..", 400, /^id must be/],
  ["/products/p#q", 400, /^id must be/],
  ["/products/p/../q", 404, /No route/],
  ["/products?ids=a,,b", 400, /^ids\[1\] must be/],
  [`/products?ids=${"a,".repeat(101)}`, 400, /^ids must name at most 100/],
  ["/products?ids=a&limit=1", 400, /^limit is not one of ids/],
  ["/products?limit=101", 400, /^limit must be a whole number/],
  ["/products?limit=1&limit=2", 400, /^limit is given twice/],
  ["/products?since=2027-01-01", 400, /^since is not one of/],
  ["/products?updatedSince=01/02/2027", 400, /^updatedSince must be/],
  ["/products?cursor=abc", 400, /^cursor must be/],
])("GET %.40s is refused before any remote call", (target, status, detail) =>
  expectRefusal(["GET", target], status, detail),
);

test("an oversized body, an empty change and a wrong method are refused", async () => {
  await expectRefusal(["POST", "/products", { body: "é".repeat(33_000) }], 413, /65536 bytes/);
  await expectRefusal(["PATCH", "/products/p", { body: {} }], 400, /no field/);
  await expectRefusal(["POST", "/products/update", { body: mug }], 400, /^id is required/);
  const reply = await api("POST", "/products/p");
  expect(reply).toMatchObject({ status: 405, headers: { allow: "GET, HEAD, PUT, PATCH, DELETE, OPTIONS" } });
});

test.each([
  ["a byte order mark", { body: `\ufeff${JSON.stringify(mug)}` }],
  ["base64 and a byte order mark", { body: Buffer.from(`\ufeff${JSON.stringify(mug)}`) }],
  ["curl's default type", { body: mug, headers: { "content-type": "application/x-www-form-urlencoded" } }],
  ["a whole number as text with a point", { body: { ...mug, stock: "4.0" } }],
  ["spaces and numbers as text", { body: { id: " same ", name: " Mug ", price: " 19.9", stock: "4 ", category: "" } }],
])("a body with %s gives the same product", async (_name, options) => {
  const {
    createTime: _created,
    updateTime: _updated,
    ...product
  } = (await api("PUT", "/products/same/", options)).json;
  expect(product).toEqual({ id: "same", ...mug, price: "19.90" });
});

test("an integer id keeps all its digits", async () => {
  const body = '{"id":12345678901234567891,"name":"x","price":1,"stock":1}';
  expect((await api("POST", "/products", { body })).json.id).toBe("12345678901234567891");
});

test("the OpenAPI document has every route and the rules of the schemas", async () => {
  const { paths, components } = (await api("GET", "/openapi.json")).json;
  const documented = Object.entries(paths).flatMap(([path, item]) =>
    Object.keys(item).flatMap((method) => (method === "parameters" ? [] : `${method.toUpperCase()} ${path}`)),
  );
  const { routes } = createApp(openCatalog(process.env));
  const served = routes.map(({ method, path }) => `${method} ${path.replace(/:(\w+)/g, "{$1}")}`);
  expect(documented.sort()).toEqual(served.sort());
  expect(components.schemas.NewProduct).toMatchObject({
    required: ["name", "price", "stock"],
    properties: { name: { maxLength: 200 } },
  });
});

test("no request gives a 5xx, and every refusal is a problem document", async () => {
  const junk = fc.oneof(fc.string({ unit: "binary" }), fc.string(), fc.constantFrom("\ud800", "__proto__", "%", ""));
  const mostly = (...usual) => fc.oneof({ arbitrary: fc.constantFrom(...usual), weight: 6 }, junk);
  const value = (...usual) => fc.oneof({ arbitrary: mostly(...usual), weight: 8 }, fc.jsonValue(), fc.double());
  const product = fc.record(
    { id: value("f1", 2), name: value("Mug"), price: value(1, "2.5"), stock: value(3), category: value("c", null) },
    { requiredKeys: ["name", "price", "stock"] },
  );
  const parameter = fc.tuple(mostly("ids", "limit", "cursor", "category", "updatedSince"), mostly("f1", "2027-01-01"));
  const header = fc.oneof(fc.constantFrom("*", '"x"', "W/"), fc.string({ unit: "grapheme-ascii" }));
  const request = fc.record({
    method: fc.constantFrom("GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"),
    rawPath: fc.oneof(
      fc.constantFrom("/products", "/products/update", "/health"),
      mostly("f1", "f2", "2").map((id) => `/products/${id}`),
      junk.map((path) => `/${path}`),
    ),
    query: fc.array(parameter, { maxLength: 2 }).map((pairs) => pairs.map((pair) => pair.join("=")).join("&")),
    body: fc.oneof({ arbitrary: product, weight: 4 }, fc.json(), junk, fc.uint8Array().map(Buffer.from)),
    headers: fc.dictionary(fc.constantFrom("if-match", "if-none-match", "origin", "content-type"), header, {
      maxKeys: 1,
    }),
  });
  const statuses = new Set();
  const answersWell = async ({ method, query, ...options }) => {
    const { status, headers } = await api(method, `?${query}`, options);
    statuses.add(status);
    expect(status).toBeLessThan(500);
    if (status >= 400) expect(headers["content-type"]).toBe("application/problem+json");
  };
  const batches = fc.array(request, { minLength: 20, maxLength: 20 });
  const property = fc.asyncProperty(batches, async (batch) => void (await Promise.all(batch.map(answersWell))));
  await fc.assert(property, { seed: 2, numRuns: 50, endOnFailure: true });
  expect([...statuses]).toEqual(expect.arrayContaining([200, 201, 204, 400, 404, 405, 412]));
});
