import type { Clock } from "../clock.ts";
import { messageOf, UnstaleError } from "../errors.ts";
import type { Settings } from "../settings.ts";
import { Breaker } from "./breaker.ts";
import { Deadline } from "./deadline.ts";
import { type Billed, perScript, type RedisPort } from "./port.ts";

/** The script, made to answer with what Upstash bills for it too: one command, and one for each call inside it. */
const counting = perScript(
  (script) => `local billed, real = 1, redis.call
local redis = {call = function(...) billed = billed + 1 return real(...) end}
local result = (function() ${script}
end)()
return {billed, result or false}`,
);

/** Puts a deadline on every script, reports its cost, and tells the breaker of failures. */
export class RedisConnection {
  readonly breaker: Breaker;
  readonly #port: RedisPort;
  readonly #clock: Clock;
  readonly #settings: Settings;

  constructor(port: RedisPort, clock: Clock, settings: Settings) {
    this.breaker = new Breaker(clock, settings.emit);
    this.#port = port;
    this.#clock = clock;
    this.#settings = settings;
  }

  /** Tries whether or not the breaker is open. Throws `REDIS_UNAVAILABLE`. */
  eval(script: string, keys: readonly string[], args: readonly string[], timeoutMs?: number): Promise<unknown> {
    return this.call(
      (port, deadline) => port.eval(counting(script), keys, args, deadline) as Promise<Billed<unknown>>,
      timeoutMs,
    );
  }

  /** As `eval`, for a caller that sends scripts unchanged and knows what they cost. */
  async call<T>(
    send: (port: RedisPort, deadline: Deadline) => Promise<Billed<T>>,
    timeoutMs = this.#settings.redisTimeoutMs,
  ): Promise<T> {
    const deadline = new Deadline(this.#clock, timeoutMs);
    try {
      const [commands, result] = await deadline.wait(send(this.#port, deadline));
      this.#settings.emit({ type: "redis", commands });
      return result;
    } catch (cause) {
      // Only the text is kept: clients attach the whole command, values and all, to their errors.
      const reason = new Error(messageOf(cause));
      if (!deadline.overslept) this.breaker.open();
      this.#settings.emit({ type: "error", during: "a Redis call", error: reason });
      throw new UnstaleError("REDIS_UNAVAILABLE", `Redis is unavailable: ${reason.message}`, { cause: reason });
    }
  }
}
