import { describe, expect, test } from "vitest";
import { metricUnits } from "../../packages/cache/src/metric-names.ts";
import { functionMemoryMb, retryMapping, retryQueue, streamMapping } from "../../packages/cache/src/wiring.ts";
import type { Inventory } from "./inventory.ts";

export const READ = ["BatchGetItem", "GetItem", "Query"];
export const WRITE = ["ConditionCheckItem", "DeleteItem", "PutItem", "UpdateItem"];
export const STREAM = ["DescribeStream", "GetRecords", "GetShardIterator", "ListStreams"];
export const CONTROL = ["GetItem", "UpdateItem"];
export const CACHED_TABLE = [...READ, ...WRITE, "BatchWriteItem", "DescribeTable"].sort();
export const HANDLERS = ["CacheStream", "CacheRetry", "CacheFilter", "CacheAudit"];
const RECEIVE = ["ChangeMessageVisibility", "DeleteMessage", "GetQueueAttributes", "ReceiveMessage"];

/** A mapping's source, its function, and where it reports a failed batch. */
export function route(stage: Inventory, name: string) {
  const { eventSourceArn, functionName, destinationConfig } = stage.get(name);
  return [eventSourceArn, functionName, destinationConfig?.onFailure.destinationArn ?? ""].map(stage.nameOf);
}

/** What each alarm watches, and helpers that spell what it should. */
export function alarmsOf(stage: Inventory) {
  const physical = (name: string) => stage.get(name).name;
  return {
    watched: stage.all("MetricAlarm").map(({ state }) => [state.namespace, state.metricName, state.dimensions]),
    onFunctions: (metrics: string[], functions: string[]) =>
      functions.flatMap((name) =>
        metrics.map((metric) => ["AWS/Lambda", metric, { FunctionName: physical(`${name}Function`) }]),
      ),
    onTable: (table: string, indexes: string[] = []) =>
      [undefined, ...indexes].flatMap((index) =>
        ["Read", "Write"].map((kind) => [
          "AWS/DynamoDB",
          `${kind}ThrottleEvents`,
          { TableName: physical(table), ...(index && { GlobalSecondaryIndexName: index }) },
        ]),
      ),
    onMapping: (name: string) => [
      "AWS/Lambda",
      "OnFailureDestinationDeliveredEventCount",
      { EventSourceMappingUUID: stage.get(name).uuid },
    ],
    onCache: () => [
      ...["OutboxWrites", "BreakerOpen", "Errors", "AuditMismatches"].map((metric) => [
        "unstale",
        metric,
        { Namespace: stage.environment("CacheStream").UNSTALE_NAMESPACE },
      ]),
      ["AWS/SQS", "ApproximateNumberOfMessagesVisible", { QueueName: physical("CacheDeadLettersQueue") }],
    ],
  };
}

/**
 * What the manual's example app must come to, whichever tool deploys it. It caches a new table and an existing one, which
 * is `customers` in the inventory and has these `indexes` as far as the tool can tell.
 */
