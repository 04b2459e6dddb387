import { setImmediate as nextTurn } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { listAttributes, listCategoryOf } from "./list-index.ts";
import { readPage } from "./list-page.ts";

const itemAt = (id, ms, category) => ({
  id,
  category,
  listCategory: listCategoryOf(category),
  ...listAttributes(id, new Date(ms).toISOString()),
});
const inOrder = (items) => items.toSorted((a, b) => (a.listOrder < b.listOrder ? -1 : 1));

/** Like a DynamoDB index, it may stop short of the count, and reports an end only after reading past it. */
function indexOf(items, pageCap = Number.POSITIVE_INFINITY) {
  const sorted = inOrder(items);
  return async ({ index, value }, after, count) => {
    const attribute = index === "byCategory" ? "listCategory" : "listShard";
    const size = Math.min(count, pageCap);
    const page = sorted.filter((item) => item[attribute] === value && item.listOrder > after).slice(0, size);
    return { items: page, last: page.length === size ? page.at(-1).listOrder : undefined };
  };
}

test("following the pages gives every product of the category once, in order", async () => {
  const products = fc.array(fc.tuple(fc.nat(20), fc.constantFrom("tea", " Tea", "cups", undefined)), {
    maxLength: 120,
    size: "max",
  });
  const queries = fc.record({ limit: fc.integer({ min: 1, max: 40 }), category: fc.constantFrom("tea", undefined) });
  const property = fc.asyncProperty(products, queries, fc.integer({ min: 1, max: 9 }), async (rows, query, pageCap) => {
    const items = rows.map(([ms, category], index) => itemAt(`p${index}`, ms, category));
    const queryIndex = indexOf(items, pageCap);
    const ids = [];
    for (let after = "0"; after !== undefined; ) {
      const page = await readPage(queryIndex, { ...query, after });
      expect(page.items.length).toBeLessThanOrEqual(query.limit);
      ids.push(...page.items.map(({ id }) => id));
      after = page.next;
    }
    const wanted = items.filter(({ category }) => !query.category || /tea/i.test(category ?? ""));
    expect(ids).toEqual(inOrder(wanted).map(({ id }) => id));
  });
  await fc.assert(property, { seed: 6, numRuns: 150 });
});

const many = Array.from({ length: 4000 }, (_, n) => itemAt(`p${n}`, n, "tea"));

async function costOf(items, query) {
  const index = indexOf(items);
  const cost = { queries: 0, read: 0 };
  const counted = async (...args) => {
    const page = await index(...args);
    cost.queries++;
    cost.read += page.items.length;
    return page;
  };
  return { ...(await readPage(counted, { after: "0", limit: 100, ...query })), ...cost };
}

test("the largest page of a category reads 101 products", async () => {
  expect(await costOf(many, { category: "tea" })).toMatchObject({ queries: 1, read: 101 });
  expect(await costOf(many, { category: "cups" })).toMatchObject({ queries: 1, read: 0, next: undefined });
});

test("the largest page of the whole list reads 240 products in 12 queries, however they are spread", async () => {
  const lopsided = many.filter(({ listShard }, n) => listShard === "3" || n > 3000);
  expect(await costOf(lopsided)).toMatchObject({ queries: 12, read: 240, items: { length: 100 } });
});

test.each([1, 7, 25, 100])("pages of %i are full", async (limit) => {
  for (const { listOrder: after } of many.filter((_, n) => n % 100 === 0 && n < 3800)) {
    expect((await costOf(many, { after, limit })).items).toHaveLength(limit);
  }
});

test("a page whose query fails leaves no other query under way", async () => {
  const slow = Promise.withResolvers();
  const query = ({ value }) => (value === "0" ? Promise.reject(new Error("throttled")) : slow.promise);
  const outcome = readPage(query, { after: "0", limit: 10 }).catch(({ message }) => message);
  expect(await Promise.race([outcome, nextTurn("waiting")])).toBe("waiting");
  slow.resolve({ items: [] });
  expect(await outcome).toBe("throttled");
});
