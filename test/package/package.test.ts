// Installs the last commit, as users would, and tries it in their projects.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { inspect } from "node:util";
import { build } from "esbuild";
import { startServices } from "unstale/local";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { createTables } from "./app/tables.cjs";
import { expected } from "./app/use.cjs";
import { createApp, run } from "./app.ts";

vi.setConfig({ testTimeout: 300_000, hookTimeout: 600_000 });

const repository = join(import.meta.dirname, "../..");
const manifest = JSON.parse(readFileSync(join(repository, "package.json"), "utf8"));
const scratch = mkdtempSync(join(tmpdir(), "unstale-package-"));
const tarball = join(scratch, `unstale-${manifest.version}.tgz`);
const gitUrl = `git+file://${repository}`;
const tool = (name) => join(repository, "node_modules/.bin", name);
const asOurs = (...names) => names.map((name) => `${name}@${manifest.devDependencies[name]}`);
/** The launcher brings Node 24, so the Node that started npm may be an older one, which the library must run on too. */
const nodes = [...new Set([process.execPath, process.env.npm_node_execpath ?? process.execPath])];

/** Before it, `unmarshall` cannot be told how to read a number. */
const OLDEST_SDK = manifest.peerDependencies["@aws-sdk/client-dynamodb"].replace("^", "");
/** Just after its release, so that the packages under it are as old as in a lockfile of that time. */
const OLDEST_SDK_DATE = "2024-11-15";
const NPM_INSTALL = ["npm", "install", "--no-audit", "--no-fund", "--prefer-offline"];

let services;
const variables = () => ({ ...services.env, PATH: join(scratch, "node_modules/.bin") + delimiter + process.env.PATH });
const [newest, oldest, byPnpm] = ["newest", "oldest", "pnpm"].map((name) => createApp(join(scratch, name), variables));

async function installOldestSdk() {
  const sdk = ["client-dynamodb", "client-sqs", "lib-dynamodb"].map((name) => `@aws-sdk/${name}@${OLDEST_SDK}`);
  await oldest.run(...NPM_INSTALL, "--save-exact", `--before=${OLDEST_SDK_DATE}`, ...sdk);
}

beforeAll(async () => {
  services = await startServices();
  await createTables(services);
  await Promise.all([
    run(scratch, ["npm", "pack", "--prefer-offline", gitUrl]),
    run(scratch, [...NPM_INSTALL, "--prefix", scratch, "pnpm@12"]),
    installOldestSdk(),
  ]);
  await Promise.all([
    newest.run("npm", "install", "--no-audit", "--no-fund", gitUrl),
    oldest.run(...NPM_INSTALL, "--strict-peer-deps", tarball, "jest@30", "typescript@5", ...asOurs("@types/node")),
    byPnpm.run("pnpm", "add", tarball, "@aws-sdk/client-dynamodb"),
  ]);
});

afterAll(async () => {
  await services.stop();
  rmSync(scratch, { recursive: true, force: true });
});

describe.each([
  ["npm, from git, with the newest SDK", newest],
  ["npm, beside the oldest SDK", oldest],
  ["pnpm", byPnpm],
])("installed by %s", (_, app) => {
  test.each(nodes)("it works by import and by require, on %s", async (node) => {
    const results = await Promise.all(["handler.mjs", "handler.cjs"].map((file) => app.invoke(file, node)));
    expect(results).toEqual([inspect(expected), inspect(expected)]);
  });

  test.each([
    ["cjs", "handler.cjs"],
    ["esm", "handler.mjs"],
  ])("a handler that is bundled as %s works, with no warning and only the ES modules", async (format, file) => {
    // The AWS SDK's CommonJS build needs this in any ES module bundle.
    const js = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';
    const { warnings, metafile } = await build({
      entryPoints: [join(app.folder, file)],
      // Out of reach of the app's node_modules.
      outfile: join(scratch, file),
      format,
      banner: format === "esm" ? { js } : {},
      bundle: true,
      platform: "node",
      metafile: true,
    });
    const secondCopy = Object.keys(metafile.inputs).filter((path) => path.includes("unstale/dist/commonjs"));
    expect([warnings, secondCopy, await app.invoke(`../${file}`)]).toEqual([[], [], inspect(expected)]);
  });

  test("it brings its command", async () => {
    expect(await app.run("node_modules/.bin/unstale", "--help")).toContain("doctor");
  });
});

test("a git install brings no development dependency", () => {
  const isInstalled = (name) => existsSync(join(newest.folder, "node_modules", name));
  expect(Object.keys(manifest.devDependencies).filter(isInstalled)).toEqual([]);
});

