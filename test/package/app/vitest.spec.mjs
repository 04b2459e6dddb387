import { createCache } from "unstale";
import { startServices } from "unstale/local";
import { expect, onTestFinished, test } from "vitest";
import { createTables } from "./tables.cjs";
import { expected, use } from "./use.cjs";

test("the cache works on the local services", { timeout: 60_000 }, async () => {
  const services = await startServices();
  onTestFinished(() => services.stop());
  await createTables(services);
  Object.assign(process.env, services.env);
  expect(await use(createCache)).toEqual(expected);
});
