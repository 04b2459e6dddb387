// A clock for the containers and their Redis that no stall of the machine can move. It stands still except while a cache
// sleeps, as a writer does for a lease, and when the test moves it. So no lease, claim or deadline ends between two lines.
import { onTestFinished } from "vitest";
import { Clock } from "../../packages/cache/src/clock.ts";
import { RedisConnection } from "../../packages/cache/src/redis/connection.ts";
import { systemRuntime } from "../../packages/cache/src/runtime.ts";

/** Redis expires keys by the machine's clock, which never gets this far in a test. */
const AHEAD_MS = 3_600_000;
const TICK_MS = 10;
/** As with a real clock, no two readings are the same. */
const READING_MS = 1e-6;

/** Goes before a script, which then takes the time from its last argument. */
const ON_TEST_TIME = `local testTime, realCall = tonumber(table.remove(ARGV)), redis.call
local redis = {call = function(name, ...)
  local key, value, option, ms = ...
  if name == "SET" and option == "PX" then return realCall(name, key, value, "PXAT", testTime + ms) end
  local reply = realCall(name, ...)
  return name == "TIME" and {math.floor(testTime / 1000), testTime % 1000 * 1000} or reply
end}
`;

const EXPIRE_BETWEEN = `for _, key in ipairs(redis.call("KEYS", "*")) do
  local expiresAt = redis.call("PEXPIRETIME", key)
  if expiresAt >= ARGV[1] + 0 and expiresAt < ARGV[2] + 0 then redis.call("DEL", key) end
end`;

let stopped: { advance(ms: number): void; sleepers: number } | undefined;

/** Unlike a spy, it keeps no record of its many calls. */
function replaceUntilTestEnds(owner, name: string, replacement) {
  const original = owner[name];
  owner[name] = replacement;
  onTestFinished(() => {
    owner[name] = original;
  });
}

/** Stops the clock until the test ends. Call it before the test makes a cache. */
export async function stopTime(redisServers) {
  await Promise.all(redisServers.map((redis) => redis.flush()));
  const startedAt = Date.now() + AHEAD_MS;
  const timers = new Set<{ dueMs: number; callback(): void }>();
  let [passedMs, readings, unanswered] = [0, 0, 0];

  function advance(ms: number) {
    passedMs += ms;
    // The bridge shares this connection, so later calls find the keys gone. A server that is down has none to expire.
    const expiring = redisServers.map((redis) =>
      redis.command("EVAL", EXPIRE_BETWEEN, 0, startedAt, startedAt + passedMs),
    );
    unanswered++;
    Promise.allSettled(expiring).then(() => unanswered--);
    for (const timer of [...timers].sort((a, b) => a.dueMs - b.dueMs))
      if (timer.dueMs <= passedMs && timers.delete(timer)) timer.callback();
  }

  const [{ after }, { sleep }, { eval: run }] = [systemRuntime, Clock.prototype, RedisConnection.prototype];
  replaceUntilTestEnds(Date, "now", () => startedAt + passedMs);
  replaceUntilTestEnds(systemRuntime, "monotonicMs", () => passedMs + READING_MS * ++readings);
  replaceUntilTestEnds(systemRuntime, "after", (ms, callback) => {
    if (ms <= 0) return after(ms, callback);
    const timer = { dueMs: passedMs + ms, callback };
    timers.add(timer);
    return () => timers.delete(timer);
  });
  replaceUntilTestEnds(Clock.prototype, "sleep", function (ms, options) {
    const sleeping = sleep.call(this, ms, options);
    return options?.inBackground ? sleeping : whileTimePasses(sleeping);
  });
  replaceUntilTestEnds(RedisConnection.prototype, "eval", function (script, keys, args, options) {
    return run.call(this, ON_TEST_TIME + script, keys, [...args, String(startedAt + passedMs)], options);
  });

  const clock = { advance, sleepers: 0 };
  // A tick needs a turn of the event loop and an answer from Redis, so the clock outruns neither.
  const ticker = setInterval(() => clock.sleepers > 0 && unanswered === 0 && advance(TICK_MS), TICK_MS);
  stopped = clock;
  onTestFinished(() => {
    clearInterval(ticker);
    stopped = undefined;
  });
}

/** Moves a stopped clock on at once, for containers and Redis alike. A real one moves by itself. */
export function pass(ms: number) {
  stopped?.advance(ms);
}

/** Lets a stopped clock run until `work` ends, for work that has to wait for a deadline. */
export async function whileTimePasses<T>(work: Promise<T>): Promise<T> {
  const clock = stopped ?? { sleepers: 0 };
  clock.sleepers++;
  return work.finally(() => clock.sleepers--);
}
