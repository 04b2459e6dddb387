import { Alarms } from "../packages/sst/src/blocks.ts";
import { createApi } from "./api.ts";
import { createCache } from "./cache.ts";
import { createRedis } from "./redis.ts";
import { createRollup } from "./rollup.ts";
import { setting } from "./settings.ts";
import { createSweep } from "./sweep.ts";
import { createTables } from "./tables.ts";
import { createUpkeep } from "./upkeep.ts";

/**
 * SST resolves this folder's imports without our source condition, so none of them may lead to "unstale" by name.
 *
 * Returns the stage's outputs, which SST prints and writes to `.sst/outputs.json`. None is secret.
 */
export async function createCatalog(): Promise<Record<string, $util.Input<string> | undefined>> {
  const redis = await createRedis();
  const tables = createTables();
  const cache = createCache(tables, redis);
  const alarms = new Alarms(cache.alarmTopic);
  createRollup(tables, cache, alarms);
  createUpkeep(tables, cache, alarms);
  const migration = createSweep(tables, cache, alarms);
  const api = createApi(tables, cache, alarms, migration);

  return {
    url: api.url,
    ...(setting("API_DOMAIN") && { domainTarget: api.nodes.domainName.domainNameConfiguration.targetDomainName }),
    region: aws.getRegionOutput().region,
    namespace: cache.namespace,
    redisUrl: cache.environment.UPSTASH_REDIS_REST_URL,
    productsTable: tables.products.name,
    stockTable: tables.stock.name,
    controlTable: cache.controlTable.name,
    retryQueueUrl: cache.retryQueue.url,
    deadLetterQueueUrl: cache.deadLetterQueue.url,
    alarmTopicArn: cache.alarmTopic.arn,
  };
}
