import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { startServices } from "unstale/local";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";

const dataDir = mkdtempSync(join(tmpdir(), "unstale-start-"));
const stackFile = join(dataDir, "stack.json");
const patiently = { timeout: 90_000 };
// The first start may have to build every function, which is slow on a busy machine.
vi.setConfig({ testTimeout: 240_000 });
afterAll(() => rmSync(dataDir, { recursive: true }));

function launch(env = {}) {
  const args = [join(import.meta.dirname, "../../../local/run.js"), join(import.meta.dirname, "main.ts")];
  const { PATH, NODE_COMPILE_CACHE } = process.env;
  const launcher = spawn(process.execPath, args, {
    env: { PATH, NODE_COMPILE_CACHE, PORT: "0", DATA_DIR: dataDir, REDIS_TIMEOUT: "5s", ...env },
  });
  onTestFinished(() => void launcher.kill());
  const ended = Promise.all([once(launcher, "exit"), text(launcher.stdout), text(launcher.stderr)]);
  return { launcher, ended: ended.then(([[code], stdout, stderr]) => ({ code, stdout, stderr })) };
}

async function ready() {
  await expect.poll(() => existsSync(stackFile), patiently).toBe(true);
  return JSON.parse(readFileSync(stackFile, "utf8"));
}

/** The living processes, as pairs of id and parent's id. */
function processes() {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat="]).toString().trim().split("\n");
  return rows.filter((row) => !row.includes("Z")).map((row) => row.trim().split(/\s+/).map(Number));
}

const descendants = (root: number) =>
  processes()
    .flatMap(([pid, parent]) => (parent === root ? [pid] : []))
    .flatMap((pid) => [pid, ...descendants(pid)]);
const survivors = (pids: number[]) => processes().filter(([pid]) => pids.includes(pid));

test("products and their stream survive kill -9, and no process does", async () => {
  const first = launch();
  const { url, apiKey, productsTable } = await ready();
  const headers = { authorization: `Bearer ${apiKey}`, "content-type": "application/json" };
  expect((await fetch(`${url}/products/kettle`, { method: "DELETE", headers })).ok).toBe(true);
  const body = JSON.stringify({ name: "Mug", price: 5, stock: 1 });
  expect((await fetch(`${url}/products/mug`, { method: "PUT", headers, body })).status).toBe(201);

  const family = descendants(first.launcher.pid);
  const main = family.find((pid) => descendants(pid).length > 0);
  process.kill(main, "SIGKILL");
  expect((await first.ended).code).toBe(137);
  await expect.poll(() => [survivors(family), existsSync(stackFile)], patiently).toEqual([[], false]);

  const services = await startServices({ dataDir });
  const records = await services.table.streams.read(productsTable);
  await services.stop();
  expect(records.map(({ eventName, dynamodb }) => `${eventName} ${dynamodb.Keys.id.S}`)).toContain("INSERT mug");

  const second = launch({ REDIS_SHARDS: "3" });
  const stack = await ready();
  const statusOf = async (id: string) => (await fetch(`${stack.url}/products/${id}`)).status;
  expect([await statusOf("mug"), await statusOf("kettle"), await statusOf("flask")]).toEqual([200, 404, 200]);

  expect(stack.env.UPSTASH_REDIS_REST_URL.split(",")).toHaveLength(3);
  const tierOf = async (id: string) => (await fetch(`${stack.url}/products/${id}`)).headers.get("x-cache");
  await expect.poll(() => tierOf("mug"), patiently).toBe("memory");

  const credentials = { accessKeyId: "outside", secretAccessKey: "local" };
  const dynamo = new DynamoDB({
    endpoint: stack.env.AWS_ENDPOINT_URL_DYNAMODB,
    region: stack.env.AWS_REGION,
    credentials,
  });
  await dynamo.deleteItem({ TableName: productsTable, Key: { id: { S: "mug" } } });
  await expect.poll(() => statusOf("mug"), patiently).toBe(404);

  expect(await launch().ended).toMatchObject({ code: 1, stderr: expect.stringContaining("Another local cloud") });
  expect(existsSync(stackFile)).toBe(true);

  const secondFamily = descendants(second.launcher.pid);
  second.launcher.kill("SIGTERM");
  expect(await second.ended).toMatchObject({ code: 0, stdout: expect.stringContaining(`curl -i ${stack.url}`) });
  expect(existsSync(stackFile)).toBe(false);
  await expect.poll(() => survivors(secondFamily), patiently).toEqual([]);
});

test("a setting that a function refuses stops the start, and is named", async () => {
  const { ended } = launch({ RATE_LIMIT: "fast" });
  expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining("RATE_LIMIT") });
});