export function describeExampleCache(deployed: () => Inventory, { customers, indexes }) {
  const onTables = (actions: string[], suffix = "") => ({
    [`OrdersTable${suffix}`]: actions,
    [customers + suffix]: actions,
  });
  const reader = {
    ...onTables(READ),
    ...onTables(["Query"], "/index/*"),
    CacheControlTable: CONTROL,
    CacheRetriesQueue: ["SendMessage"],
  };

  describe("the example's cache", () => {
    test.each(
      Object.entries({
        Checkout: { ...reader, ...onTables(CACHED_TABLE), CacheControlTable: ["ConditionCheckItem", ...CONTROL] },
        CacheStream: { ...reader, ...onTables(STREAM, "/stream") },
        CacheRetry: { ...reader, CacheRetriesQueue: [...RECEIVE, "SendMessage"] },
        CacheFilter: { ...onTables(["Scan"]), CacheControlTable: CONTROL },
        CacheAudit: reader,
      }),
    )("lets %s do its job and no more", (name, allowed) => {
      expect(deployed().access(name)).toEqual(allowed);
    });

    test("gives every function the same settings", () => {
      const stage = deployed();
      expect(stage.environment("Checkout")).toMatchObject({
        ORDERS_TABLE: stage.get("OrdersTable").name,
        CUSTOMERS_TABLE: "customers",
        UNSTALE_NAMESPACE: expect.stringMatching(/^shop-/i),
        UNSTALE_CONTROL_TABLE: stage.get("CacheControlTable").name,
        UNSTALE_RETRY_QUEUE_URL: stage.get("CacheRetriesQueue").url,
        UPSTASH_REDIS_REST_URL: "https://shop.upstash.io",
        UPSTASH_REDIS_REST_TOKEN: "user-redis-token",
      });
      for (const name of HANDLERS) expect(stage.environment(name)).toEqual(stage.environment("Checkout"));
    });

    test("gives each handler its time and memory", () => {
      expect(HANDLERS.map((name) => deployed().get(`${name}Function`))).toMatchObject(
        [30, 30, 300, 60].map((timeout) => ({ timeout, memorySize: functionMemoryMb })),
      );
    });

    test("has a control table on demand, whose items can expire", () => {
      expect(deployed().get("CacheControlTable")).toMatchObject({
        hashKey: "id",
        billingMode: "PAY_PER_REQUEST",
        ttl: { attributeName: "expiresAt", enabled: true },
      });
    });

    test.each([
      ["CacheFilter", "rate(3 minutes)"],
      ["CacheAudit", "rate(30 minutes)"],
    ])("runs %s at %s", (name, scheduleExpression) => {
      const target = { arn: deployed().get(`${name}Function`).arn };
      expect(deployed().get(`${name}RunsSchedule`)).toMatchObject({ scheduleExpression, target, state: "ENABLED" });
    });

    test.each([
      ["CacheOrdersTableSubscription", "OrdersTable"],
      ["CacheCustomersTableSubscription", customers],
    ])("has %s take the stream of %s to one function, and failures to the retry queue", (name, table) => {
      expect(route(deployed(), name)).toEqual([`${table}/stream`, "CacheStreamFunction", "CacheRetriesQueue"]);
      expect(deployed().get(name)).toMatchObject({ ...streamMapping, metricsConfig: { metrics: ["EventCount"] } });
    });

    test("brings a failed retry back alone, and ends it as a dead letter that outlasts it", () => {
      const stage = deployed();
      expect(route(stage, "CacheRetriesSubscription")).toEqual(["CacheRetriesQueue", "CacheRetryFunction", ""]);
      expect(stage.get("CacheRetriesSubscription")).toMatchObject(retryMapping);

      const [retries, deadLetters] = [stage.get("CacheRetriesQueue"), stage.get("CacheDeadLettersQueue")];
      const { maxReceiveCount, retentionSeconds } = retryQueue;
      expect(JSON.parse(retries.redrivePolicy)).toEqual({ deadLetterTargetArn: deadLetters.arn, maxReceiveCount });
      expect(retries.visibilityTimeoutSeconds).toBeGreaterThanOrEqual(6 * stage.get("CacheRetryFunction").timeout);
      expect(retries.messageRetentionSeconds).toBe(retentionSeconds);
      expect(deadLetters.messageRetentionSeconds).toBeGreaterThan(retentionSeconds);
    });

    test("has alarms on itself and on every function, mapping and table", () => {
      const { watched, onCache, onFunctions, onMapping, onTable } = alarmsOf(deployed());
      expect(new Set(watched)).toEqual(
        new Set([
          ...onCache(),
          ...["CacheOrdersTableSubscription", "CacheCustomersTableSubscription"].map(onMapping),
          ...onFunctions(["Errors", "Throttles"], HANDLERS),
          ...onFunctions(["IteratorAge", "DestinationDeliveryFailures"], ["CacheStream"]),
          ...onTable("OrdersTable"),
          ...onTable("CacheControlTable"),
          ...onTable(customers, indexes),
        ]),
      );
    });

    test("has each alarm tell the topic, and stay quiet when idle", () => {
      const topic = [deployed().get("CacheAlarmsTopic").arn];
      for (const { state } of deployed().all("MetricAlarm")) {
        expect(state).toMatchObject({
          alarmActions: topic,
          okActions: topic,
          comparisonOperator: "GreaterThanOrEqualToThreshold",
          threshold: state.metricName === "IteratorAge" ? 60_000 : 1,
          treatMissingData: "notBreaching",
        });
      }
    });

    test("draws every metric on a dashboard", () => {
      const { widgets } = JSON.parse(deployed().get("CacheDashboard").dashboardBody);
      const lines = widgets.flatMap(({ properties }) => properties.metrics.map((line) => line.slice(0, 4)));
      const namespace = deployed().environment("Checkout").UNSTALE_NAMESPACE;
      for (const metric of Object.keys(metricUnits)) {
        expect(lines).toContainEqual(["unstale", metric, "Namespace", namespace]);
      }
    });
  });
}
