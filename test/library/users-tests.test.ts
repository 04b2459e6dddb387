// What a user's own tests and builds meet.
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { createCache } from "unstale";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { services, useServices } from "./world.ts";

useServices();

afterEach(() => void vi.unstubAllEnvs());

test("the local services' environment wins over a profile", async () => {
  vi.stubEnv("AWS_PROFILE", "work");
  for (const name of ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"]) vi.stubEnv(name, "/dev/null");
  for (const [name, value] of Object.entries(services.envFor("shop"))) vi.stubEnv(name, value);

  const client = new DynamoDBClient({ endpoint: services.table.url });

  expect(await client.config.credentials()).toMatchObject({ accessKeyId: "shop" });
});

test.each([
  ["tags", (value) => [value.brand.id], TypeError],
  ["ttl", () => "soon", "ttl"],
])("a faulty %s function fails a read, with or without the cache", async (name, faulty, error) => {
  for (const enabled of [true, false]) {
    const cache = createCache({ ...services.optionsFor("shop"), enabled });
    onTestFinished(() => cache.close());
    const load = () => ({ id: 1 });

    await expect(cache.getOrSet(name, load, { [name]: faulty })).rejects.toThrow(error);
    await expect(cache.loader({ name, load, [name]: faulty }).get("key")).rejects.toThrow(error);
  }
});

test("only a cache that is enabled refuses to attach a table whose variable is not set", () => {
  const options = services.optionsFor("shop");
  const tables = { [`${process.env.UNSET_TABLE}`]: { key: ["id"] } };
  const cache = createCache(options);
  onTestFinished(() => cache.close());

  expect(() => cache.attach(options.dynamo, { tables })).toThrow("is its environment variable set?");
  expect(createCache({ enabled: false }).attach(options.dynamo, { tables })).toBe(options.dynamo);
});
