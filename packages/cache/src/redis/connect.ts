import { check, checkOptions } from "../checks.ts";
import { fromEnvironment, OR_DISABLE } from "../environment.ts";
import { maxShards } from "../wiring.ts";
import type { RedisPort } from "./port.ts";
import { type IoredisClient, isCluster, type NodeRedisClient, tcp } from "./tcp.ts";
import { upstash } from "./upstash.ts";

type OneRedis = { url: string; token: string } | IoredisClient | NodeRedisClient;

/** One Redis, or a list of them as shards. `url` and `token` may be lists with commas, as in the environment. */
export type RedisOption = OneRedis | readonly OneRedis[];

function connectOne(option: OneRedis): RedisPort {
  check(typeof option === "object" && option !== null, "redis must be `{ url, token }`, a client, or a list of those");
  if ("eval" in option) {
    check(
      "defineCommand" in option || "evalSha" in option,
      "redis must be an ioredis or node-redis client; for Upstash pass `{ url, token }`",
    );
    return tcp(option);
  }
  checkOptions(option, { url: true, token: true }, "redis");
  const [url, token] = [option.url?.trim(), option.token?.trim()];
  check(url, `set UPSTASH_REDIS_REST_URL, or pass \`redis: { url, token }\`${OR_DISABLE}`);
  check(token, `set UPSTASH_REDIS_REST_TOKEN, or pass \`redis: { url, token }\`${OR_DISABLE}`);
  check(
    /^https?:/i.test(url) && URL.canParse(url),
    "UPSTASH_REDIS_REST_URL (or redis.url) must be the database's REST address, which starts with https://",
  );
  return upstash(new URL(url), token);
}

/** Pairs up two lists that are separated by commas, as the environment gives them. */
export function upstashDatabases(urlList = "", tokenList = ""): { url: string; token: string }[] {
  const [urls, tokens] = [urlList, tokenList].map((list) => list.replace(/,\s*$/, "").split(",")) as [
    string[],
    string[],
  ];
  check(
    urls.length === tokens.length || !urlList || !tokenList,
    `UPSTASH_REDIS_REST_URL lists ${urls.length} databases and UPSTASH_REDIS_REST_TOKEN ${tokens.length}; give each URL its token, in the same order`,
  );
  return urls.map((url, i) => ({ url, token: tokens[i] ?? "" }));
}

function namesSeveral(option: RedisOption): option is { url: string; token: string } {
  return (option as { url?: string } | null)?.url?.includes?.(",") === true;
}

/** A port for each shard. A Cluster is one client for `clusterShards` of them. */
export function connectRedis(option: RedisOption | undefined, clusterShards: number): RedisPort[] {
  const given =
    option ?? upstashDatabases(...["URL", "TOKEN"].map((part) => fromEnvironment(`UPSTASH_REDIS_REST_${part}`)));
  if (namesSeveral(given)) return connectRedis(upstashDatabases(given.url, given.token), clusterShards);
  if (!Array.isArray(given)) {
    const port = connectOne(given as OneRedis);
    return Array(isCluster(given) ? clusterShards : 1).fill(port);
  }
  check(
    given.length >= 1 && given.length <= maxShards,
    `redis must list 1 to ${maxShards} shards; got ${given.length}`,
  );
  return given.map(connectOne);
}
