import { execFile } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { App, SecretValue, Stack } from "aws-cdk-lib";
import { AttributeType, StreamViewType, Table, TableEncryption, TableV2 } from "aws-cdk-lib/aws-dynamodb";
import { Code, Function as LambdaFunction, Runtime } from "aws-cdk-lib/aws-lambda";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { alarmsOf, CONTROL, describeExampleCache, HANDLERS, READ } from "./cache-expectations.ts";
import { buildPackage, createScratch, repository, typeErrors } from "./project.ts";
import { readTemplate } from "./template.ts";

const context = { "aws:cdk:enable-path-metadata": true };
const secrets = { "shop/redis-token": "user-redis-token" };

let root: string;
let Cache;
let template;
let example;

const runNode = (args: string[], env = {}) =>
  promisify(execFile)(process.execPath, args, {
    cwd: root,
    env: { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: "true", ...env },
  });

beforeAll(async () => {
  root = createScratch();
  buildPackage(root, ["packages/cache/src", "packages/cdk/src"], { noCheck: true });
  cpSync(join(repository, "test/examples/cdk/app.ts"), join(root, "app.ts"));
  cpSync(join(repository, "test/examples/sst/src"), join(root, "src"), { recursive: true });
  // CDK takes the folder with a lockfile for the project.
  writeFileSync(join(root, "package-lock.json"), "{}");

  await runNode(["app.ts"], {
    CDK_OUTDIR: "cdk.out",
    CDK_CONTEXT_JSON: JSON.stringify(context),
    // Were esbuild not found, CDK would turn to Docker.
    CDK_DOCKER: "false",
    npm_config_offline: "true",
    npm_config_update_notifier: "false",
  });
  template = JSON.parse(readFileSync(join(root, "cdk.out/Shop.template.json"), "utf8"));
  example = readTemplate(template, { secrets, existingTables: { CustomersTable: "customers" } });
  ({ Cache } = await import(join(root, "node_modules/unstale/dist/cdk/src/index.js")));
});

afterAll(() => root && rmSync(root, { recursive: true }));

describeExampleCache(() => example, { customers: "CustomersTable", indexes: [] });

test("the example fits the published types, and a token as a string does not", () => {
  const app = readFileSync(join(root, "app.ts"), "utf8");
  writeFileSync(join(root, "misuse.ts"), app.replace(/SecretValue.secretsManager\((.*?)\)/, "$1"));
  expect(typeErrors(root, ["app.ts", "misuse.ts"])).toEqual([expect.stringMatching(/^misuse.ts.*'SecretValue'/)]);
});

test("the template holds only the name of the token, and keeps the control table", () => {
  const resources = Object.values(template.Resources);
  const tokens = resources.flatMap(
    ({ Properties }) => Properties?.Environment?.Variables.UPSTASH_REDIS_REST_TOKEN ?? [],
  );
  expect(tokens).toEqual(Array(5).fill("{{resolve:secretsmanager:shop/redis-token:SecretString:::}}"));
  expect(resources.filter(({ Type }) => Type === "AWS::DynamoDB::Table")).toMatchObject([{ DeletionPolicy: "Retain" }]);
});

test("CDK's check against CloudFormation's rules finds nothing", () => {
  expect(JSON.parse(readFileSync(join(root, "cdk.out/validation-report.json"), "utf8")).pluginReports).toEqual([]);
});

test("one bundle serves the four functions, and starts with their settings and no other file", async () => {
  const functions = HANDLERS.map((name) => example.get(`${name}Function`));
  expect(functions.map(({ handler }) => handler)).toEqual([
    "index.stream",
    "index.retry",
    "index.filter",
    "index.audit",
  ]);
  expect(new Set(functions.map(({ code }) => code.s3Key)).size).toBe(1);

  const bundle = join(root, "cdk.out", `asset.${functions[0].code.s3Key.replace(".zip", "")}`, "index.js");
  cpSync(bundle, join(root, "bundle.cjs"));
  const program =
    'const all = require("./bundle.cjs"); [all.stream, all.retry, all.filter, all.audit].map((f) => typeof f)';
  // The permission model keeps it from finding a package in the folders above, and lets it start no program.
  const alone = ["--permission", `--allow-fs-read=${join(root, "bundle.cjs")}`, "--input-type=commonjs"];
  const env = { ...example.environment("CacheStream"), UPSTASH_REDIS_REST_URL: "https://127.0.0.1:1" };
  const { stdout } = await runNode([...alone, "-p", `${program}.join()`], env);
  expect(stdout.trim()).toBe("function,function,function,function");
});

