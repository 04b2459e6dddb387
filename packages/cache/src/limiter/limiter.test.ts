import { Redis } from "@upstash/redis";
import { startServices } from "unstale/local";
import { afterAll, afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { Clock } from "../clock.ts";
import { upstash } from "../redis/upstash.ts";
import { systemRuntime } from "../runtime.ts";
import { Limiter } from "./limiter.ts";
import { takePaced } from "./pace.ts";

const WINDOW_MS = 60_000;
// One second short of a whole minute, where a window cut by the calendar would end.
const START = Date.UTC(2030, 0, 1, 0, 0, 59);

const services = await startServices();
const { bridge } = services;
let deadlineMs = 0;
let redisIsUp = true;

const redis = new Redis({ ...services.optionsFor("test").redis, enableAutoPipelining: false });
let port;
const clock = new Clock(systemRuntime);
let commandsReported = 0;
const host = {
  prefix: "shop:",
  now: () => Date.now() - START,
  wallMs: () => Date.now(),
  redisIsUp: () => redisIsUp,
  async call(_, send) {
    const [commands, result] = await clock.within(deadlineMs, send(port));
    commandsReported += commands;
    return result;
  },
};
const container = (options = {}) => new Limiter({ name: "api", limit: 100, window: "1m", ...options }, host);
const fleet = (size, options = {}) => Array.from({ length: size }, () => container(options));
const advance = (ms) => vi.setSystemTime(Date.now() + ms);
const countAllowed = (allowances) => allowances.filter(({ allowed }) => allowed).length;
const atOnce = async (limiter, requests) =>
  countAllowed(await Promise.all(Array.from({ length: requests }, () => limiter.take("ann"))));

/** Sends requests to the containers in turn, and counts those allowed. */
async function send(containers, requests, { cost = 1, overMs = 0, client = "ann" } = {}) {
  const start = Date.now();
  const allowances = [];
  for (let sent = 0; sent < requests; sent++) {
    allowances.push(await containers[sent % containers.length].take(client, cost));
    vi.setSystemTime(start + Math.floor((overMs * (sent + 1)) / requests));
  }
  return countAllowed(allowances);
}

// Redis expires a count by the machine's clock, which may run through a whole window while the test's stands still.
const runInRedis = services.redis.commandBytes.bind(services.redis);
services.redis.commandBytes = async (name, args) => {
  const keys = name.startsWith("EVAL") ? args.slice(2, 2 + Number(args[1])) : [];
  const running = runInRedis(name, args);
  await Promise.all([running, ...keys.map((key) => runInRedis("PEXPIRE", [key, "3600000", "XX"]))]);
  return running;
};

beforeEach(async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: START });
  port = upstash(new URL(bridge.url), bridge.tokenFor("limiter"));
  deadlineMs = 20_000;
  redisIsUp = true;
  await services.redis.flush();
  services.heal();
  bridge.resetCounts();
  commandsReported = 0;
});
afterEach(() => {
  // Or a call that hangs would be sent again in the next test.
  port.close();
  vi.useRealTimers();
});
afterAll(() => services.stop());

