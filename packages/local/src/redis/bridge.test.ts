import { Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { afterAll, beforeEach, expect, test } from "vitest";
import { startServices } from "../index.ts";

const services = await startServices();
const { bridge } = services;
const client = (caller = "a", options = {}) =>
  new Redis({ ...services.optionsFor(caller).redis, retry: false, enableAutoPipelining: false, ...options });
const redis = client();

afterAll(() => services.stop());
beforeEach(async () => {
  services.heal();
  bridge.resetCounts();
  await services.redis.flush();
});

test("serves commands, pipelines and transactions, plain and in base64", async () => {
  for (const each of [redis, client("a", { responseEncoding: "base64" })]) {
    expect(await each.set("k", "ünï")).toBe("OK");
    await each.hset("h", { field: "v" });
    expect(await each.hgetall("h")).toEqual({ field: "v" });
    expect(await each.multi().set("n", 1).incr("n").mget("k", "none").exec()).toEqual(["OK", 2, ["ünï", null]]);
    const [failed, later] = await each.pipeline().incr("k").get("n").exec({ keepErrors: true });
    expect([failed.error, later.result]).toEqual([expect.stringContaining("not an integer"), 2]);
  }
});

test("a script keeps its reply, and is billed as one command plus its calls", async () => {
  expect(await redis.eval("redis.call('SET', 'a', 1) return redis.call('MGET', 'a', 'b') -- end", [], [])).toEqual([
    1,
    null,
  ]);
  await redis.ping();
  expect([bridge.calls(), bridge.billedCommands()]).toEqual([2, 3]);
  expect(await redis.eval("return nil", [], [])).toBeNull();
  await expect(redis.eval("return redis.error_reply('ERR mine')", [], [])).rejects.toThrow("ERR mine");
  const sha = await redis.scriptLoad("return 7");
  expect([await redis.evalsha(sha, [], []), await redis.scriptExists(sha)]).toEqual([7, [1]]);
});

test("runs the real rate limiter, also after the scripts are flushed", async () => {
  const limiter = new Ratelimit({ redis, limiter: Ratelimit.fixedWindow(2, "1000 d"), ephemeralCache: false });
  expect((await limiter.limit("x")).success).toBe(true);
  await redis.scriptFlush();
  expect((await limiter.limit("x")).success).toBe(true);
  bridge.resetCounts();
  expect((await limiter.limit("x")).success).toBe(false);
  expect([bridge.calls("EVALSHA"), bridge.calls(), bridge.billedCommands()]).toEqual([1, 1, 2]);
});

test("refuses undeclared keys under the key-locking flag", async () => {
  const script = "#!lua flags=allow-key-locking\nredis.call('TIME') return redis.call('MGET', KEYS[1], ARGV[1])";
  expect(await redis.eval(script, ["a", "b"], ["b"])).toEqual([null, null]);
  await expect(redis.eval(script, ["a"], ["b"])).rejects.toThrow("undeclared key: b");
});

test("refuses more than 2,000 values in one unpack or call, however many the script was given", async () => {
  const values = Array.from({ length: 3000 }, (_, i) => `k${i}`);
  const run = (script) => redis.eval(script, [], values);
  expect(await run("return #{unpack(ARGV, 1001)} + redis.call('DEL', unpack(ARGV, 1, 1999))")).toBe(2000);
  await expect(run("return #{unpack(ARGV)}")).rejects.toThrow("stack overflow: 3000 values");
  await expect(run("return redis.call('DEL', unpack(ARGV, 1, 2000))")).rejects.toThrow("stack overflow: 2001 values");
});

test("refuses a wrong token, a blocking command and more than 10 MB", async () => {
  await expect(client("a", { token: "wrong" }).get("k")).rejects.toThrow("WRONGPASS");
  await expect(redis.exec(["blpop", "k", 0])).rejects.toThrow("not available");
  const error = await redis.set("k", "x".repeat(10 * 1024 * 1024)).catch((e) => e.message.slice(0, 40));
  expect(error).toContain("max request size exceeded");
});

test("a reset call does not run, and one whose reply is dropped does", async () => {
  for (const fault of ["reset", "error", "quota", "drop-reply"] as const) {
    bridge.fail(fault, "INCR", { times: 1 });
    await expect(redis.incr("n")).rejects.toThrow();
  }
  expect(await redis.incr("n")).toBe(2);
});

test("a gate holds a call before it runs, or its reply afterwards", async () => {
  for (const [when, seen] of [
    ["before", null],
    ["after", "2"],
  ] as const) {
    const gate = bridge.hold("INCR", when);
    const reply = redis.incr("n");
    expect(await gate.reached).toMatchObject({ caller: "a", body: [["INCR", "n"]] });
    expect(await services.redis.command("GET", "n")).toBe(seen);
    gate.release();
    await reply;
  }
});

test("cuts off one container and not the others", async () => {
  const reconnect = bridge.cutOff("b");
  await expect(client("b", { signal: () => AbortSignal.timeout(30) }).ping()).rejects.toThrow();
  expect(await redis.ping()).toBe("PONG");
  reconnect();
  expect(await client("b").ping()).toBe("PONG");
});

test("Redis can be filled, frozen, killed and restarted", async () => {
  await redis.set("k", "v");
  await services.redis.fill();
  await expect(redis.set("other", "v")).rejects.toThrow("DB capacity quota exceeded");
  await expect(redis.eval("return redis.call('SET', 'other', 1)", [], [])).rejects.toThrow(
    "DB capacity quota exceeded",
  );
  await services.redis.fill(false);
  services.redis.stop();
  await expect(client("a", { signal: () => AbortSignal.timeout(30) }).get("k")).rejects.toThrow();
  services.redis.resume();
  expect(await redis.get("k")).toBe("v");
  await services.redis.kill();
  await expect(redis.get("k")).rejects.toThrow("unavailable");
  await services.redis.restart();
  expect(await redis.get("k")).toBeNull();
});
