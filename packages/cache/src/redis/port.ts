import type { Deadline } from "./deadline.ts";

type Run = (script: string, keys: readonly string[], args: readonly string[], deadline?: Deadline) => Promise<unknown>;

/** All that the cache asks of a Redis client. Replies are text, integers, null, or arrays of those. */
export interface RedisPort {
  /** Says which Redis this is, so that containers notice when they mean different ones. It holds no secret. */
  readonly address: string;
  /** Runs a script on the primary. It may run twice, which only costs a rate limit one extra charge. */
  eval: Run;
  /** Runs a script of which the caller has only the SHA1. Rejects with Redis's NOSCRIPT until `eval` has sent it. */
  evalSha: Run;
  close(): void;
}

/** What a call cost in Upstash's commands, and its result. */
export type Billed<T> = readonly [commands: number, result: T];

/** Whether Redis does not know a hash, and so has run nothing. An error that only quotes the word does not count. */
export function isUnknownScript(error: Error): boolean {
  return /^(ERR )?NOSCRIPT/.test(error.message);
}

/** Works something out once for each script. The scripts are a fixed few, so nothing is ever dropped. */
export function perScript<T extends string | object>(derive: (script: string) => T): (script: string) => T {
  const known = new Map<string, T>();
  return (script) => {
    let derived = known.get(script);
    if (derived === undefined) {
      derived = derive(script);
      known.set(script, derived);
    }
    return derived;
  };
}
