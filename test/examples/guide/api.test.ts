import { PutItemCommand } from "@aws-sdk/client-dynamodb";
import { startServices } from "unstale/local";
import { expect, onTestFinished, test, vi } from "vitest";

test("a page is cached, and follows every write", { timeout: 60_000 }, async () => {
  const services = await startServices();
  onTestFinished(services.stop);
  const table = { fields: { pk: "string" }, primaryIndex: { hashKey: "pk" }, stream: "new-and-old-images" } as const;
  await services.createTable({ name: "shop", ...table });
  for (const [name, value] of Object.entries(services.env)) vi.stubEnv(name, value);
  const { getPage, putItem } = await import("./api.ts");
  const { cache, stream } = await import("./cache.ts");
  const page = () => getPage({ id: "1" });

  await putItem({ pk: "PRODUCT#1", name: "Kettle", brand: "b" });
  await putItem({ pk: "BRAND#b", name: "Brook" });
  await expect.poll(() => page().then(() => cache.stats().memory), { timeout: 20_000 }).toBeGreaterThan(0);

  await putItem({ pk: "BRAND#b", name: "Beck" });
  expect(await page()).toBe("Kettle by Beck");

  const Item = { pk: { S: "BRAND#b" }, name: { S: "Burn" } };
  await services.dynamo.send(new PutItemCommand({ TableName: "shop", Item })); // behind the cache's back
  await services.connectStream("shop", stream).drain();
  await expect.poll(page, { timeout: 20_000 }).toBe("Kettle by Burn");
});
