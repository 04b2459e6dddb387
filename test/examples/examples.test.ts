import { execFile } from "node:child_process";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { supportTableDefinition } from "unstale/local";
import { beforeAll, expect, test } from "vitest";
import { byId, services, useServices } from "../library/world.ts";

useServices();

const repository = join(import.meta.dirname, "../..");
const read = (path) => readFileSync(join(repository, path), "utf8");
const find = (...patterns) => globSync(patterns, { cwd: repository });
const programs = find("test/examples/*.ts").filter((path) => !path.endsWith(".test.ts"));

beforeAll(async () => {
  await services.createTable({ name: "products", ...byId });
  await services.createTable({ name: "counters", ...supportTableDefinition });
});

test("every example in the docs is one of these files", () => {
  const files = find("test/examples/**/*.ts").map(read);
  const blocks = find("README.md", "docs/*.md").flatMap((page) => [...read(page).matchAll(/^```ts\n(.*?)^```/gms)]);
  expect(blocks.length).toBeGreaterThan(10);
  expect(blocks.map(([, code]) => code).filter((code) => !files.includes(code))).toEqual([]);
});

test("every link in the docs leads to a file, and to a heading if it names one", () => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const anchorsIn = (page) => [...read(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) => anchorOf(heading));
  const links = find("*.md", "docs/*.md").flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)/g)].map(([, path, anchor]) => {
      return { page, target: path ? join(dirname(page), path) : page, anchor };
    }),
  );
  const leads = ({ target, anchor }) =>
    existsSync(join(repository, target)) && (!anchor || anchorsIn(target).includes(anchor));
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter((link) => !leads(link))).toEqual([]);
});

// Those in folders are run by tests of their own, by test/stack and by test/operations.
test.each(programs)("%s runs, prints what its comments say, and exits", async (path) => {
  const { NODE_COMPILE_CACHE } = process.env;
  const env = { ...services.env, NODE_COMPILE_CACHE, REDIS_URL: `redis://127.0.0.1:${services.redis.port}` };
  const flags = ["--conditions=unstale-source", "--import=./test/long-deadlines.ts"];
  const output = await promisify(execFile)(process.execPath, [...flags, path], {
    cwd: repository,
    env,
  });
  const promised = [...read(path).matchAll(/console\.log\(.*\); \/\/ (.*\n)/g)].map(([, line]) => line);
  expect(output).toEqual({ stdout: promised.join(""), stderr: "" });
});
