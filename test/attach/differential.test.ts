import * as sdk from "@aws-sdk/client-dynamodb";
import * as lib from "@aws-sdk/lib-dynamodb";
import { unmarshall } from "@aws-sdk/util-dynamodb";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { services, useServices } from "../library/world.ts";
import { attachedWorld, outcomeOf } from "./world.ts";

useServices();

// Each call goes to an attached client of one of two containers, and to a plain client that has a table of its own.

const TABLE = "<table>";
const definition = { fields: { pk: "binary", sk: "number" }, primaryIndex: { hashKey: "pk", rangeKey: "sk" } };
const mostly = (usual, rare) => fc.oneof({ weight: 12, arbitrary: usual }, { weight: 1, arbitrary: rare });

const partition = fc.constantFrom(0, 255).map((byte) => ({ B: Uint8Array.of(byte) }));
const sortKey = fc.constantFrom("1", "1.0", "2", "20e-1", "-0.5").map((N) => ({ N }));
const goodKey = fc.record({ pk: partition, sk: sortKey }, { noNullPrototype: true });
const key = mostly(
  goodKey,
  goodKey.chain(({ pk, sk }) =>
    fc.constantFrom(
      { pk },
      { pk, sk, more: sk },
      { pk: { S: "AA==" }, sk },
      { pk, sk: { N: "x" } },
      { pk: { B: new Uint8Array() }, sk },
    ),
  ),
);
const leaf = fc.constantFrom(
  { S: "" },
  { S: '{"B":"é"}' },
  { N: "7" },
  { N: "12345678901234567890123456789012345678" },
  { B: Uint8Array.of(0, 200) },
  { BOOL: false },
  { NULL: true },
  { SS: ["x", "y"] },
  { NS: ["1.5"] },
  { BS: [Uint8Array.of(1)] },
);
const containerOf = (inner) =>
  fc.oneof(
    fc.array(inner, { maxLength: 3 }).map((L) => ({ L })),
    fc.dictionary(fc.constantFrom("a", "b"), inner, { noNullPrototype: true }).map((M) => ({ M })),
  );
const value = fc.oneof(leaf, containerOf(fc.oneof(leaf, containerOf(leaf))));
const item = fc.tuple(key, value, value, leaf).map(([own, a, b, name]) => ({ ...own, a, b, name }));

const path = mostly(
  fc.constantFrom("a", "b", "sk", "#n", "a.a", "a.b", "b.a.b", "b[0]", "b[2]", "b[1].a", "a[0][1]", "nothing"),
  fc.constantFrom("name", "#undefined", "", "a..b", "a[x]", "a [0]", "_a", "constructor"),
);
const projection = fc.oneof(
  fc.constant({}),
  mostly(
    fc.array(path, { minLength: 1, maxLength: 3 }).map((paths) => ({
      ProjectionExpression: paths.join(", "),
      ExpressionAttributeNames: paths.includes("#n") ? { "#n": "name" } : undefined,
    })),
    fc.constantFrom(
      { AttributesToGet: ["name", "a.b"] },
      { AttributesToGet: ["a", "a"] },
      { AttributesToGet: [] },
      { AttributesToGet: ["a"], ProjectionExpression: "a" },
      { ProjectionExpression: "a", ExpressionAttributeNames: { "#unused": "b" } },
      { ProjectionExpression: "a", ExpressionAttributeNames: {} },
      { ExpressionAttributeNames: { "#n": "name" } },
    ),
  ),
);

const keyCondition = mostly(
  fc.constantFrom("pk = :p", "#p=:p and sk >= :s", "(:s = sk) AND (:p = #p)", "sk between :s AND :s And pk = :p"),
  fc.constantFrom("pk = :p OR sk = :s", "sk = :s", "pk >= :p", "PK = :p"),
);
const query = fc
  .tuple(
    keyCondition,
    partition,
    fc.constantFrom(
      {},
      { Limit: 1 },
      { Limit: 0 },
      { Limit: 2, ScanIndexForward: false },
      { Select: "COUNT" },
      { FilterExpression: "attribute_exists(a.a)" },
      { ProjectionExpression: "b[0], sk" },
    ),
    fc.boolean(),
  )
  .map(([condition, pk, more, resumed]) => ({
    TableName: TABLE,
    KeyConditionExpression: condition,
    ExpressionAttributeNames: condition.includes("#p") ? { "#p": "pk" } : undefined,
    ExpressionAttributeValues: {
      ...(condition.includes(":p") && { ":p": pk }),
      ...(condition.includes(":s") && { ":s": { N: "1" } }),
    },
    ExclusiveStartKey: resumed ? { pk, sk: { N: "1" } } : undefined,
    ...more,
  }));
const legacyQuery = partition.map((pk) => ({
  TableName: TABLE,
  KeyConditions: { pk: { ComparisonOperator: "EQ", AttributeValueList: [pk] } },
}));

