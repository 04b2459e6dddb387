import { listSetting } from "../packages/functions/src/deployment.ts";
import { stageName } from "../packages/sst/src/blocks.ts";
import { keepsData, setting } from "./settings.ts";

/** With several shards, both are lists separated by commas. */
export interface RedisAddress {
  readonly url: $util.Input<string>;
  readonly token: $util.Output<string>;
}

/** The AWS regions that Upstash offered in August 2026. */
const UPSTASH_REGIONS = [
  "af-south-1",
  "ap-northeast-1",
  "ap-south-1",
  "ap-southeast-1",
  "ap-southeast-2",
  "ca-central-1",
  "eu-central-1",
  "eu-west-1",
  "eu-west-2",
  "sa-east-1",
  "us-east-1",
  "us-east-2",
  "us-west-1",
  "us-west-2",
];

/** A URL and its token take up to about 160 of the 4,096 bytes that a function's whole environment may have. */
const MAX_SHARDS = 16;

/** Await it before making anything else, so that a setting that Upstash would refuse leaves nothing behind. */
export async function createRedis(): Promise<RedisAddress> {
  const urls = listSetting(process.env, "EXISTING_REDIS_URL");
  const shards = shardCount();
  if (urls.length === 0) return createDatabases(shards ?? 1);
  if (shards !== undefined && shards !== urls.length) {
    throw new Error(
      `REDIS_SHARDS is ${shards}, but EXISTING_REDIS_URL lists ${urls.length}. The list alone is enough.`,
    );
  }
  return existingDatabases(urls);
}

function shardCount(): number | undefined {
  const text = setting("REDIS_SHARDS");
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= MAX_SHARDS) return Number(text);
  throw new Error(`REDIS_SHARDS must be a whole number from 1 to ${MAX_SHARDS}, not "${text}".`);
}

function existingDatabases(urls: string[]): RedisAddress {
  // The message leaves the value out, because a redis:// URL holds the password.
  if (!urls.every((url) => /^https:\/\/[^@\s]+$/i.test(url))) {
    throw new Error(
      "EXISTING_REDIS_URL must be the database's REST URL, which starts with https:// and has no password. " +
        "Separate several with commas.",
    );
  }
  const token = new sst.Secret("RedisToken").value.apply((RedisToken) => {
    const tokens = listSetting({ RedisToken }, "RedisToken");
    if (tokens.length === urls.length) return tokens.join(",");
    throw new Error(
      `EXISTING_REDIS_URL lists ${urls.length} and the secret RedisToken ${tokens.length}. ` +
        "Give each URL its token, in the same order and separated by commas.",
    );
  });
  return { url: urls.join(","), token };
}

async function createDatabases(shards: number): Promise<RedisAddress> {
  const settings = {
    // Upstash no longer creates regional databases. A global one without read regions lives in its primary region.
    region: "global",
    primaryRegion: await primaryRegion(),
    budget: monthlyBudgetOfEach(shards),
    tls: true,
    // An eviction costs a miss. A full database that cannot evict sends every write through the outbox.
    eviction: true,
  };
  const databases = Array.from({ length: shards }, (_, index) => {
    // No name depends on the number of shards, so a change of that number keeps the databases that stay.
    const suffix = index === 0 ? "" : String(index + 1);
    const args = { ...settings, databaseName: stageName(`cache${suffix}`) };
    // SST's removal policy does not cover Upstash.
    return new upstash.RedisDatabase(`Redis${suffix}`, args, { retainOnDelete: keepsData });
  });
  return {
    url: commaList(databases.map(({ endpoint }) => endpoint.apply(restUrlOf))),
    token: commaList(databases.map(({ restToken }) => restToken)),
  };
}

function commaList(values: $util.Output<string>[]): $util.Output<string> {
  return $util.all(values).apply((resolved) => resolved.join(","));
}

async function primaryRegion(): Promise<string> {
  const region = setting("UPSTASH_REGION")?.toLowerCase() ?? (await aws.getRegion()).region;
  if (UPSTASH_REGIONS.includes(region)) return region;
  throw new Error(
    `Upstash has no region ${region}. Deploy to one that it has, or set UPSTASH_REGION to the nearest: ` +
      `${UPSTASH_REGIONS.join(", ")}.`,
  );
}

function monthlyBudgetOfEach(shards: number): number | undefined {
  const text = setting("UPSTASH_BUDGET");
  if (text === undefined) {
    if (!keepsData) return undefined;
    throw new Error(
      "Set UPSTASH_BUDGET to the most that Redis may cost in a month, in US dollars, or bring a database with " +
        "EXISTING_REDIS_URL. Without it Upstash throttles production once it has cost $20.",
    );
  }
  const dollars = /^\$?\s*([1-9]\d*)(\.00?)?$/.exec(text)?.[1];
  if (!dollars) throw new Error(`UPSTASH_BUDGET must be whole US dollars a month, such as 200, not "${text}".`);
  if (Number(dollars) < shards) throw new Error(`UPSTASH_BUDGET must give each of the ${shards} shards at least $1.`);
  return Math.floor(Number(dollars) / shards);
}

/** Upstash may give the endpoint as a bare name. */
function restUrlOf(endpoint: string): string {
  return `https://${endpoint.includes(".") ? endpoint : `${endpoint}.upstash.io`}`;
}
