import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import { createCache } from "unstale";
import { startServices } from "unstale/local";
import { expect, onTestFinished, test } from "vitest";

test("a write that goes around the cache reaches its readers through the stream", { timeout: 60_000 }, async () => {
  const services = await startServices();
  onTestFinished(services.stop);
  const name = await services.createTable({
    fields: { id: "string" },
    primaryIndex: { hashKey: "id" },
    stream: "new-and-old-images",
  });

  const cache = createCache(services.optionsFor("shop"));
  const orders = cache.table({ name, key: ["id"], stream: true });
  const stream = services.connectStream(name, cache.streamHandler());
  services.connectRetries(cache.retryHandler());

  expect(await orders.get({ id: "1" })).toBeUndefined();
  await services.dynamo.send(new PutItemCommand({ TableName: name, Item: { id: { S: "1" } } }));
  await stream.drain();
  await expect.poll(() => orders.get({ id: "1" }), { timeout: 20_000 }).toEqual({ id: "1" });
  expect(services.table.keysRead({ table: name, caller: "shop" })).toBeGreaterThan(0);
});
