import * as lib from "@aws-sdk/lib-dynamodb";
import { expect, test } from "vitest";
import { useServices } from "../library/world.ts";
import { attachedWorld } from "./world.ts";

useServices();

// A write's outcome can tell a load of an item as well as a read can.

const Key = { pk: "name", sk: 1 };
const ifAbsent = { ConditionExpression: "attribute_not_exists(pk)" };
const isRefused = (writing) =>
  writing.then(
    () => false,
    (error) => (/Condition|Canceled|CONDITION/.test(`${error.name} ${error.code}`) ? true : Promise.reject(error)),
  );

/** Each says whether the item exists. */
const WAYS = {
  "a conditional put": ({ documents, TableName }) =>
    isRefused(documents.send(new lib.PutCommand({ TableName, Item: Key, ...ifAbsent }))),
  "a delete with Expected": ({ documents, TableName }) =>
    isRefused(documents.send(new lib.DeleteCommand({ TableName, Key, Expected: { pk: { Exists: false } } }))),
  "a transaction's check": ({ documents, TableName }) =>
    isRefused(
      documents.send(
        new lib.TransactWriteCommand({ TransactItems: [{ ConditionCheck: { TableName, Key, ...ifAbsent } }] }),
      ),
    ),
  "a table's `if`": ({ table }) => isRefused(table.put(Key, { if: (current) => current === undefined })),
  "a table's delete": ({ table }) => table.delete(Key),
};

test.each(Object.entries(WAYS))("a value that learned of an item by %s is not served stale", async (_, exists) => {
  const { TableName, attached } = await attachedWorld();
  const { cache, documents } = attached("app");
  const table = cache.table({ name: TableName, key: ["pk", "sk"] });
  const isTaken = () => cache.getOrSet("taken", () => exists({ documents, TableName, table }));
  await table.put(Key);
  expect(await isTaken()).toBe(true);
  await table.delete(Key);
  expect(await isTaken()).toBe(false);
});
