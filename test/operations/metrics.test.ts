import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { createMetrics } from "unstale/metrics";
import { createTelemetry } from "unstale/opentelemetry";
import { describe, expect, it, vi } from "vitest";
import { metricUnits } from "../../packages/cache/src/metric-names.ts";
import { createWorld, freeze, services, useServices } from "../library/world.ts";

useServices();

async function watchedWorld(options = {}, tableOptions = {}) {
  const world = await createWorld({ lease: "10s", trust: "1m", ...options });
  const lines = [];
  const metrics = createMetrics({ write: (line) => lines.push(JSON.parse(line)) });
  const table = world.container("app", tableOptions, { onEvent: metrics.onEvent });
  const measured = metrics.watch(table.cache);
  /** Runs one invocation, and returns the metrics that it wrote. */
  const invoke = async (work) => {
    const from = lines.length;
    await measured(work)();
    return lines.slice(from).find((line) => line._aws);
  };
  return { world, lines, metrics, table, measured, invoke };
}

describe("CloudWatch metrics", () => {
  it("writes one line of the embedded format before each reply, with that invocation's counts", async () => {
    // Without a lease, no term is put on record in the background. The miss comes last, since a slow load renews its claim there.
    const { world, table, invoke } = await watchedWorld({}, { lease: "0ms" });
    await world.container("other", { lease: "0ms" }).get({ id: "c" });
    await invoke(() => table.get({ id: "c" }));

    const hit = await invoke(() => table.get({ id: "c" }));
    expect(await invoke(() => {})).toBeUndefined();
    const miss = await invoke(() => table.getMany([{ id: "a" }, { id: "b" }]));
    const counted = ["RedisCommands", "MemoryReads", "ReadsConfirmed"];

    expect(miss).toMatchObject({ OriginReads: 2, Loads: 2, TableReadUnits: expect.any(Number) });
    expect(miss.RedisCommands).toBeGreaterThan(2);
    expect(hit).toEqual({
      _aws: {
        Timestamp: expect.closeTo(Date.now(), -5),
        CloudWatchMetrics: [
          {
            Namespace: "unstale",
            Dimensions: [["Namespace"]],
            Metrics: counted.map((Name) => ({ Name, Unit: "Count" })),
          },
        ],
      },
      Namespace: world.namespace,
      MemoryReads: 1,
      ReadsConfirmed: 1,
      RedisCommands: 2,
    });
    const { _aws, Namespace: _, ...values } = miss;
    expect(_aws.CloudWatchMetrics[0].Metrics).toEqual(
      Object.keys(values).map((Name) => ({ Name, Unit: metricUnits[Name] })),
    );
  });

  it("tells reads and writes of a hot key from those of a key that nobody watches", async () => {
    const { table, invoke } = await watchedWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE, lease: "300ms" });
    await vi.waitUntil(async () => !(await table.read({ id: "hot" })).roundTrip, { timeout: 20_000, interval: 1 });

    expect(await invoke(() => {})).toMatchObject({ ReadsWithoutRoundTrip: 1 });
    const cart = await invoke(() => table.put({ id: "cart" }));
    expect([cart.Writes, cart.WritesWaited]).toEqual([1, undefined]);
    expect(await invoke(() => table.put({ id: "hot" }))).toMatchObject({ Writes: 1, WritesWaited: 1 });
  });

  it("passes arguments, results and errors through, and writes when the handler throws", async () => {
    const { lines, table, measured } = await watchedWorld();
    const error = new Error("no");

    expect(await measured((event, context) => [event, context])(1, 2)).toEqual([1, 2]);
    await expect(measured(() => table.get({ id: "a" }).then(() => Promise.reject(error)))()).rejects.toBe(error);

    expect(lines).toMatchObject([{ OriginReads: 1 }]);
  });

  it("shows an open breaker on every invocation until it closes, and logs no key", async () => {
    const { lines, table, invoke } = await watchedWorld();
    services.bridge.cutOff("app", "reset");

    expect(await invoke(() => table.get({ id: "secret-key" }))).toMatchObject({ BreakerOpen: 1, Errors: 1 });
    expect(await invoke(() => {})).toMatchObject({ BreakerOpen: 1 });
    expect(await invoke(() => {})).toMatchObject({ BreakerOpen: 1 });
    freeze(31_000);
    expect(await invoke(() => {})).toBeUndefined();

    const logs = lines.filter(({ level }) => level).map(({ level, event }) => `${level} ${event}`);
    expect(logs).toEqual(["WARN breaker", "ERROR error", "INFO breaker"]);
    expect(JSON.stringify(lines)).not.toContain("secret-key");
  });

  it("counts outbox writes and what the audit found", async () => {
    const controlTable = services.env.UNSTALE_CONTROL_TABLE;
    const { world, table, invoke } = await watchedWorld({ controlTable, lease: "20ms" });
    await table.get({ id: "a" });
    await world.outside.put({ id: "a" });

    const audited = await invoke(table.cache.auditHandler({ recheckAfter: "1ms" }));
    services.bridge.cutOff("app", "reset");
    const written = await invoke(() => table.put({ id: "a" }, { wait: false }));

    expect(audited).toMatchObject({ AuditChecked: 1, AuditMismatches: 1 });
    expect(written).toMatchObject({ OutboxWrites: 1, TableWriteUnits: expect.any(Number) });
  });

  it("keeps every lag, in lines of at most 100", async () => {
    const { lines, metrics, invoke } = await watchedWorld();
    const lags = Array.from({ length: 250 }, (_, i) => i);

    await invoke(() => lags.map((lagMs) => metrics.onEvent({ type: "stream", records: 1, lagMs })));

    expect(lines.map(({ InvalidationLag }) => InvalidationLag.length)).toEqual([100, 100, 50]);
    expect(lines.flatMap(({ InvalidationLag }) => InvalidationLag)).toEqual(lags);
  });

  it("refuses a second cache, whose counts would be mixed with the first one's", async () => {
    const { world, metrics } = await watchedWorld();
    expect(() => metrics.watch(world.cache("other"))).toThrow("call createMetrics for each");
  });
});