const call = (operation, input) => input.map((made) => ({ operation, input: made }));
const condition = fc.constantFrom(undefined, undefined, "attribute_exists(pk)");
const put = fc.record({ TableName: fc.constant(TABLE), Item: item, ConditionExpression: condition });
const remove = fc.record({ TableName: fc.constant(TABLE), Key: key });
const update = fc.tuple(key, value, condition).map(([Key, b, ConditionExpression]) => ({
  TableName: TABLE,
  Key,
  UpdateExpression: "SET b = :b",
  ExpressionAttributeValues: { ":b": b },
  ConditionExpression,
}));
const some = (element) => fc.array(element, { minLength: 1, maxLength: 2 });

const read = fc.oneof(
  call(
    "GetItem",
    fc.tuple(key, projection).map(([Key, rest]) => ({ TableName: TABLE, Key, ...rest })),
  ),
  call(
    "BatchGetItem",
    fc
      .tuple(fc.array(key, { maxLength: 3 }), projection)
      .map(([Keys, rest]) => ({ RequestItems: { [TABLE]: { Keys, ...rest } } })),
  ),
  call("Query", mostly(query, legacyQuery)),
);
const write = fc.oneof(
  { weight: 2, arbitrary: call("PutItem", put) },
  call("UpdateItem", update),
  call("DeleteItem", remove),
  call(
    "BatchWriteItem",
    some(
      fc.oneof(
        item.map((Item) => ({ PutRequest: { Item } })),
        key.map((Key) => ({ DeleteRequest: { Key } })),
      ),
    ).map((requests) => ({ RequestItems: { [TABLE]: requests } })),
  ),
  call(
    "TransactWriteItems",
    some(fc.oneof(fc.record({ Put: put }), fc.record({ Update: update }), fc.record({ Delete: remove }))).map(
      (TransactItems) => ({ TransactItems }),
    ),
  ),
);

/** The same input for a real table and, for a document client, with plain values. */
function inputFor(input, table, asDocument, name = "") {
  if (input === TABLE) return table;
  if (typeof input !== "object" || input instanceof Uint8Array) return input;
  const plain = (attributes) => unmarshall(attributes, { wrapNumbers: true });
  if (asDocument && name === "AttributeValueList") return Object.values(plain({ ...input }));
  if (Array.isArray(input)) return input.map((one) => inputFor(one, table, asDocument, name === "Keys" ? "Key" : ""));
  if (asDocument && /^(Key|Item|ExclusiveStartKey|ExpressionAttributeValues)$/.test(name)) return plain(input);
  return Object.fromEntries(
    Object.entries(input).map(([field, one]) => [inputFor(field, table), inputFor(one, table, asDocument, field)]),
  );
}

const commands = { plain: { ...sdk }, documents: { ...lib } };

async function send({ client, documents }, table, { operation, input }, asDocument) {
  const Command = asDocument
    ? commands.documents[`${operation.replace(/Items?$/, "")}Command`]
    : commands.plain[`${operation}Command`];
  const outcome = await outcomeOf(
    (asDocument ? documents : client).send(new Command(inputFor(input, table, asDocument))),
  );
  if (outcome.output?.Responses) {
    // A batch's items come in no order.
    const text = (found) => JSON.stringify(found, (_, one) => (typeof one === "bigint" ? `${one}` : one));
    const sorted = (found) => [...text(found)].sort().join("");
    outcome.output.Responses = outcome.output.Responses[table].sort((x, y) => (sorted(x) < sorted(y) ? -1 : 1));
  }
  return outcome.message ? { ...outcome, message: outcome.message.replaceAll(table, TABLE) } : outcome;
}

test("an attached client answers random calls just as a plain one does", async () => {
  const world = await attachedWorld({ lease: "8ms" }, definition);
  const containers = [world.attached("a"), world.attached("b")];
  const plainTable = await services.createTable(definition);
  const plain = { client: services.dynamo, documents: lib.DynamoDBDocumentClient.from(services.dynamo) };
  const seed = Number(process.env.SEED ?? 6);
  const failures = { some: 0, none: 0 };

  async function compare(step, container, asDocument) {
    const [actual, expected] = await Promise.all([
      send(containers[container], world.TableName, step, asDocument),
      send(plain, plainTable, step, asDocument),
    ]);
    expect(actual, `seed ${seed}: ${fc.stringify(step)}`).toStrictEqual(expected);
    failures[expected.error ? "some" : "none"]++;
  }

  // Each read is repeated after a write, so that an entry which outlives its invalidation shows.
  const round = fc.tuple(fc.array(read, { minLength: 3, maxLength: 5 }), write, fc.nat(1), fc.boolean());
  for (const [reads, change, writer, asDocument] of await fc.sample(round, { seed, numRuns: 90 })) {
    for (const step of reads) await compare(step, 1 - writer, asDocument);
    await compare(change, writer, asDocument);
    for (const [i, step] of reads.entries()) await compare(step, i % 2, !asDocument);
  }

  for (const { cache } of containers) {
    expect(cache.stats().memory).toBeGreaterThan(20);
    expect(cache.stats().redis).toBeGreaterThan(10);
    expect(cache.events.filter(({ type }) => type === "error")).toEqual([]);
  }
  expect(failures.some).toBeGreaterThan(50);
  expect(failures.none).toBeGreaterThan(400);
}, 180_000);
