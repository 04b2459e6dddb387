import { hash } from "node:crypto";
import { perScript, type RedisPort } from "./port.ts";

/** An ioredis `Redis` or `Cluster`. */
export interface IoredisClient {
  defineCommand: unknown;
  eval(script: string, keyCount: number, ...keysAndArgs: string[]): Promise<unknown>;
  evalsha(sha: string, keyCount: number, ...keysAndArgs: string[]): Promise<unknown>;
}

/** A node-redis client, cluster or sentinel. */
export interface NodeRedisClient {
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

/** With this first line a replica refuses the script, so a client that missed a failover cannot read old data. */
const PRIMARY_ONLY = "#!lua\n";

const shaOf = perScript((script) => hash("sha1", PRIMARY_ONLY + script));

/** Uses a client that the caller has connected, and will close. */
export function tcp(client: IoredisClient | NodeRedisClient): RedisPort {
  function send(
    by: "sha" | "text",
    script: string,
    keys: readonly string[],
    args: readonly string[],
  ): Promise<unknown> {
    if ("defineCommand" in client)
      return client[by === "sha" ? "evalsha" : "eval"](script, keys.length, ...keys, ...args);
    return client[by === "sha" ? "evalSha" : "eval"](script, { keys: [...keys], arguments: [...args] });
  }

  return {
    eval(script, keys, args) {
      return send("sha", shaOf(script), keys, args).catch((error: Error) => {
        if (!error.message.startsWith("NOSCRIPT")) throw error;
        return send("text", PRIMARY_ONLY + script, keys, args);
      });
    },
    close: () => undefined,
  };
}
