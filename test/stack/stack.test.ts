import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { functionMemoryMb, streamMapping } from "../../packages/cache/src/wiring.ts";
import { handlers, productsTable, stockTable } from "../../packages/functions/src/deployment.ts";
import {
  alarmsOf,
  CACHED_TABLE,
  CONTROL,
  describeExampleCache,
  HANDLERS,
  READ,
  route,
  STREAM,
  WRITE,
} from "./cache-expectations.ts";
import { type Deployment, deploy } from "./deployment.ts";
import { REGION } from "./mock-aws.ts";
import { bundle, configs, createProject, repository, typeErrors } from "./project.ts";

const FUNCTIONS = ["Api", "Rollup", "Upkeep", "Sweep", ...HANDLERS];
const PROD_DATABASES = Array.from({ length: 16 }, (_, index) => `Redis${index ? index + 1 : ""}`);
const READER = {
  ProductsTable: READ,
  "ProductsTable/index/*": ["Query"],
  CacheControlTable: CONTROL,
  CacheRetriesQueue: ["SendMessage"],
};

let root: string;
let catalog: string;
let dev: Deployment;
let prod: Deployment;
let adopted: Deployment;
let user: Deployment;

beforeAll(async () => {
  root = createProject();
  catalog = await bundle(root, configs.catalog);
  [dev, user] = await Promise.all([
    deploy(root, catalog, "dev", {
      SST_SECRET_ApiKeys: "dev-key-0123456789",
      RATE_LIMIT: " 5/1s ",
      CORS_ORIGINS: "",
      TRUSTED_PROXY_SECRET: "proxy-secret",
    }),
    deploy(root, await bundle(root, configs.user), "dev", {
      SST_SECRET_RedisUrl: "https://shop.upstash.io",
      SST_SECRET_RedisToken: "user-redis-token",
    }),
  ]);
  [prod, adopted] = await Promise.all([
    deploy(root, catalog, "prod", {
      SST_SECRET_ApiKeys: "prod-key-0123456789,next-key-0123456789:reservations",
      API_DOMAIN: "API.example.com",
      ALARM_EMAIL: "oncall@example.com",
      UPSTASH_REGION: "eu-central-1",
      UPSTASH_BUDGET: " $200 ",
      REDIS_SHARDS: "16",
    }),
    deploy(root, catalog, "production", {
      SST_SECRET_ApiKeys: "production-key-0123456789",
      SST_SECRET_RedisToken: "existing-redis-token, second-redis-token",
      EXISTING_REDIS_URL: "https://existing.upstash.example, https://second.upstash.example,",
      EXISTING_PRODUCTS_TABLE: "catalog",
      API_DOMAIN: "shop.example.com",
      API_CERTIFICATE_ARN: "arn:aws:acm:own",
    }),
  ]);
});

afterAll(() => root && rmSync(root, { recursive: true }));

const names = (resources) => resources.map(({ name }) => name).sort();

