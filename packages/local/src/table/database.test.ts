import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Database } from "./database.ts";
import { createTableInput } from "./definition.ts";

test("closing lets the queries that are under way end, and refuses later ones", async () => {
  const database = await Database.open(undefined);
  const definition = {
    fields: { id: "string", kind: "string" },
    primaryIndex: { hashKey: "id" },
    globalIndexes: { byKind: { hashKey: "kind" } },
  } as const;
  await database.run("CreateTable", { ...createTableInput("things", definition) });
  const query = () =>
    database.run("Query", {
      TableName: "things",
      IndexName: "byKind",
      KeyConditionExpression: "kind = :kind",
      ExpressionAttributeValues: { ":kind": { S: "a" } },
    });

  // One in each turn of the event loop, so that the close meets every step of a query.
  const pages = [];
  for (let turn = 0; turn < 5; turn++) {
    pages.push(query());
    await setImmediate();
  }
  await database.close();
  expect((await Promise.all(pages)).map(({ Count }) => Count)).toEqual([0, 0, 0, 0, 0]);
  await expect(query()).rejects.toThrow("has been stopped");
});
