import { hash } from "node:crypto";
import { isUnknownScript, perScript, type RedisPort } from "./port.ts";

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

/** A script's own first line gives way, since stock Redis rejects the flag that @upstash/ratelimit sets there. */
const adapt = perScript((script) => {
  const text = PRIMARY_ONLY + script.replace(/^#!.*\n/, "");
  return { text, sha: hash("sha1", text), originalSha: hash("sha1", script) };
});

/** Where either kind of client keeps its settings. */
interface Inside {
  readonly isCluster?: boolean;
  readonly options?: {
    readonly url?: string;
    readonly socket?: { readonly host?: string; readonly port?: number };
    readonly host?: string;
    readonly port?: number;
    readonly db?: number;
    readonly database?: number;
  };
}

export function isCluster(client: object): boolean {
  return (client as Inside).isCluster === true || "masters" in client;
}

/** Clients that find their servers themselves all have the same, which is right for as long as they find the same. */
function addressOf(client: object): string {
  const { options = {} } = client as Inside;
  const url = options.url ? new URL(options.url) : undefined;
  const { host = url?.hostname, port = url?.port } = options.socket ?? options;
  return isCluster(client) ? "cluster" : `${host}:${port}/${options.db ?? options.database ?? 0}`;
}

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

  const adaptedShas = new Map<string, string>();
  return {
    address: addressOf(client),
    eval(script, keys, args) {
      const { text, sha, originalSha } = adapt(script);
      adaptedShas.set(originalSha, sha);
      return send("sha", sha, keys, args).catch((error: Error) => {
        if (!isUnknownScript(error)) throw error;
        return send("text", text, keys, args);
      });
    },
    evalSha: (sha, keys, args) => send("sha", adaptedShas.get(sha) ?? sha, keys, args),
    close: () => undefined,
  };
}