test("all configs fit SST's own types, and misuse of the published call does not", () => {
  const misuse = [
    'import { addCache } from "unstale/sst";',
    'const args = { tables: { A_TABLE: "a" }, redis: false, handlers: "cache" } as const;',
    'addCache("A", { ...args, tables: { A_TABLE: new sst.aws.Queue("Q") } });',
    'addCache("B", { ...args, function: { memory: "plenty" } });',
    'export const count: $util.Output<number> = addCache("C", args).namespace;',
  ];
  writeFileSync(join(root, "misuse.ts"), misuse.join("\n"));
  const errors = typeErrors(root, [...Object.values(configs), "misuse.ts"]);
  expect(errors.map((error) => error.replace(/^(misuse.ts)\((\d+).*/, "$1:$2"))).toEqual([
    "misuse.ts:3",
    "misuse.ts:4",
    "misuse.ts:5",
  ]);
});

describe("IAM", () => {
  test.each(
    Object.entries({
      Api: {
        ProductsTable: CACHED_TABLE,
        "ProductsTable/index/*": ["Query"],
        StockTable: ["BatchGetItem", "DeleteItem", "GetItem", "PutItem", "UpdateItem"],
        CacheControlTable: ["ConditionCheckItem", ...CONTROL],
        CacheRetriesQueue: ["SendMessage"],
      },
      Rollup: {
        ...READER,
        ProductsTable: [...READ, "UpdateItem"],
        StockTable: ["BatchGetItem", "GetItem"],
        "StockTable/stream": STREAM,
        CacheDeadLettersQueue: ["SendMessage"],
      },
      Upkeep: {
        ...READER,
        ProductsTable: [...READ, "UpdateItem"],
        "ProductsTable/stream": STREAM,
        StockTable: ["BatchGetItem", "DeleteItem", "GetItem", "PutItem"],
      },
      Sweep: {
        ...READER,
        ProductsTable: [...READ, "Scan", "UpdateItem"],
        StockTable: ["BatchGetItem", "GetItem", "Scan", ...WRITE].sort(),
        "StockTable/index/byDueTime": ["Query"],
      },
    }),
  )("%s may do its job and no more", (name, allowed) => {
    expect(dev.access(name)).toEqual(allowed);
  });

  test.each(FUNCTIONS)("only Lambda may assume the role of %s, which may also log", (name) => {
    const role = dev.get(`${name}Role`);
    expect(role.managedPolicyArns).toEqual([expect.stringMatching(/AWSLambdaBasicExecutionRole$/)]);
    expect(role.assumeRolePolicy.Statement).toMatchObject([{ Principal: { Service: "lambda.amazonaws.com" } }]);
  });
});

describe("functions", () => {
  test("are built from the handlers' sources, minified and split", () => {
    expect(Object.keys(dev.builds).sort()).toEqual(FUNCTIONS.toSorted());
    const built = Object.values(dev.builds);
    for (const build of built) {
      expect(build).toMatchObject({
        minify: true,
        splitting: true,
        esbuild: { conditions: ["unstale-source", "module"] },
      });
    }
    for (const module of Object.values(handlers)) {
      expect(built.map(({ handler }) => handler)).toContain(`${module}.handler`);
      expect(existsSync(join(repository, `${module}.ts`)), module).toBe(true);
    }
  });

  test.each(FUNCTIONS)("%s gets the settings that the stage prints", (name) => {
    expect(dev.environment(name)).toMatchObject({
      PRODUCTS_TABLE: dev.get("ProductsTable").name,
      STOCK_TABLE: dev.get("StockTable").name,
      UNSTALE_NAMESPACE: dev.outputs.namespace,
      UNSTALE_CONTROL_TABLE: dev.get("CacheControlTable").name,
      UNSTALE_RETRY_QUEUE_URL: dev.get("CacheRetriesQueue").url,
      UPSTASH_REDIS_REST_URL: "https://created.upstash.example",
      UPSTASH_REDIS_REST_TOKEN: "created-redis-token",
      RATE_LIMIT: "5/1s",
    });
    expect(dev.environment(name)).not.toHaveProperty("CORS_ORIGINS");
    expect(dev.get(`${name}Function`).memorySize).toBe(functionMemoryMb);
  });

  test.each(["API_KEYS", "TRUSTED_PROXY_SECRET"])("only the API gets %s", (variable) => {
    expect(FUNCTIONS.filter((name) => variable in dev.environment(name))).toEqual(["Api"]);
  });

  test("no secret is printed, or stored in the clear", () => {
    expect(dev.inClear).not.toMatch(/dev-key-0123456789|proxy-secret/);
    expect(adopted.inClear).not.toMatch(/production-key-0123456789|redis-token/);
    expect(JSON.stringify(dev.outputs)).not.toContain("redis-token");
  });

  test("the sweep runs every minute", () => {
    const schedule = { scheduleExpression: "rate(1 minute)", target: { arn: dev.get("SweepFunction").arn } };
    expect(dev.get("SweepRunsSchedule")).toMatchObject({ ...schedule, state: "ENABLED" });
  });
});

test("a deployment migrates the stored products before it makes the API's function", () => {
  const triggers = { productsTable: dev.get("ProductsTable").name };
  expect(dev.get("Migration")).toMatchObject({ functionName: dev.get("SweepFunction").name, triggers });
  const order = dev.resources.map(({ name }) => name);
  expect(order.indexOf("Migration")).toBeLessThan(order.indexOf("ApiRole"));
});

describe("streams and queues", () => {
  test.each([
    ["CacheProductsTableSubscription", "ProductsTable/stream", "CacheStreamFunction", "CacheRetriesQueue"],
    ["UpkeepSubscription", "ProductsTable/stream", "UpkeepFunction", "CacheRetriesQueue"],
    ["RollupSubscription", "StockTable/stream", "RollupFunction", "CacheDeadLettersQueue"],
  ])("%s takes %s to %s, and failures to %s", (name, ...expected) => {
    expect(route(dev, name)).toEqual(expected);
    expect(dev.get(name)).toMatchObject(streamMapping);
    expect(dev.get(name)).toMatchObject({
      startingPosition: "TRIM_HORIZON",
      functionResponseTypes: ["ReportBatchItemFailures"],
      bisectBatchOnFunctionError: true,
    });
    expect(dev.get(name).maximumRetryAttempts).toBeGreaterThan(0);
  });

  test("subscriptions are named alike whatever the stage or the table", () => {
    expect(names(adopted.all("EventSourceMapping"))).toEqual(names(dev.all("EventSourceMapping")));
  });
});

describe("stages", () => {
  test("each has its own namespace and keys", () => {
    const stages = [dev, prod, adopted];
    expect(stages.map((stage) => stage.environment("Api").API_KEYS)).toEqual([
      "dev-key-0123456789",
      "prod-key-0123456789,next-key-0123456789:reservations",
      "production-key-0123456789",
    ]);
    expect(stages.map(({ outputs }) => outputs.namespace)).toEqual(
      ["dev", "prod", "production"].map((stage) => expect.stringMatching(`^unstale-${stage}-[0-9a-f]{8}$`)),
    );
  });

  test("only prod and production keep their data on removal", () => {
    const kept = (stage) => names(stage.resources.filter(({ retained, existing }) => retained && !existing));
    expect(kept(dev)).toEqual([]);
    expect(kept(prod)).toEqual(["CacheControlTable", "ProductsTable", ...PROD_DATABASES.toSorted(), "StockTable"]);
    expect(kept(adopted)).toEqual(["CacheControlTable", "StockTable"]);
    for (const table of ["ProductsTable", "StockTable"]) {
      expect([dev, prod].map((stage) => stage.get(table).deletionProtectionEnabled)).toEqual([false, true]);
    }
  });

  test("tables and Redis are created unless existing ones are named", () => {
    const stream = { hashKey: "id", streamViewType: "NEW_AND_OLD_IMAGES" };
    const ttl = { attributeName: "expiresAt", enabled: true };
    expect(dev.get("ProductsTable")).toMatchObject({
      ...stream,
      globalSecondaryIndexes: [{ name: "byUpdateTime" }, { name: "byCategory" }],
    });
    expect(dev.get("StockTable")).toMatchObject({ ...stream, ttl, globalSecondaryIndexes: [{ name: "byDueTime" }] });
    expect(dev.get("CacheControlTable")).toMatchObject({ hashKey: "id", ttl });
    expect(dev.get("Redis")).toMatchObject({ region: "global", primaryRegion: REGION, eviction: true });
    expect(prod.get("Redis")).toMatchObject({ databaseName: "unstale-prod-cache", primaryRegion: "eu-central-1" });

    expect(names(adopted.all("Table").filter(({ existing }) => !existing))).toEqual([
      "CacheControlTable",
      "StockTable",
    ]);
    expect(adopted.all("RedisDatabase")).toEqual([]);
    expect(adopted.environment("Api")).toMatchObject({
      PRODUCTS_TABLE: "catalog",
      UPSTASH_REDIS_REST_URL: "https://existing.upstash.example,https://second.upstash.example",
      UPSTASH_REDIS_REST_TOKEN: "existing-redis-token,second-redis-token",
    });
    expect(adopted.access("Api")["ExistingProductsTable/index/*"]).toEqual(["Query"]);
  });

  test("shards share the budget and are listed in order, each with its token, and a bare endpoint is completed", () => {
    expect(dev.all("RedisDatabase").map(({ state }) => state.budget)).toEqual([undefined]);
    expect(prod.all("RedisDatabase").map(({ state }) => state.budget)).toEqual(Array(16).fill(12));
    expect(new Set(prod.all("RedisDatabase").map(({ state }) => state.databaseName)).size).toBe(16);
    const urls = PROD_DATABASES.map((name) => `https://bare-${name.toLowerCase()}.upstash.io`).join(",");
    const tokens = PROD_DATABASES.map((name) => prod.get(name).restToken).join(",");
    expect(prod.outputs.redisUrl).toBe(urls);
    for (const name of FUNCTIONS) {
      expect(prod.environment(name)).toMatchObject({ UPSTASH_REDIS_REST_URL: urls, UPSTASH_REDIS_REST_TOKEN: tokens });
    }
  });

  test.concurrent.for([
    ["production without a budget", "prod", {}, /Set UPSTASH_BUDGET/],
    ["a budget in words", "dev", { UPSTASH_BUDGET: "plenty" }, /whole US dollars/],
    ["too many shards", "dev", { REDIS_SHARDS: "17" }, /REDIS_SHARDS must be a whole number from 1 to 16/],
    ["a region that Upstash lacks", "dev", { MOCK_REGION: "eu-north-1" }, /no region eu-north-1.*UPSTASH_REGION/],
  ])("%s is refused before anything is made", async ([, stage, env, message], { expect }) => {
    const { stdout, stderr } = await deploy(root, catalog, stage, env).catch((failure) => failure);
    expect(stderr).toMatch(message);
    // SST makes its own key before it runs the config.
    expect(JSON.parse(stdout).resources.filter(({ type }) => !type.startsWith("random:"))).toEqual([]);
  });

  test("the outputs say where everything is", () => {
    expect(dev.outputs).toMatchObject({
      url: "https://gateway.example",
      region: REGION,
      redisUrl: "https://created.upstash.example",
      productsTable: dev.get("ProductsTable").name,
      stockTable: dev.get("StockTable").name,
      controlTable: dev.get("CacheControlTable").name,
      retryQueueUrl: dev.get("CacheRetriesQueue").url,
      deadLetterQueueUrl: dev.get("CacheDeadLettersQueue").url,
    });
  });

  test.concurrent.for([
    ["no keys", {}, /Set a value for ApiKeys/],
    [
      "fewer tokens than databases",
      { EXISTING_REDIS_URL: "https://a.example,https://b.example", SST_SECRET_RedisToken: "one" },
      /lists 2 and the secret RedisToken 1/,
    ],
    [
      "a TCP URL for Redis",
      { EXISTING_REDIS_URL: "rediss://default:password@host" },
      /must be the database's REST URL/,
    ],
  ])("%s: the deployment fails", async ([, env, message], { expect }) => {
    await expect(deploy(root, catalog, "dev", env)).rejects.toThrow(message);
  });

  test.concurrent("a misspelt key suffix, an unfit table and a long setting fail the deployment, each with its cause", async ({
    expect,
  }) => {
    const deployment = deploy(root, catalog, "dev", {
      SST_SECRET_ApiKeys: "dev-key-0123456789:reservation",
      EXISTING_PRODUCTS_TABLE: "unfit",
      PINNED_PRODUCTS: "kettle,".repeat(600),
    });
    for (const cause of [
      "ApiKeys must hold keys of at least",
      'The table "unfit" has no stream',
      'needs the string partition key "id"',
      'the global index "byUpdateTime"',
      'the global index "byCategory"',
      "Lambda allows 4096. The longest variables are PINNED_PRODUCTS (4200)",
    ]) {
      await expect(deployment).rejects.toThrow(cause);
    }
    // Nothing that would migrate or keep up the refused table's items has been given a role.
    const made = names(JSON.parse((await deployment.catch((error) => error)).stdout).resources);
    const roles = ["SweepRole", "UpkeepRole", "RollupRole", "CacheRetryRole"];
    expect(roles.filter((role) => made.includes(role))).toEqual(["CacheRetryRole"]);
  });
});

describe("the gateway", () => {
  test("sends everything to the API function, CORS included", () => {
    expect(dev.all("Route").map(({ state }) => state.routeKey)).toEqual(["$default"]);
    expect(dev.all("Integration")).toMatchObject([
      { state: { integrationUri: dev.get("ApiFunction").arn, payloadFormatVersion: "2.0" } },
    ]);
    expect(dev.get("GatewayApi")).not.toHaveProperty("corsConfiguration");
    expect(dev.get("ApiFunction").timeout).toBeLessThan(30);
  });

  test("takes a domain in Route 53, or one elsewhere with its certificate", () => {
    expect(dev.all("DomainName")).toEqual([]);

    expect(prod.outputs.url).toBe("https://api.example.com");
    expect(prod.all("Certificate")).toMatchObject([{ state: { domainName: "api.example.com" } }]);
    expect(
      prod
        .all("Record")
        .map(({ state }) => state.type)
        .sort(),
    ).toEqual(["A", "AAAA", "CNAME"]);

    expect(adopted.outputs).toMatchObject({ url: "https://shop.example.com", domainTarget: "target.example" });
    expect(adopted.get("GatewayDomainName").domainNameConfiguration.certificateArn).toBe("arn:aws:acm:own");
    expect([...adopted.all("Certificate"), ...adopted.all("Record")]).toEqual([]);
  });
});

describe("monitoring", () => {
  test("alarms watch the cache and every function, table and index", () => {
    const { watched, onCache, onFunctions, onMapping, onTable } = alarmsOf(dev);
    const expected = [
      ...onCache(),
      ...["CacheProductsTableSubscription", "UpkeepSubscription"].map(onMapping),
      ["AWS/ApiGateway", "5xx", { ApiId: "GatewayApi-id" }],
      ...onFunctions(["Errors", "Throttles"], FUNCTIONS),
      ...onFunctions(["IteratorAge", "DestinationDeliveryFailures"], ["CacheStream", "Rollup", "Upkeep"]),
      ...onTable("CacheControlTable"),
      ...onTable("ProductsTable", Object.keys(productsTable.globalIndexes)),
      ...onTable("StockTable", Object.keys(stockTable.globalIndexes)),
    ];
    expect(new Set(watched)).toEqual(new Set(expected));
  });

  test("each alarm is the stage's own, and tells the topic", () => {
    for (const { state } of dev.all("MetricAlarm")) {
      expect(state).toMatchObject({
        name: expect.stringMatching(/^unstale-dev-/),
        alarmActions: [dev.outputs.alarmTopicArn],
      });
    }
    expect(dev.all("TopicSubscription")).toEqual([]);
    expect(prod.get("CacheAlarmEmail")).toMatchObject({
      topic: prod.outputs.alarmTopicArn,
      endpoint: "oncall@example.com",
    });
  });
});

describe("unstale/sst in a user's config", () => {
  describeExampleCache(() => user, { customers: "CacheCustomersTableTable", indexes: ["byUpdateTime", "byCategory"] });

  test("the guide's config equips its functions, and names handlers that its modules export", async () => {
    const secrets = { SST_SECRET_RedisUrl: "https://guide.upstash.example", SST_SECRET_RedisToken: "guide-token" };
    const guide = await deploy(root, await bundle(root, configs.guide), "dev", secrets);
    expect(guide.environment("PutItem")).toEqual(guide.environment("CacheStream"));
    expect(Object.values(guide.access("PutItem")).flat()).toContain("PutItem");
    const handlers = Object.values(guide.builds).map(({ handler }) => handler.match(/^src\/(\w+)\.(\w+)$/));
    expect(handlers).toHaveLength(6);
    for (const [, module, name] of handlers) {
      const source = readFileSync(join(repository, `test/examples/guide/${module}.ts`), "utf8");
      expect(source).toContain(`export const ${name} =`);
    }
  });

  test("finds four handlers in one module, with a dashboard and alarms", () => {
    for (const role of ["Stream", "Retry", "Filter", "Audit"]) {
      expect(user.builds[`Cache${role}`].handler).toBe(`src/cache.${role.toLowerCase()}`);
    }
    expect(names(user.all("Dashboard"))).toEqual(["CacheDashboard"]);
    expect(names(user.all("MetricAlarm"))).toContain("CacheAuditMismatchesAlarm");
    expect(names(user.all("MetricAlarm"))).toContain("CacheCustomersTable-byUpdateTime-WriteThrottlesAlarm");
  });
});