test("a loader does not load the AWS SDK", async () => {
  const script = `import { registerHooks } from "node:module";
    const loaded = [];
    registerHooks({ resolve: (name, context, next) => (loaded.push(name), next(name, context)) });
    const { createCache } = await import("unstale");
    const rates = createCache({ controlTable: false, retryQueueUrl: false }).loader({ name: "r", load: () => 2n });
    await rates.invalidate("k");
    console.log(await rates.get("k"), loaded.includes("@upstash/redis"), loaded.filter((name) => /aws|smithy/.test(name) && !name.startsWith(".")));`;
  expect(await newest.run(process.execPath, "--input-type=module", "-e", script)).toBe("2n true []");
});

test("Node loads one copy, and a value follows what it read through a second", async () => {
  expect(await newest.invoke("two-copies.mjs")).toBe(inspect({ copies: 2, prices: [1, 2], isOurs: true }));
});

/** Has startServices() fail, and runs the line that it gives. */
async function followAdvice(app, manager) {
  const script = 'import("unstale/local").then((local) => local.startServices()).catch((e) => console.log(e.message))';
  const advice = (await app.run(manager, "exec", "--", process.execPath, "-e", script)).split("\n").at(-1).trim();
  expect(advice).toMatch(new RegExp(`^${manager} [^&]* dynalite@\\S+ fauxqs@\\S+ ioredis@\\S+$`));
  const withoutRedis = await run(app.folder, [process.execPath, "-e", script], { PATH: "" });
  expect(withoutRedis).toMatch(/valkey-server.*\n\n {2}npm install .* ioredis@\S+ && (brew|sudo apt-get) .*$/);
  await app.run(...advice.split(" "));
}

test("under vitest, the local services start once the line in their error has been run", async () => {
  await followAdvice(newest, "npm");
  await newest.run(...NPM_INSTALL, ...asOurs("vitest"));
  expect(await newest.run("node_modules/.bin/vitest", "run", "--no-color", "vitest.spec")).toMatch(/Tests +1 passed/);
});

async function jestPasses(app, ...flags) {
  return JSON.parse(await app.run("node_modules/.bin/jest", "--json", "jest.spec", ...flags)).numPassedTests;
}

test("Jest needs no configuration", async () => {
  expect(await jestPasses(oldest)).toBe(3);
});

test("under Jest and pnpm, the local services start in the global set-up", async () => {
  await followAdvice(byPnpm, "pnpm");
  await byPnpm.run("pnpm", "add", "--ignore-scripts", "--save-dev", "jest@30");
  expect(await jestPasses(byPnpm, "--globalSetup=./jest-setup.cjs", "--globalTeardown=./jest-teardown.cjs")).toBe(3);
});

test("attached clients and writes pass their own tests on the oldest SDK", async () => {
  const files = ["attach/reads", "attach/writes", "attach/routes", "attach/clients", "library/writes"];
  const flags = ["--config", join(import.meta.dirname, "oldest-sdk.config.ts"), "--project", "main", "--no-color"];
  // These two rest on what the SDK gained later: a `requestTimeout` for one call, and a fourth try.
  const others = "^(?!.*(its caller's requestTimeout|replies are all lost))";
  const command = [tool("vitest"), "run", ...flags, "-t", others, ...files.map((file) => `test/${file}.test.ts`)];
  expect(await run(repository, command, { OLDEST_SDK_APP: oldest.folder })).toMatch(/Test Files +5 passed/);
});

test("the oldest CDK synthesises a stack with unstale/cdk, from its ES module and its CommonJS build", async () => {
  const cdk = `aws-cdk-lib@${manifest.peerDependencies["aws-cdk-lib"].replace("^", "")}`;
  await oldest.run(...NPM_INSTALL, cdk, "constructs@10", ...asOurs("esbuild"));
  // Were esbuild not found, CDK would turn to Docker.
  const offline = { CDK_DOCKER: "false", npm_config_offline: "true", npm_config_update_notifier: "false" };
  for (const flags of [[], ["--no-experimental-require-module"]]) {
    const handlers = await run(oldest.folder, [process.execPath, ...flags, "cdk.cjs"], { ...variables(), ...offline });
    expect(handlers).toBe("index.stream,index.retry,index.filter,index.audit");
  }
});

describe("its types", () => {
  const flags = ["--noEmit", "--strict", "--target", "es2022", "--types", "node"];

  test.each([
    ["the newest TypeScript", newest, tool("tsc")],
    ["TypeScript 5", oldest, "node_modules/.bin/tsc"],
  ])("infer and refuse in %s", async (_, app, tsc) => {
    await app.run(...NPM_INSTALL, ...asOurs("zod", "@types/node", "@types/aws-lambda"));
    expect(await app.run(tsc, ...flags, "--module", "nodenext", "types.mts")).toBe("");
  });

  test.each(["node16", "commonjs"])("are found by a CommonJS project whose `module` is %s", async (module) => {
    expect(
      await oldest.run("node_modules/.bin/tsc", ...flags, "--skipLibCheck", "--module", module, "required.ts"),
    ).toBe("");
  });
});

test("publint has nothing to say", async () => {
  expect(await run(repository, [tool("publint"), "run", "--strict", tarball])).toContain("All good");
});
