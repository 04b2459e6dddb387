import { afterEach, vi } from "vitest";
import { mug, openShop, TILL_KEY } from "../api/shop.ts";
import { range } from "./counters.ts";
import { itemsIn } from "./items.ts";

export const shop = await openShop();
export const { services, stockTable: STOCK_TABLE } = shop;
export const { handler: rollup } = await import("../../packages/functions/src/handlers/rollup.ts");
export const { handler: sweep } = await import("../../packages/functions/src/handlers/sweep.ts");
export const [api, other] = range(2).map(() => shop.container());
export const asTill = { authorization: `Bearer ${TILL_KEY}` };
afterEach(() => vi.restoreAllMocks());
export const productWrite = { operation: "UpdateItem", table: shop.table };

let made = 0;
export async function product(stock, segments) {
  const id = `p${made++}`;
  const path = `/products/${id}`;
  await api("PUT", path, { body: { ...mug, stock } });
  if (segments) await api("PUT", `${path}/stock`, { body: { segments } });
  const checkpoint = (await services.table.streams.read(STOCK_TABLE, "")).at(-1)?.dynamodb.SequenceNumber ?? "";
  return {
    id,
    path,
    reserve: (key, quantity = 1, by = api, headers = {}) =>
      by("POST", `${path}/reservations`, { body: { quantity }, headers: { "idempotency-key": key, ...headers } }),
    release: (key, headers = {}) => api("DELETE", `${path}/reservations/${key}`, { headers }),
    confirm: (key, headers = {}) => api("POST", `${path}/reservations/${key}/confirm`, { headers }),
    read: (key, headers = asTill) => other("GET", `${path}/reservations/${key}`, { headers }),
    add: (key, add, headers = {}) =>
      api("PATCH", `${path}/stock`, { body: { add }, headers: { "idempotency-key": key, ...headers } }),
    exact: async () => (await other("GET", `${path}/stock`, { headers: asTill })).json,
    isPlain: async () => !(await shop.stored(id)).stockCounter,
    items: async () =>
      Object.values(await itemsIn(services.dynamo, STOCK_TABLE))
        .flat()
        .filter(({ counter }) => counter.split("/")[0] === id),
    shown: async () => Number((await shop.stored(id)).stock.N),
    rollUp: async () => rollup({ Records: await services.table.streams.read(STOCK_TABLE, checkpoint) }),
  };
}
