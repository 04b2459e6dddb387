import { expect, onTestFinished, test } from "vitest";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { range, seeded, total } from "./counters.ts";
import { itemsIn } from "./items.ts";

const STOCKED = 60;
const FAULTS = ["drop-reply", "reset", "error", "throttle", "conflict"];

test("a sale over HTTP, with faults, kills and an emptied Redis, sells what was stocked", async () => {
  const env = { RATE_LIMIT: "off", REDIS_TIMEOUT: "5s" };
  const cloud = await startCloud({ seed: false, maxContainers: 3, scheduleSeconds: false, env });
  onTestFinished(() => cloud.stop());
  const { services, functions } = cloud;

  /** Sends the same request again after a 5xx, as a checkout would. */
  async function send(method, path, body, headers = {}) {
    const init = {
      method,
      body: JSON.stringify(body),
      headers: { authorization: `Bearer ${cloud.apiKey}`, ...headers },
    };
    for (;;) {
      const response = await fetch(`${cloud.url}/products/tickets${path}`, init);
      const text = await response.text();
      if (response.status < 500) return { status: response.status, json: text && JSON.parse(text) };
    }
  }
  const reserve = async ({ key, quantity }) =>
    (await send("POST", "/reservations", { quantity }, { "idempotency-key": key })).status;
  await send("PUT", "", { name: "Ticket", price: 10, stock: STOCKED });

  const luck = seeded("cloud");
  const killAt = new Set([3, 12, 25, 40]);
  let writes = 0;
  services.table.intercept(({ caller, operation, tables }) => {
    if (!caller.startsWith("api") || tables.includes(cloud.env.UNSTALE_CONTROL_TABLE)) return undefined;
    // The call still runs, so its write lands with nobody left to follow it up.
    if (!operation.includes("Get") && killAt.delete(++writes)) return functions.api.kill(caller);
    return luck() < 0.15 ? FAULTS[Math.floor(luck() * FAULTS.length)] : undefined;
  });

  const orders = [];
  async function shopper(number) {
    for (const step of range(12)) {
      const order = { key: `${number}-${step}`, quantity: 1 + ((number + step) % 4) };
      order.status = await reserve(order);
      orders.push(order);
      if (step % 5 === 1 && order.status === 201) {
        order.released = true;
        expect((await send("DELETE", `/reservations/${order.key}`)).status).toBe(204);
      }
      if (step === 2) expect((await send("PUT", "/stock", { segments: 12 - 4 * number })).status).toBe(200);
      if (step === 4) expect((await send("PATCH", "", { price: 11 + number })).status).toBe(200);
      if (step === 3 && number === 0) await services.redis.command("FLUSHALL");
    }
  }
  await Promise.all(range(3).map(shopper));
  services.heal();
  expect(killAt.size).toBe(0);
  expect(new Set(orders.map(({ status }) => status))).toEqual(new Set([201, 409]));

  const granted = orders.filter(({ status }) => status === 201);
  for (const order of granted) expect(await reserve(order)).toBe(order.released ? 409 : 201);
  const sold = total(granted.filter(({ released }) => !released).map(({ quantity }) => quantity));
  const { stock } = (await send("GET", "/stock")).json;
  expect(sold + stock).toBe(STOCKED);
  const { key } = await itemsIn(services.dynamo, cloud.env.STOCK_TABLE);
  expect(total(key.filter(({ standing }) => standing === "reserved").map(({ quantity }) => quantity))).toBe(sold);
  await expect.poll(async () => (await send("GET", "")).json.stock, { timeout: 20_000 }).toBe(stock);
}, 120_000);
