import type { Deadline } from "../redis/deadline.ts";
import type { Billed, RedisPort } from "../redis/port.ts";

/** All that a limiter needs from outside. */
export interface LimiterHost {
  /** Goes before every Redis key. */
  readonly prefix: string;
  /** A local clock in milliseconds that keeps counting through a freeze. */
  now(): number;
  /** The clock that @upstash/ratelimit reads. */
  wallMs(): number;
  /** False while the breaker of this client's shard is open. */
  redisIsUp(client: string): boolean;
  /** Makes one Redis call under a deadline, and reports its cost. Throws on failure. */
  call<T>(client: string, send: (port: RedisPort, deadline: Deadline) => Promise<Billed<T>>): Promise<T>;
}