describe("one container", () => {
  test.each([10, 40])("a polite client's %i requests a second cost a command for every 30 or more", async (rate) => {
    expect(await send([container({ window: "1s" })], 200 * rate, { overMs: 200_000 })).toBe(200 * rate);
    expect(bridge.billedCommands()).toBeLessThan((200 * rate) / 30);
  });

  test("small clients are not each surveyed", async () => {
    const limiter = container({ window: "1s" });
    for (let second = 0; second < 30; second++, advance(1000)) {
      for (let client = 0; client < 10; client++) await limiter.take(`shopper ${client}`);
    }
    expect(bridge.calls()).toBe(2);
  });

  test("a small part of a large limit never costs a call", async () => {
    expect(await send([container({ limit: 30_000 })], 300, { overMs: 30 * WINDOW_MS })).toBe(300);
    expect(bridge.calls()).toBe(0);
  });

  test("reports the commands that Upstash bills, and calls by hash", async () => {
    await send(fleet(2), 300);
    advance(WINDOW_MS);
    bridge.resetCounts();
    commandsReported = 0;
    await send(fleet(1), 300, { overMs: 2 * WINDOW_MS });
    expect(commandsReported).toBe(bridge.billedCommands());
    expect(bridge.calls("EVALSHA")).toBeGreaterThanOrEqual(bridge.calls() - 1);
  });

  test("charges once when Redis forgets its scripts before every call", async () => {
    bridge.intercept(async () => void (await services.redis.command("SCRIPT", "FLUSH")));
    expect(await send(fleet(2, { limit: 5 }), 8)).toBe(5);
  });

  test("counts down to exactly the limit, with one call for each block", async () => {
    const limiter = container();
    for (let remaining = 99; remaining >= 0; remaining--) {
      expect(await limiter.take("ann")).toEqual({ allowed: true, limit: 100, remaining, resetMs: WINDOW_MS });
    }
    advance(15_000);
    expect(await limiter.take("ann")).toEqual({ allowed: false, limit: 100, remaining: 0, resetMs: 45_000 });
    expect(await send([limiter], 5_000)).toBe(0);
    expect(bridge.calls()).toBe(9);
    expect((await limiter.take("bob")).allowed).toBe(true);
  });

  test("a client that waits as long as it is told gets its whole limit again", async () => {
    const limiter = container();
    await send([limiter], 100, { overMs: 30_000 });
    const { allowed, resetMs } = await limiter.take("ann");
    expect(allowed).toBe(false);
    advance(resetMs);
    expect(await send([limiter], 150)).toBe(100);
  });

  test("a cost that does not fit takes nothing", async () => {
    const limiter = container();
    expect(await limiter.take("ann", 101)).toMatchObject({ allowed: false, remaining: 100 });
    expect(await limiter.take("ann", 70)).toMatchObject({ allowed: true, remaining: 30 });
    expect(await limiter.take("ann", 31)).toMatchObject({ allowed: false, remaining: 30 });
    expect(await limiter.take("ann", 30)).toMatchObject({ allowed: true, remaining: 0 });
  });

  test("concurrent takes share one call, and stop at the limit", async () => {
    expect(await atOnce(container(), 1_000)).toBe(100);
    expect(bridge.calls()).toBe(1);
  });

  test("takes that arrive during a call share the next one", async () => {
    const limiter = container();
    const gate = bridge.hold();
    const first = atOnce(limiter, 11);
    await gate.reached;
    const later = atOnce(limiter, 60);
    gate.release();
    expect([await first, await later, bridge.calls()]).toEqual([11, 60, 2]);
  });

  test("a reply that outlasts the window still settles its take", async () => {
    const gate = bridge.hold({}, "after");
    const taking = container({ limit: 1 }).take("ann");
    await gate.reached;
    advance(2 * WINDOW_MS);
    gate.release();
    expect(await taking).toMatchObject({ allowed: true, resetMs: 0 });
    expect(bridge.calls()).toBe(1);
  });

  test("forgets the clients that it has not seen for longest", async () => {
    redisIsUp = false;
    const limiter = container({ limit: 1 });
    await limiter.take("quiet");
    for (let client = 0; client < 10_000; client++) {
      await limiter.take("busy");
      await limiter.take(`client ${client}`);
    }
    expect([(await limiter.take("busy")).allowed, (await limiter.take("quiet")).allowed]).toEqual([false, true]);
  });
});

describe("many containers", () => {
  test.each([1, 2, 3, 5, 10, 40])("a steady client just under its limit is never refused by %i", async (size) => {
    expect(await send(fleet(size), 4 * 99, { overMs: 4 * WINDOW_MS })).toBe(4 * 99);
  });

  test("containers that go idle hold back nothing", async () => {
    const [busy, ...idle] = fleet(7);
    expect(await send(idle, 6 * 11)).toBe(66);
    expect(await send([busy], 34)).toBe(34);
  });

  test.each([1, 7, 11, 25, 200])("a flood that moves on every %i requests is held within twice", async (run) => {
    const route = fleet(10).flatMap((limiter) => Array(run).fill(limiter));
    const allowed = await send(route, 4_000, { overMs: 30_000 });
    expect(allowed).toBeGreaterThanOrEqual(100);
    expect(allowed).toBeLessThanOrEqual(200);
    expect(bridge.calls()).toBeLessThan(4_000 / 100);
  });

  test.each([10, 50])("a lasting flood over %i settles near the limit, and is then forgiven", async (size) => {
    const containers = fleet(size);
    await send(containers, 6_000, { overMs: 3 * WINDOW_MS });
    bridge.resetCounts();
    const perWindow = (await send(containers, 4_000, { overMs: 2 * WINDOW_MS })) / 2;
    expect(perWindow).toBeGreaterThanOrEqual(100);
    expect(perWindow).toBeLessThan(150);
    expect(bridge.calls() / 2).toBeLessThanOrEqual(110 + size);

    advance(2 * WINDOW_MS);
    expect(await send(containers, 100)).toBe(100);
    await send(containers, 30 * 20, { overMs: 30 * WINDOW_MS });
    bridge.resetCounts();
    expect(await send(containers, 50)).toBe(50);
    expect(bridge.calls()).toBeLessThan(20);
  });

  test.each([
    { limit: 100, size: 50, perWindow: 500, cost: 1 },
    { limit: 100, size: 500, perWindow: 500, cost: 1 },
    { limit: 10, size: 100, perWindow: 50, cost: 1 },
    { limit: 30_000, size: 200, perWindow: 200, cost: 500 },
  ])("a flood too thin to use up any block is held within twice: %o", async ({ limit, size, perWindow, cost }) => {
    const containers = fleet(size, { limit, window: "1s" });
    await send(containers, 4 * perWindow, { cost, overMs: 4000 });
    const allowed = (cost * (await send(containers, 2 * perWindow, { cost, overMs: 2000 }))) / 2;
    expect(allowed).toBeGreaterThanOrEqual(0.9 * limit);
    expect(allowed).toBeLessThanOrEqual(2 * limit);
  });

  test("a client that containers had found polite is held too, once it floods", async () => {
    const containers = fleet(50, { window: "1s" });
    expect(await send(containers, 600, { overMs: 30_000 })).toBe(600);
    await send(containers, 1500, { overMs: 3000 });
    expect(await send(containers, 1000, { overMs: 2000 })).toBeLessThanOrEqual(2 * 200);
  });

  test("a limit below ten is exact", async () => {
    expect(await send(fleet(10, { limit: 5 }), 200)).toBe(5);
  });

  test("a crowd gets what another container left", async () => {
    const [first, second] = fleet(2);
    await first.take("ann", 60);
    const allowed = await atOnce(second, 500);
    expect(allowed).toBeGreaterThanOrEqual(40);
    expect(allowed).toBeLessThanOrEqual(60);
    expect(bridge.calls()).toBeLessThan(15);
  });

  test("large costs draw on one budget", async () => {
    const batches = await send(fleet(10, { limit: 30_000 }), 500, { cost: 1_000 });
    expect(batches).toBeGreaterThanOrEqual(30);
    expect(batches).toBeLessThanOrEqual(60);
  });

  test("a container whose clock is behind is refused for one window at most", async () => {
    await container().take("ann", 100);
    advance(-10 * WINDOW_MS);
    expect(await container().take("ann", 50)).toMatchObject({ allowed: false, resetMs: WINDOW_MS });
  });

  test("limiters with different names count apart", async () => {
    await container().take("ann", 100);
    expect((await container({ name: "loads" }).take("ann", 100)).allowed).toBe(true);
  });
});