describe("OpenTelemetry", () => {
  class Reader extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  }

  it("reports reads, events and the breaker through the real SDK", async () => {
    const world = await createWorld({ lease: "10s" });
    const reader = new Reader();
    const telemetry = createTelemetry({ meter: new MeterProvider({ readers: [reader] }).getMeter("test") });
    const table = world.container("app", {}, { onEvent: telemetry.onEvent });
    telemetry.watch(table.cache);
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});

    for (let i = 0; i < 3; i++) await table.get({ id: "a" });
    await table.put({ id: "c" }, { wait: false });
    services.bridge.cutOff("app", "reset");
    await table.get({ id: "b" });
    telemetry.onEvent({ type: "stream", records: 1, lagMs: 40 });

    const [{ metrics }] = (await reader.collect()).resourceMetrics.scopeMetrics;
    const points = metrics.flatMap(({ descriptor, dataPoints }) =>
      dataPoints.map((point) => ({ ...descriptor, ...point })),
    );
    const values = points.map(({ name, attributes, value }) => [
      `${name} ${attributes["unstale.tier"] ?? ""}`.trim(),
      value,
    ]);
    expect(Object.fromEntries(values)).toMatchObject({
      "unstale.reads memory": 2,
      "unstale.reads origin": 2,
      "unstale.reads.confirmed": 2,
      "unstale.reads.without_round_trip": 0,
      "unstale.writes": 1,
      "unstale.writes.waited": 0,
      "unstale.loads": 2,
      "unstale.errors": 1,
      "unstale.breaker.open": 1,
      "unstale.invalidation.lag": { count: 1, sum: 40 },
    });
    expect(new Set(points.map(({ attributes }) => attributes["unstale.namespace"]))).toEqual(
      new Set([world.namespace]),
    );
    expect(warn).toHaveBeenCalledOnce();
  });
});
