import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import { unpackPlatform } from "./unpack-platform.ts";

export const repository = join(import.meta.dirname, "../..");

/** Our own config, and the documented ones that a user would write. */
export const configs = { catalog: "sst.config.ts", user: "user.config.ts", guide: "guide.config.ts" };

const PROVIDERS = 'import * as aws from "@pulumi/aws"; import * as upstash from "@upstash/pulumi";';

/** What `sst install` generates for the providers of an app. */
const CONFIG_TYPES = `
import "./src/global.d.ts";
import * as _aws from "@pulumi/aws";
import * as _upstash from "@upstash/pulumi";
declare global {
  const $config: typeof import("./src/config.ts").$config;
  export import aws = _aws;
  export import upstash = _upstash;
}`;

/** An empty project. It lies below this folder so that it finds Pulumi and CDK. */
export function createScratch(): string {
  const scratch = join(import.meta.dirname, ".local");
  mkdirSync(scratch, { recursive: true });
  const root = mkdtempSync(join(scratch, "project-"));
  writeFileSync(join(root, "package.json"), JSON.stringify({ type: "module" }));
  return root;
}

/** Builds these folders of ours, and what they import, into the project's `node_modules/unstale`. */
export function buildPackage(root: string, folders: string[], options: object = {}): void {
  cpSync(join(repository, "package.json"), join(root, "node_modules/unstale/package.json"));
  const output = { rootDir: join(repository, "packages"), outDir: "node_modules/unstale/dist" };
  const problems = compile(root, {
    extends: join(repository, "tsconfig.json"),
    compilerOptions: { noEmit: false, declaration: true, ...output, ...options },
    include: folders.map((folder) => join(repository, folder)),
  });
  if (problems.length > 0) throw new Error(`${folders} did not build:\n${problems.join("\n")}`);
}

/** Lays out a project as it is after `sst install`, with these configs and with `unstale/sst` in its node_modules. */
export function createProject(): string {
  const root = createScratch();
  const copy = (from: string, to = from) => cpSync(join(repository, from), join(root, to), { recursive: true });

  unpackPlatform(join(root, ".sst/platform"));
  writeFileSync(join(root, ".sst/platform/config.d.ts"), CONFIG_TYPES);
  for (const path of [configs.catalog, "stacks", "packages/sst", "packages/cache/src", "packages/functions/src"]) {
    copy(path);
  }
  copy("test/examples/sst/sst.config.ts", configs.user);
  copy("test/examples/guide/sst.config.ts", configs.guide);
  buildPackage(root, ["packages/sst/src"]);
  return root;
}

/** The type errors in `files` and what they import, given SST's real types. SST's own sources are not ours to check. */
export function typeErrors(root: string, files: string[]): string[] {
  const compilerOptions = { module: "preserve", customConditions: [], paths: {}, allowImportingTsExtensions: true };
  const problems = compile(root, { extends: join(repository, "tsconfig.json"), compilerOptions, files, include: [] });
  return problems.filter((problem) => !problem.startsWith(".sst/"));
}

function compile(root: string, tsconfig: object): string[] {
  writeFileSync(join(root, "check.json"), JSON.stringify(tsconfig));
  const tsc = [join(repository, "node_modules/typescript/bin/tsc"), "-p", "check.json", "--pretty", "false"];
  const { stdout, stderr } = spawnSync(process.execPath, tsc, { cwd: root, encoding: "utf8" });
  return `${stdout}${stderr}`.split("\n").filter((line) => /^\S/.test(line));
}

/** Gives `sst` and the providers to the same files as SST does. */
function injectGlobals(platform: string): Plugin {
  return {
    name: "inject-globals",
    setup(plugin) {
      // These need providers that no AWS app does.
      plugin.onLoad({ filter: /components.(cloudflare|vercel|experimental).index\.ts$/ }, () => ({ contents: "" }));
      plugin.onLoad({ filter: /\.[jt]sx?$/ }, ({ path }) => {
        if (path.includes(".sst")) return undefined;
        const globals = `${PROVIDERS} import * as sst from ${JSON.stringify(join(platform, "src/components"))};`;
        return { contents: `${globals}\n${readFileSync(path, "utf8")}`, loader: "default" };
      });
    },
  };
}

/** Bundles a config as `sst deploy` does, and returns the path of a module that exports `config` and SST's `run`. */
export async function bundle(root: string, config: string): Promise<string> {
  const platform = join(root, ".sst/platform");
  const outfile = join(platform, `${config}.mjs`);
  await build({
    stdin: {
      contents: `export { run } from "./.sst/platform/src/auto/run.ts"; export { default as config } from "./${config}";`,
      resolveDir: root,
    },
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    mainFields: ["module", "main"],
    tsconfigRaw: {},
    external: ["@pulumi/*", "@upstash/pulumi", "@aws-sdk/*", "archiver", "glob", "esbuild", "undici", "vite"],
    inject: [join(platform, "src/shim/run.js")],
    plugins: [injectGlobals(platform)],
    logLevel: "silent",
  });
  return outfile;
}