describe("other uses", () => {
  // That check takes seconds to load.
  beforeAll(() => void vi.stubEnv("CDK_VALIDATION", "false"));

  const partitionKey = { name: "id", type: AttributeType.STRING };
  const stream = StreamViewType.NEW_AND_OLD_IMAGES;
  const token = SecretValue.secretsManager("shop/redis-token");

  function create(propsIn = (_stack) => ({}), stackName = "Shop") {
    const app = new App({ context, outdir: join(root, "other.out") });
    const stack = new Stack(app, "Shop", { stackName });
    const table = new Table(stack, "Products", { partitionKey, stream });
    const cache = new Cache(stack, "Cache", {
      tables: { PRODUCTS_TABLE: table },
      redis: { url: "https://shop.upstash.io", token },
      handlers: "built/cache.js",
      function: { code: Code.fromAsset(join(root, "src")), environment: { OWN: "kept" } },
      ...propsIn(stack),
    });
    const synthesize = () => app.synth().getStackArtifact("Shop").template;
    return { app, stack, table, cache, synthesize };
  }
  const createFunction = (stack) =>
    new LambdaFunction(stack, "Reader", { runtime: Runtime.NODEJS_24_X, handler: "a.b", code: Code.fromInline("a") });

  test("shards, built code, a reader, an email, and an index that is added later", () => {
    const url = "https://a.upstash.io, https://b.upstash.io";
    const { stack, table, cache, synthesize } = create(() => ({ redis: { url, token }, alarmEmail: "a@example.com" }));
    cache.grantRead(createFunction(stack));
    table.addGlobalSecondaryIndex({ indexName: "byName", partitionKey: { ...partitionKey, name: "name" } });
    const stage = readTemplate(synthesize(), { secrets: { "shop/redis-token": "first,second" } });

    const shards = { UPSTASH_REDIS_REST_URL: url, UPSTASH_REDIS_REST_TOKEN: "first,second" };
    expect(stage.environment("Reader")).toMatchObject(shards);
    expect(stage.environment("CacheAudit")).toEqual({ ...stage.environment("Reader"), OWN: "kept" });
    expect(stage.get("CacheAuditFunction").handler).toBe("built/cache.audit");
    expect(stage.access("Reader")).toEqual({
      ProductsTable: READ,
      "ProductsTable/index/*": ["Query"],
      CacheControlTable: CONTROL,
      CacheRetriesQueue: ["SendMessage"],
    });
    expect(stage.all("Subscription")).toMatchObject([{ state: { endpoint: "a@example.com", protocol: "email" } }]);
    const { watched, onTable } = alarmsOf(stage);
    expect(watched).toEqual(expect.arrayContaining(onTable("ProductsTable", ["byName"])));
  });

  test("a Redis of one's own, a namespace, and a table with a key and an index of its own", () => {
    const { synthesize } = create((stack) => {
      const sealed = new Table(stack, "Sealed", { partitionKey, stream, encryption: TableEncryption.CUSTOMER_MANAGED });
      const globalSecondaryIndexes = [{ indexName: "byName", partitionKey: { ...partitionKey, name: "name" } }];
      const second = new TableV2(stack, "Second", { partitionKey, dynamoStream: stream, globalSecondaryIndexes });
      return { redis: false, namespace: "mine", tables: { SEALED: sealed, SECOND: second } };
    });
    const stage = readTemplate(synthesize());
    expect(stage.environment("CacheStream").UNSTALE_NAMESPACE).toBe("mine");
    expect(stage.environment("CacheStream")).not.toHaveProperty("UPSTASH_REDIS_REST_TOKEN");
    expect(stage.access("CacheFilter").SealedKey).toEqual(["Decrypt"]);
    const { watched, onTable } = alarmsOf(stage);
    expect(watched).toEqual(expect.arrayContaining(onTable("SecondTable", ["byName"])));
  });

  test("a function in another stack depends on the cache's stack, and not the other way", () => {
    const { app, stack, cache } = create();
    const other = new Stack(app, "Other");
    cache.grantReadWrite(createFunction(other));
    app.synth();
    expect([other, stack].map(({ dependencies }) => dependencies.map(String))).toEqual([["Shop"], []]);
  });

  const url = "https://shop.upstash.io";
  test.each([
    ["a token as a string", () => ({ redis: { url, token: "hunter2" } }), /must be a SecretValue/],
    ["no Redis", () => ({ redis: undefined }), /redis: false/],
    ["a token in SSM", () => ({ redis: { url, token: SecretValue.ssmSecure("token") } }), /Secrets Manager/],
    ["a URL with a password", () => ({ redis: { url: `${url},rediss://a:hunter2@host`, token } }), /REST URL/],
    ["no tables", () => ({ tables: {} }), /needs a table/],
    ["no handlers", () => ({ handlers: undefined }), /needs the file/],
    ["a Table without a stream", (s) => ({ tables: { AB: new Table(s, "A", { partitionKey }) } }), /Shop\/A has no/],
    ["a TableV2 without one", (s) => ({ tables: { AB: new TableV2(s, "A", { partitionKey }) } }), /Shop\/A has no/],
    ["an import without one", (s) => ({ tables: { AB: Table.fromTableName(s, "A", "a") } }), /Shop\/A has no stream/],
  ])("%s is refused", (_, propsIn, message) => {
    expect(() => create(propsIn)).toThrow(message);
    expect(() => create(propsIn)).not.toThrow("hunter2");
  });

  test("a stack whose name would make too long a namespace must give one", () => {
    expect(() => create(undefined, "S".repeat(100))).toThrow("Pass `namespace`");
    expect(create(() => ({ namespace: "short" }), "S".repeat(100)).cache.namespace).toBe("short");
  });
});