describe("a paced job", () => {
  const sleeper = { sleep: async (ms) => void advance(ms) };

  test("gets more than the limit, at the limit's rate", async () => {
    expect(await takePaced(container(), "ann", 350, sleeper)).toBe(true);
    expect(Date.now() - START).toBe(3 * WINDOW_MS);
  });

  test("is refused after one wait while others use up every window", async () => {
    const [paced, other] = fleet(2);
    await other.take("ann", 100);
    const sleep = vi.fn(async (ms) => {
      advance(ms);
      await other.take("ann", 100);
    });
    expect(await takePaced(paced, "ann", 350, { sleep })).toBe(false);
    expect(sleep).toHaveBeenCalledOnce();
  });
});

describe("without Redis", () => {
  test.each(["hang", "reset", "drop-reply", "error", "quota"])("%s: each container limits by itself", async (fault) => {
    if (fault === "hang") deadlineMs = 20;
    bridge.fail(fault);
    const [sequential, concurrent] = fleet(2);
    expect([await send([sequential], 300), await atOnce(concurrent, 300)]).toEqual([100, 100]);
    expect(await sequential.take("ann")).toEqual({ allowed: false, limit: 100, remaining: 0, resetMs: WINDOW_MS });
  });

  test("nothing is sent while the breaker is open, and what was spent meanwhile is charged afterwards", async () => {
    const [first, second] = fleet(2);
    redisIsUp = false;
    expect([await send([first], 90), bridge.calls()]).toEqual([90, 0]);
    redisIsUp = true;
    await first.take("ann");
    expect((await second.take("ann", 30)).allowed).toBe(false);
  });
});

describe("input", () => {
  test("any text is a client of its own, and none of it reaches Redis", async () => {
    const long = "x".repeat(100_000);
    const clients = ["", "secret key", "a:b", "*", "{tag}", "\r\n\0", "ü", "dynamic:global", `${long}1`, `${long}2`];
    const containers = fleet(2, { limit: 2 });
    for (const client of clients) expect(await send(containers, 4, { client })).toBe(2);
    const keys = await redis.keys("*");
    expect(keys).toEqual(clients.map(() => expect.stringMatching(/^shop:limit:api:2:60000:[\w-]{43}$/)));
    for (const key of keys) expect(await redis.pttl(key)).toBeGreaterThan(0);
  });

  test.each([
    [{ name: "" }, "needs a name"],
    [{ limit: 0 }, 'limit of "api"'],
    [{ limit: 1.5 }, 'limit of "api"'],
    [{ window: "0s" }, 'window of "api"'],
    [{ window: "soon" }, 'window of "api"'],
  ])("refuses %o", (options, message) => {
    expect(() => container(options)).toThrow(message);
  });

  test("refuses a bad client or cost", async () => {
    await expect(container().take(undefined)).rejects.toMatchObject({ code: "INVALID_KEY" });
    for (const cost of [-1, 0.5, Number.NaN]) await expect(container().take("ann", cost)).rejects.toThrow("a cost");
  });
});
