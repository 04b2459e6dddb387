import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { promisify } from "node:util";
import { startServices } from "unstale/local";
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { Clock } from "../clock.ts";
import { systemRuntime } from "../runtime.ts";
import { resolveSettings } from "../settings.ts";
import { RedisConnection } from "./connection.ts";
import { upstash } from "./upstash.ts";

const services = await startServices();
const { bridge } = services;
const INCREASE = `return redis.call('INCR', KEYS[1]) -- ${"long ".repeat(1000)}`;

afterAll(() => services.stop());
beforeEach(async () => {
  services.heal();
  bridge.resetCounts();
  await services.redis.flush();
});

/** A connection whose time passes only in `advance`. */
function connect(url = bridge.url, caller = "a") {
  let now = 0;
  const timers = new Set();
  const after = (ms, callback) => {
    const timer = { at: now + ms, callback };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  const clock = new Clock({ ...systemRuntime, wallMs: () => now, monotonicMs: () => now, after });
  const port = upstash(new URL(url), bridge.tokenFor(caller));
  onTestFinished(() => port.close());
  const redis = new RedisConnection(port, clock, resolveSettings({ namespace: "n", onEvent() {} }));
  async function advance(ms) {
    for (const until = now + ms; now < until; await Promise.resolve().then().then()) {
      now++;
      for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.callback();
    }
  }
  return { port, redis, advance };
}

/** Accepts connections and says nothing, so a TLS handshake never ends. */
async function silentServer() {
  const server = createServer((socket) => socket.on("error", () => {}).resume());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `https://127.0.0.1:${server.address().port}`;
}

test("a script runs once for each call, also when Redis forgets it before every one", async () => {
  const { redis } = connect();
  bridge.intercept(async () => void (await services.redis.command("SCRIPT", "FLUSH")));
  for (const count of [1, 2, 3]) expect(await redis.eval(INCREASE, ["n"], [])).toBe(count);
  expect(bridge.calls("EVAL")).toBe(3);
});

test("a script that fails is not sent again, even if its error quotes NOSCRIPT", async () => {
  const { port } = connect();
  const failing = "redis.call('INCR', KEYS[1]) return redis.error_reply('ERR bad value ' .. ARGV[1])";
  for (const _ of [1, 2]) await expect(port.eval(failing, ["n"], ["NOSCRIPT"])).rejects.toThrow("bad value");
  expect(await services.redis.command("GET", "n")).toBe("2");
});

test("a new container sends a known script's hash, with only the headers that it needs", async () => {
  await connect().redis.eval(INCREASE, ["n"], []);
  await connect(bridge.url, "b").redis.eval(INCREASE, ["n"], []);
  const body = JSON.stringify(["evalsha", "0".repeat(40), 1, "n"]);
  const headers = `authorization: Bearer ${bridge.tokenFor("b")}\r\nHost: ${new URL(bridge.url).host}`;
  expect(bridge.bytes({ caller: "b" })).toEqual({
    received: `POST / HTTP/1.1\r\n${headers}\r\nContent-Length: ${body.length}\r\n\r\n${body}`.length,
    sent: 'HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 16\r\n\r\n{"result":[2,2]}'.length,
  });
});

test("calls share one connection", async () => {
  const { port } = connect();
  const deadline = { connecting: vi.fn(), connected: vi.fn() };
  for (const _ of [1, 2, 3]) await port.eval(INCREASE, ["n"], [], deadline);
  expect([deadline.connecting.mock.calls.length, deadline.connected.mock.calls.length]).toEqual([1, 1]);
});

test("a handshake has longer than redisTimeout, and opens the breaker if it never ends", async () => {
  const { redis, advance } = connect(await silentServer());
  const outcome = redis.eval(INCREASE, ["n"], []).catch((error) => error.message);
  await advance(1400);
  expect(redis.breaker.isOpen).toBe(false);
  await advance(150);
  expect([await outcome, redis.breaker.isOpen]).toEqual(["Redis is unavailable: no connection in time", true]);
});

test("once a slow connection is open, a hung Redis has redisTimeout and no more", async () => {
  const { redis, advance } = connect();
  const gate = bridge.hold();
  const outcome = redis.eval(INCREASE, ["n"], []).catch((error) => error.message);
  // No socket event is handled meanwhile.
  await advance(600);
  await gate.reached;
  await advance(240);
  expect(redis.breaker.isOpen).toBe(false);
  await advance(30);
  expect([redis.breaker.isOpen, await outcome]).toEqual([true, "Redis is unavailable: no reply within 250ms"]);
});

test("close ends a call that hangs, and does not send it again", async () => {
  const { port } = connect();
  const gate = bridge.hold();
  const call = port.eval(INCREASE, ["n"], []);
  await gate.reached;
  port.close();
  await expect(call).rejects.toThrow("closed");
  expect(bridge.calls()).toBe(1);
});

test.each(["await cache.close();", ""])("a hung Redis does not keep a process alive: %s", async (ending) => {
  bridge.fail("hang");
  const program = `import { createCache } from "unstale";
    const cache = createCache({ controlTable: false, retryQueueUrl: false, redisTimeout: "50ms" });
    console.log(await cache.loader({ name: "n", load: () => "loaded" }).get("k"));
    ${ending}
    setTimeout(() => process.exit(1), 3000).unref();`;
  const args = ["--conditions=unstale-source", "--input-type=module", "--eval", program];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: services.env });
  expect(stdout).toBe("loaded\n");
});
