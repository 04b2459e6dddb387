import { handlerTimeoutSeconds } from "../packages/cache/src/wiring.ts";
import { handlers } from "../packages/functions/src/deployment.ts";
import type { Alarms } from "../packages/sst/src/blocks.ts";
import { actions, allow, streamArnOf, subscribe } from "../packages/sst/src/blocks.ts";
import type { CacheResources } from "../packages/sst/src/index.ts";
import { functionDefaults } from "./settings.ts";
import type { Tables } from "./tables.ts";

/** Gives what other programs write its place in the list, and keeps it with its counter. */
export function createUpkeep(tables: Tables, cache: CacheResources, alarms: Alarms): void {
  const { products, usableProductsArn, stock } = tables;
  const streamArn = streamArnOf(products);
  const upkeep = new sst.aws.Function("Upkeep", {
    ...functionDefaults,
    handler: `${handlers.upkeep}.handler`,
    timeout: `${handlerTimeoutSeconds} seconds`,
    environment: cache.environment,
    permissions: [
      ...cache.readPermissions,
      allow(["dynamodb:UpdateItem"], usableProductsArn),
      allow([...actions.readItems, "dynamodb:PutItem", "dynamodb:DeleteItem"], stock.arn),
      allow(actions.readStream, streamArn),
    ],
  });
  const subscription = { streamArn, subscriber: upkeep, onFailure: cache.retryQueue, countEvents: true };

  alarms.watchMapping("Upkeep", subscribe("UpkeepSubscription", subscription).uuid);
  alarms.watchFunction("Upkeep", upkeep);
  alarms.watchStream("UpkeepStream", upkeep);
}
