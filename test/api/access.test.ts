import { describe, expect, test } from "vitest";
import { KEY, mug, openShop, TILL_KEY } from "./shop.ts";

const { services, container, stored } = await openShop();
const as = (authorization) => ({ body: mug, headers: { authorization } });

describe("keys", () => {
  const api = container();

  test.each([undefined, "", "Bearer", `Bearer ${KEY}x`, `Basic ${KEY}`, KEY, `Bearer ${TILL_KEY}:reservations`])(
    "a write with Authorization: %s gets 401",
    async (header) => {
      const reply = await api("PUT", "/products/locked", as(header));
      expect(reply).toMatchObject({ status: 401, headers: { "www-authenticate": "Bearer" } });
      expect(await stored("locked")).toBeUndefined();
    },
  );

  test("the scheme's case and spacing do not matter, and a read needs no valid key", async () => {
    expect((await api("PUT", "/products/open", as(` bEARER  ${KEY} `))).status).toBe(201);
    expect((await api("GET", "/products/open", as("Bearer wrong"))).status).toBe(200);
  });

  test("a key for reservations writes nothing else, even if it is also listed without the limit", async () => {
    const both = container({ API_KEYS: `${TILL_KEY},${TILL_KEY}:reservations` });
    const till = as(`Bearer ${TILL_KEY}`);
    expect((await both("PUT", "/products/reservations", till)).status).toBe(403);
    expect((await api("PUT", "/products/p/reservations/../../locked", till)).status).toBe(404);
    expect([401, 403]).not.toContain((await api("POST", "/products/p/reservations", till)).status);
  });
});

describe("CORS", () => {
  const api = container({ CORS_ORIGINS: "https://Shop.example/, http://localhost:5173" });

  test("a listed origin gets a preflight without a key, and can read errors and their headers", async () => {
    const origin = "https://shop.example";
    const headers = { origin, "access-control-request-headers": "authorization,if-match" };
    expect(await api("OPTIONS", "/products/p", { headers })).toMatchObject({
      status: 204,
      headers: { "access-control-allow-origin": origin, "access-control-allow-headers": "authorization,if-match" },
    });
    expect((await api("GET", "/products/p", { headers })).headers).toMatchObject({
      "access-control-allow-origin": origin,
      "access-control-expose-headers": expect.stringContaining("etag, x-cache"),
      vary: "origin",
    });
  });

  test("other origins are let in only by *", async () => {
    const headers = { origin: "https://shop.example.org" };
    const allowed = async (call) => (await call("GET", "/health", { headers })).headers["access-control-allow-origin"];
    expect(await allowed(api)).toBeUndefined();
    expect(await allowed(container())).toBeUndefined();
    expect(await allowed(container({ CORS_ORIGINS: "*" }))).toBe("*");
  });
});

describe("rate limits", () => {
  const limited = () => container({ RATE_LIMIT: "3/1d", KEY_RATE_LIMIT: "5/1d" });

  async function statuses(count, send) {
    const seen = [];
    for (let n = 0; n < count; n++) seen.push((await send(n)).status);
    return seen;
  }

  test("containers share an address's limit, whatever forwarding header it sends", async () => {
    const containers = [limited(), limited()];
    const send = (n) => containers[n % 2]("GET", "/health", { headers: { "x-forwarded-for": `203.0.113.${n}` } });
    expect(await statuses(5, send)).toEqual([200, 200, 200, 429, 429]);
    expect((await send(0)).headers).toMatchObject({
      "retry-after": expect.stringMatching(/^[1-9]\d*$/),
      "ratelimit-policy": '"address";q=3;w=86400',
      ratelimit: expect.stringMatching(/^"address";r=0;t=\d+$/),
    });
    expect((await containers[0]("GET", "/health", { ip: "192.0.2.2" })).status).toBe(200);
  });

  test("while Redis is down a container applies the limit by itself, with the same headers", async () => {
    services.bridge.fail("reset");
    const api = limited();
    const replies = [];
    for (let n = 0; n < 4; n++) replies.push(await api("GET", "/health", { ip: "192.0.2.3" }));
    expect(replies).toMatchObject(
      [
        [200, 2],
        [200, 1],
        [200, 0],
        [429, 0],
      ].map(([status, left]) => ({
        status,
        headers: {
          "ratelimit-policy": '"address";q=3;w=86400',
          ratelimit: expect.stringMatching(`^"address";r=${left};t=\\d+$`),
        },
      })),
    );
    expect(replies[3].headers["retry-after"]).toMatch(/^[1-9]\d*$/);
  });

  test("wrong keys count against the address, and a valid key against itself", async () => {
    const api = limited();
    const guess = (n) => api("DELETE", "/products/p", { ...as(`Bearer guess-${n}`), ip: `2001:db8::${n}` });
    expect(await statuses(4, guess)).toEqual([401, 401, 401, 429]);
    const keyed = () => api("GET", "/health", { ...as(`Bearer ${KEY}`), ip: "2001:db8::1" });
    expect(await statuses(6, keyed)).toEqual([200, 200, 200, 200, 200, 429]);
  });
});

test.each([
  ["API_KEYS", ""],
  ["API_KEYS", "short"],
  ["API_KEYS", `${KEY}:orders`],
  ["PRODUCTS_TABLE", " "],
  ["RATE_LIMIT", "100"],
  ["LOAD_BUDGET", "0"],
  ["LOAD_BUDGET", "off"],
  ["REDIS_TIMEOUT", "250"],
  ["STALE_IF_ERROR", "maybe"],
  ["CORS_ORIGINS", "shop.example"],
  ["PINNED_PRODUCTS", "a/b"],
])("%s=%s stops the function with the setting's name", (name, value) => {
  expect(() => container({ [name]: value })).toThrow(`The setting ${name} must be`);
});
