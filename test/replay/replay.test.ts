import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { readTrace } from "./trace.ts";

const folder = mkdtempSync(join(tmpdir(), "unstale-replay-"));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content: string | Buffer): string {
  writeFileSync(join(folder, "trace"), content);
  return join(folder, "trace");
}

const replay = (path: string) =>
  promisify(execFile)(process.execPath, ["--conditions=unstale-source", join(import.meta.dirname, "run.ts"), path], {
    env: { DATA_DIR: folder, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE },
  });

test.each([
  ["plain", "7\n/mug\n7\n"],
  ["gzipped", gzipSync("7\n/mug\n7")],
  ["saved on Windows", "\uFEFF7\r\n /mug \r\n\r\n7\r\n"],
])("reads a trace that is %s", (_, content) => {
  expect(readTrace(saved(content))).toEqual({ requests: [0, 1, 0], products: 2 });
});

test.each([
  ["holds no ids", "\n"],
  ["line 2 is not a single id", "1\nGET /products/2\n"],
  ["gzip data is damaged", gzipSync("1\n2\n").subarray(0, 14)],
  ["not valid for encoding utf-8", Buffer.from([0xff, 0xfe, 0x31, 0])],
])("names the file and the cause: %s", (cause, content) => {
  expect(() => readTrace(saved(content))).toThrow(new RegExp(`${folder}/trace: .*${cause}`));
});

test("says so when no stack is running", async () => {
  await expect(replay(saved("1"))).rejects.toMatchObject({ code: 2, stderr: expect.stringContaining("npm start") });
});

test("plays a trace within the rate limit, counts at the table, and leaves the user's products alone", async () => {
  const cloud = await startCloud({
    dataDir: folder,
    maxContainers: 1,
    env: { KEY_RATE_LIMIT: "100/1s", REDIS_TIMEOUT: "5s" },
  });
  onTestFinished(cloud.stop);
  const { dynamo, table } = cloud.services;
  const products = async () => (await dynamo.send(new ScanCommand({ TableName: cloud.productsTable }))).Items;
  const before = await products();

  const { stdout } = await replay(saved("kettle\nflask\nmug\n".repeat(50)));
  expect(stdout).toContain("150 reads and 1 writes");
  expect(stdout).toContain(`\n${table.keysRead({ table: cloud.productsTable, caller: "api-1" })} table reads`);
  expect(stdout).toContain("\n0 failed requests\n0 stale reads");
  expect(await products()).toEqual(before);
});
