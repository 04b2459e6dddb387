import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import { batches } from "../../packages/cache/src/batches.ts";
import type { Checker } from "../../packages/demo/src/traffic/checker.ts";
import { newProduct } from "../../packages/demo/src/traffic/traffic.ts";
import { openCatalog } from "../../packages/functions/src/catalog/catalog.ts";
import { listAttributes } from "../../packages/functions/src/catalog/list-index.ts";

type Progress = (count: number) => void;

/** Finds the stack that `npm start` runs, and makes this process one more of its containers. */
export async function joinStack(dataDir: string) {
  const file = resolve(dataDir, "stack.json");
  const absent = (why: string) => () => {
    throw new Error(`No local cloud is running: ${why}.\nRun \`npm start\` first, with the same DATA_DIR.`);
  };
  const { url, apiKey, productsTable, env } = await readFile(file, "utf8")
    .then(JSON.parse)
    .catch(absent(`${file} is missing or unreadable`));
  await fetch(`${url}/health`).catch(absent(`nothing answers at ${url}`));

  // The SDK would prefer a profile to the stack's credentials.
  delete process.env.AWS_PROFILE;
  const { cache, products } = openCatalog(Object.assign(process.env, env));
  const dynamo = new DynamoDB();

  async function keysRead(operation: string): Promise<number> {
    const headers = { "x-amz-target": "Local.KeysRead" };
    const body = JSON.stringify({ table: productsTable, operation });
    const reply = await fetch(env.AWS_ENDPOINT_URL_DYNAMODB, { method: "POST", headers, body });
    if (!reply.ok) throw new Error(`The table did not give its count of reads: ${await reply.text()}`);
    return reply.json();
  }

  return {
    url,
    apiKey,

    /** Leaves them uncached, and in the Bloom filter. */
    async addProducts(ids: string[], checker: Checker, signal: AbortSignal, progress: Progress): Promise<void> {
      for (const some of batches(ids, 250)) {
        signal.throwIfAborted();
        const time = new Date().toISOString();
        const items = some.map((id) => ({ id, ...newProduct(), updateTime: time, ...listAttributes(id, time) }));
        await products.putMany(items);
        for (const { id, name } of items) checker.beginWrite(id, name).returned();
        progress(some.length);
      }
    },

    /** The stream takes them out of the cache. */
    async removeProducts(ids: string[], progress: Progress): Promise<void> {
      for (const some of batches(ids, 25)) {
        const deletes = some.map((id) => ({ DeleteRequest: { Key: marshall({ id }) } }));
        await dynamo.batchWriteItem({ RequestItems: { [productsTable]: deletes } });
        progress(some.length);
      }
    },

    /** What the table itself has counted, whoever asked. */
    async tableReads(): Promise<{ lookedUp: number; scanned: number }> {
      const [single, batched, scanned] = await Promise.all(["GetItem", "BatchGetItem", "Scan"].map(keysRead));
      return { lookedUp: single + batched, scanned };
    },

    async leave(): Promise<void> {
      dynamo.destroy();
      await cache.close();
    },
  };
}
