/** All that the cache asks of a Redis client. Replies are text, integers, null, or arrays of those. */
export interface RedisPort {
  /** Runs a script on the primary. It may run twice, which only costs a rate limit one extra charge. */
  eval(script: string, keys: readonly string[], args: readonly string[]): Promise<unknown>;
  close(): void;
}

/** Works something out once for each script. The scripts are a fixed few, so nothing is ever dropped. */
export function perScript<T extends string | Buffer>(derive: (script: string) => T): (script: string) => T {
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

/** Joins Lua sources without comments and needless spaces, since Upstash is sent the whole script on every call. */
export function lua(...sources: string[]): string {
  return sources
    .join("\n")
    .replace(/^\s*(--.*\n\s*)*/gm, "")
    .replace(/('[^'\n]*'|"[^"\n]*")|(?<=[,=<>+*/%]) | (?=[=<>~+*/%])/g, "$1");
}
