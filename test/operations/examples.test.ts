import "../long-deadlines.ts";
import { metrics } from "@opentelemetry/api";
import { InMemoryMetricExporter, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { beforeAll, describe, expect, it, vi } from "vitest";
import { byId, eventually, services, useServices } from "../library/world.ts";

useServices();

beforeAll(async () => {
  const orders = { fields: { pk: "string", sk: "string" }, primaryIndex: { hashKey: "pk", rangeKey: "sk" } };
  await services.createTable({ name: "orders", ...orders, stream: "new-and-old-images" });
  for (const name of ["products", "customers"]) await services.createTable({ name, ...byId });
  const env = { ...services.env, ORDERS_TABLE: "orders", CUSTOMERS_TABLE: "customers" };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
});

function captureOutput() {
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  return () => write.mock.calls.join("");
}

describe("the examples", () => {
  it("metrics writes to standard output", async () => {
    const output = captureOutput();
    const { handler } = await import("../examples/metrics.ts");
    await handler({ id: "a" });
    expect(output()).toContain('"OriginReads":1');
  });

  it("telemetry reports to the global provider", async () => {
    const exporter = new InMemoryMetricExporter(1);
    const provider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] });
    metrics.setGlobalMeterProvider(provider);
    const { products } = await import("../examples/telemetry.ts");
    await products.get({ id: "b" });
    await provider.shutdown();
    expect(JSON.stringify(exporter.getMetrics())).toContain("unstale.loads");
  });

  it("the SST example's handlers all run, and feed the alarms", async () => {
    const output = captureOutput();
    const { orders, stream, retry, filter, audit } = await import("../examples/sst/src/cache.ts");
    const { handler } = await import("../examples/sst/src/checkout.ts");
    const order = { pk: "a", sk: "1" };
    services.queue.maxWaitSeconds = 0;

    await handler(order);
    await services.connectStream("orders", stream).drain();
    const retries = services.connectRetries(retry);
    await retries.drain();
    await eventually(async () => {
      expect(await orders.get(order)).toEqual(order);
      expect(await audit()).toMatchObject({ orders: { checked: 1, mismatches: 0 } });
    });

    expect(await filter()).toEqual({});
    expect(retries.invocations).toBeGreaterThan(0);
    for (const name of ["TableWriteUnits", "InvalidationLag", "AuditChecked"]) expect(output()).toContain(name);
  });
});
