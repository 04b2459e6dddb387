import { stageName } from "../packages/sst/src/resources.ts";
import { keepsData, setting } from "./settings.ts";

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

/** Await it before making anything else, so that a setting that Upstash would refuse leaves nothing behind. */
export async function createRedis(): Promise<RedisAddress> {
  const existing = setting("EXISTING_REDIS_URL");
  if (existing) {
    // The message leaves the value out, because a redis:// URL holds the password.
    if (!/^https:\/\/[^@]+$/i.test(existing)) {
      throw new Error(
        "EXISTING_REDIS_URL must be the database's REST URL, which starts with https:// and has no password.",
      );
    }
    return { url: existing, token: new sst.Secret("RedisToken").value };
  }

  const database = new upstash.RedisDatabase(
    "Redis",
    {
      databaseName: stageName("cache"),
      // Upstash no longer creates regional databases. A global one without read regions lives in its primary region.
      region: "global",
      primaryRegion: await primaryRegion(),
      budget: monthlyBudget(),
      tls: true,
      // An eviction costs a miss. A full database that cannot evict sends every write through the outbox.
      eviction: true,
    },
    // SST's removal policy does not cover Upstash.
    { retainOnDelete: keepsData },
  );
  return { url: database.endpoint.apply(restUrlOf), token: database.restToken };
}

async function primaryRegion(): Promise<string> {
  const region = setting("UPSTASH_REGION")?.toLowerCase() ?? (await aws.getRegion()).region;
  if (UPSTASH_REGIONS.includes(region)) return region;
  throw new Error(
    `Upstash has no region ${region}. Deploy to one that it has, or set UPSTASH_REGION to the nearest: ` +
      `${UPSTASH_REGIONS.join(", ")}.`,
  );
}

function monthlyBudget(): number | undefined {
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
  return Number(dollars);
}

/** Upstash may give the endpoint as a bare name. */
function restUrlOf(endpoint: string): string {
  return `https://${endpoint.includes(".") ? endpoint : `${endpoint}.upstash.io`}`;
}
