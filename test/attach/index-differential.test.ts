import "../no-index-lag.ts";
import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { services, useServices } from "../library/world.ts";
import { definition, queryOf, shopWorld } from "./shop.ts";
import { outcomeOf } from "./world.ts";

useServices();

// Each write goes to one of three attached writers, and to a plain client that has a table of its own. Then a fourth
// container and the plain client read the same pages. A call is a function of the table's name.

const PARTITIONS = { byCategory: ["tea", "cups", "jam"], inverted: ["x", "y"], byPrice: ["a", "b", "cart"] };
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const category = fc.constantFrom(...PARTITIONS.byCategory);
const key = record({ pk: fc.constantFrom("a", "b", "a", "b", "cart"), sk: fc.constantFrom(...PARTITIONS.inverted) });
const condition = fc.constantFrom(undefined, undefined, undefined, "attribute_exists(pk)", "attribute_not_exists(pk)");
const item = fc
  .tuple(key, fc.option(category, { nil: undefined }), fc.nat(1000), category)
  .map(([own, category, price, spare]) => ({ ...own, ...(category && { category }), price, spare }));

const expression = fc.constantFrom(
  "SET category = :c, price = :n",
  "set #c=:c",
  "SET #c = spare, spare = :c",
  "SET category = if_not_exists(category, :c) ADD price :n",
  "ADD price :n",
  "SET spare = :c",
  "REMOVE category",
  "REMOVE price SET spare = :c",
);
const changes = {
  Put: record({ Item: item, ConditionExpression: condition }),
  Delete: record({ Key: key, ConditionExpression: condition }),
  Update: fc.tuple(key, expression, category, fc.nat(1000), condition).map(([Key, text, c, n, ConditionExpression]) => {
    const values = Object.entries({ ":c": c, ":n": n }).filter(([name]) => text.includes(name));
    return {
      Key,
      UpdateExpression: text,
      ExpressionAttributeNames: text.includes("#c") ? { "#c": "category" } : undefined,
      ExpressionAttributeValues: values.length > 0 ? Object.fromEntries(values) : undefined,
      ConditionExpression,
    };
  }),
};

const single = (kind, ...returned) =>
  fc
    .tuple(changes[kind], fc.constantFrom(undefined, undefined, "ALL_OLD", ...returned))
    .map(([input, ReturnValues]) => [kind.toLowerCase(), (TableName) => ({ TableName, ...input, ReturnValues })]);
const some = (...elements) => fc.array(fc.oneof(...elements), { minLength: 1, maxLength: 2 });
const write = fc.oneof(
  single("Put"),
  single("Delete"),
  { weight: 3, arbitrary: single("Update", "ALL_NEW", "UPDATED_OLD", "UPDATED_NEW") },
  some(record({ PutRequest: record({ Item: item }) }), record({ DeleteRequest: record({ Key: key }) })).map((all) => [
    "batchWrite",
    (table) => ({ RequestItems: { [table]: all } }),
  ]),
  some(...Object.entries(changes).map(([kind, input]) => fc.tuple(fc.constant(kind), input))).map((all) => [
    "transactWrite",
    (TableName) => ({ TransactItems: all.map(([kind, input]) => ({ [kind]: { TableName, ...input } })) }),
  ]),
);

const SHAPES = [{}, { Limit: 1, ScanIndexForward: false }, { Select: "COUNT" }];
const queries = Object.entries(PARTITIONS).flatMap(([index, values]) =>
  values.map((value, i) => [
    "query",
    (table) => ({ ...queryOf(table, index, value), ...SHAPES[index === "byCategory" ? 0 : i] }),
  ]),
);

test.each([
  ["every item", undefined],
  ["all but the carts", ({ pk }) => pk !== "cart"],
])("index queries agree with a plain client's after random writes, caching %s", async (_, only) => {
  const { container, TableName, calls } = await shopWorld({ only, lease: "8ms" });
  const reader = container("reader");
  const writers = [container("told"), reader, container("untold", { indexes: undefined })];
  const [plain, plainTable] = [DynamoDBDocument.from(services.dynamo), await services.createTable(definition)];
  const seed = Number(process.env.SEED ?? 15);

  async function compare({ db }, [method, inputFor], round) {
    const sent = [db[method](inputFor(TableName)), plain[method](inputFor(plainTable))];
    const [actual, expected] = await Promise.all(sent.map(outcomeOf));
    expect(actual, `seed ${seed}, round ${round}: ${fc.stringify(inputFor("table"))}`).toEqual(expected);
  }

  const rounds = await fc.sample(fc.tuple(write, fc.constantFrom(0, 0, 0, 0, 1, 2)), { seed, numRuns: 50 });
  for (const [round, [change, writer]] of rounds.entries()) {
    await compare(writers[writer], change, round);
    await Promise.all(queries.map((query) => compare(reader, query, round)));
  }
  expect(calls("Query")).toBeLessThan(0.8 * rounds.length * queries.length);
  expect(reader.cache.events.filter(({ type }) => type === "error")).toEqual([]);
});
