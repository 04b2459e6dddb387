import { randomUUID } from "node:crypto";
import pMap from "p-map";
import type { Cloud } from "../../packages/demo/src/catalog/cloud.ts";
import { numbered } from "../../packages/demo/src/traffic/load.ts";

const QUICK_MS = 2000;
const FLOOD = 1500;

const product = (fields: object) => JSON.stringify({ name: "Mug", price: 1, stock: 1, ...fields });
const put = (body: string) => ({ path: "/products/hostile", method: "PUT", body });

/** What is sent, and the status that refuses it. */
const INPUTS: Record<string, [{ path: string } & RequestInit, number]> = {
  "a body of 4 MB": [put(product({ description: "x".repeat(4e6) })), 413],
  "a body of 20 MB": [put("x".repeat(2e7)), 413],
  "arrays nested 30,000 deep": [put("[".repeat(30_000) + "]".repeat(30_000)), 400],
  "objects nested 10,000 deep": [put(`${'{"a":'.repeat(10_000)}1${"}".repeat(10_000)}`), 400],
  "2 million open brackets": [put("[".repeat(2e6)), 413],
  "5,000 unknown fields": [put(product(Object.fromEntries(numbered("f", 5000).map((name) => [name, 0])))), 400],
  "a price of 60,000 digits": [put(`{"name":"Mug","stock":1,"price":1${"0".repeat(60_000)}.1}`), 400],
  "an id of 9,000 characters": [{ path: `/products/${"x".repeat(9000)}` }, 400],
  "1,000 ids in one read": [{ path: `/products?ids=${numbered("p", 1000)}` }, 400],
  "a cursor of 9,000 characters": [{ path: `/products?cursor=${"A".repeat(9000)}` }, 400],
  "a header of 12 KB": [{ path: "/health", headers: { "if-none-match": ",".repeat(12_000) } }, 431],
};

interface Refusal {
  input: string;
  answer: string;
  /** The slowest, if there were many requests. */
  ms: number;
  ok: boolean;
}

async function send(url: string, request: RequestInit): Promise<{ status: number; ms: number }> {
  const startedMs = performance.now();
  const response = await fetch(url, request);
  await response.arrayBuffer();
  return { status: response.status, ms: performance.now() - startedMs };
}

/** Sends input past every limit of the API. Each must be refused quickly, and a flood must not reach the table. */
export async function sendHostileInput({ url, apiKey, services, productsTable, functions }: Cloud): Promise<Refusal[]> {
  const refusals: Refusal[] = [];
  for (const [input, [{ path, headers, ...request }, expected]] of Object.entries(INPUTS)) {
    const { status, ms } = await send(url + path, {
      ...request,
      headers: { ...headers, authorization: `Bearer ${apiKey}`, "content-type": "application/json" },
    });
    refusals.push({ input, answer: String(status), ms, ok: status === expected && ms < QUICK_MS });
  }

  // After an outage the filter says "maybe" for some ids until its next rebuild. A missing one is rebuilt at once.
  await services.redis.flush();
  await functions.filter.invoke({});
  const lookUps = () => services.table.calls({ operation: "GetItem", table: productsTable });
  const before = lookUps();
  const replies = await pMap(Array(FLOOD).keys(), () => send(`${url}/products/${randomUUID()}`, {}), {
    concurrency: 32,
  });
  const statuses = Object.groupBy(replies, ({ status }) => status);
  const reads = lookUps() - before;
  const ms = Math.max(...replies.map(({ ms }) => ms));
  const ok = String(Object.keys(statuses)) === "404,429" && reads < FLOOD / 50 && ms < QUICK_MS;
  const counts = Object.entries(statuses).map(([status, some]) => `${some.length} × ${status}`);
  const answer = [...counts, `${reads} table reads`].join(", ");
  return [...refusals, { input: `${FLOOD} absent ids from one address`, answer, ms, ok }];
}
