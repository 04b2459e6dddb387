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

/** A call about more keys than this may fail for its size alone. */
const SMALL_CALL_KEYS = 20;
/** What Redis may take for each key of a large call, which may also have to wait for others of its kind. */
const MS_PER_KEY = 2;

export interface CallOptions {
  readonly timeoutMs?: number | undefined;
  /** About how many keys the script touches. */
  readonly size?: number;
  /** Its failure says too little about Redis to keep reads away. A probe finds out. */
  readonly tentative?: boolean;
  /** Nobody waits for it, so a freeze may cut it short, and its failure is not reported. */
  readonly inBackground?: boolean;
}

type ConnectionSettings = Pick<Settings, "redisTimeoutMs" | "emit">;

/** Puts a deadline on every script, reports its cost, and tells the breaker of failures. */
export class RedisConnection {
  readonly breaker: Breaker;
  readonly #port: RedisPort;
  readonly #clock: Clock;
  readonly #settings: ConnectionSettings;
  #closed = false;

  constructor(port: RedisPort, clock: Clock, settings: ConnectionSettings) {
    this.breaker = new Breaker(clock, settings.emit);
    this.#port = port;
    this.#clock = clock;
    this.#settings = settings;
  }

  /** Tries whether or not the breaker is open. Throws `REDIS_UNAVAILABLE`. */
  eval(script: string, keys: readonly string[], args: readonly string[], options?: CallOptions): Promise<unknown> {
    return this.call(
      (port, deadline) => port.eval(counting(script), keys, args, deadline) as Promise<Billed<unknown>>,
      options,
    );
  }

  /** As `eval`, for a caller that sends scripts unchanged and knows what they cost. */
  async call<T>(
    send: (port: RedisPort, deadline: Deadline) => Promise<Billed<T>>,
    options: CallOptions = {},
  ): Promise<T> {
    const { redisTimeoutMs, emit } = this.#settings;
    const { timeoutMs = redisTimeoutMs, size = 1, tentative, inBackground } = options;
    const large = size > SMALL_CALL_KEYS;
    const deadline = new Deadline(this.#clock, timeoutMs + (large ? size * MS_PER_KEY : 0));
    try {
      if (this.#closed && inBackground) throw new Error("the cache was closed");
      const [commands, result] = await deadline.wait(send(this.#port, deadline));
      emit({ type: "redis", commands });
      return result;
    } catch (cause) {
      // Only the text is kept: clients attach the whole command, values and all, to their errors.
      const reason = new Error(messageOf(cause));
      if (!inBackground && !this.#closed) {
        if (large || tentative) this.breaker.suspect();
        else if (!deadline.overslept) this.breaker.open();
        emit({ type: "error", during: "a Redis call", error: reason });
      }
      throw new UnstaleError("REDIS_UNAVAILABLE", `Redis is unavailable: ${reason.message}`, { cause: reason });
    }
  }

  close(): void {
    this.#closed = true;
    this.#port.close();
  }
}
