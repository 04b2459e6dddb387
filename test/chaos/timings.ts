import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { anyOf, numbered } from "../../packages/demo/src/traffic/load.ts";
import type { Arena } from "./chaos.ts";

const OUTSIDE_WRITES = 20;
const RESERVATIONS = 20;
const GIVE_UP_MS = 10_000;
const NEXT_READS = 5;

/** From the table's reply to an outside write until every container, each holding the old value, has shown the new. */
export async function timeOutsideWrites({ ours }: Arena): Promise<number[]> {
  const times: number[] = [];
  while (times.length < OUTSIDE_WRITES) {
    const id = anyOf(ours.ids);
    await Promise.all(ours.api.names.map((container) => ours.traffic.read(id, container)));
    const name = await ours.writeOutside(id);
    const startedMs = performance.now();
    while (!(await ours.allShow(id, name)) && performance.now() - startedMs < GIVE_UP_MS) await sleep(10);
    times.push(performance.now() - startedMs);
  }
  return times;
}

/** From the reply to a reservation until every container shows it in the product's `stock`. */
export async function timeRollup({ url, apiKey, ours: { api, traffic } }: Arena): Promise<number[]> {
  const id = "on-sale";
  const send = async (path: string, headers: object, request: RequestInit = {}) => {
    const init = { ...request, headers: { authorization: `Bearer ${apiKey}`, ...headers } };
    const response = await fetch(`${url}/products/${id}${path}`, init);
    if (!response.ok) throw new Error(`${response.url} answered ${response.status}: ${await response.text()}`);
    return response.json();
  };
  const allShow = async (stock: number) =>
    (await Promise.all(api.names.map((name) => send("", { "x-container": name })))).every((one) => one.stock === stock);
  await traffic.write(id);
  await send("/stock", {}, { method: "PUT", body: JSON.stringify({ stock: RESERVATIONS, segments: 4 }) });

  const times: number[] = [];
  for (let left = RESERVATIONS - 1; left >= 0; left--) {
    await send("/reservations", { "idempotency-key": `order-${left}` }, { method: "POST", body: '{"quantity": 1}' });
    const startedMs = performance.now();
    while (!(await allShow(left)) && performance.now() - startedMs < GIVE_UP_MS) await sleep(10);
    times.push(performance.now() - startedMs);
  }
  return times;
}

/** Each read is of a product that no tier holds, so all that differs between them is the state of Redis. */
export async function timeHangingRedis({ services, ours: { api, traffic, stream } }: Arena) {
  const ids = numbered("uncached", api.names.length * (2 * NEXT_READS + 1));
  await pMap(ids, (id) => traffic.write(id), { concurrency: api.names.length });
  await stream.drain();
  const time = (containers: string[]) =>
    pMap(containers, async (container) => (await traffic.read(ids.pop(), container))?.ms ?? Infinity, {
      concurrency: 1,
    });
  const repeated = (container: string) => Array(NEXT_READS).fill(container);

  const healthy = await time(api.names.flatMap(repeated));
  const [first, next] = [[], []];
  for (const { bridge } of services.shards) bridge.fail("hang");
  for (const container of api.names) {
    first.push(...(await time([container])));
    next.push(...(await time(repeated(container))));
  }
  services.heal();
  return { healthy, first, next };
}
