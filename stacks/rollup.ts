import { handlerTimeoutSeconds } from "../packages/cache/src/wiring.ts";
import { handlers } from "../packages/functions/src/deployment.ts";
import type { Alarms } from "../packages/sst/src/blocks.ts";
import { actions, allow, streamArnOf, subscribe } from "../packages/sst/src/blocks.ts";
import type { CacheResources } from "../packages/sst/src/index.ts";
import { functionDefaults } from "./settings.ts";
import type { Tables } from "./tables.ts";

/** Keeps each product's `stock` in step with its segments in the stock table. */
export function createRollup({ usableProductsArn, stock }: Tables, cache: CacheResources, alarms: Alarms): void {
  const streamArn = streamArnOf(stock);
  const rollup = new sst.aws.Function("Rollup", {
    ...functionDefaults,
    handler: `${handlers.rollup}.handler`,
    timeout: `${handlerTimeoutSeconds} seconds`,
    environment: cache.environment,
    permissions: [
      ...cache.readPermissions,
      allow(["dynamodb:UpdateItem"], usableProductsArn),
      allow(actions.readItems, stock.arn),
      allow(actions.readStream, streamArn),
      allow(actions.send, cache.deadLetterQueue.arn),
    ],
  });
  // The retry handler cannot redo a rollup, so a failed batch goes straight to where a person will see it.
  subscribe("RollupSubscription", { streamArn, subscriber: rollup, onFailure: cache.deadLetterQueue });

  alarms.watchFunction("Rollup", rollup);
  alarms.watchStream("RollupStream", rollup);
  alarms.watchTable("Stock", stock);
}
