import { handlers, sweepSchedule } from "../packages/functions/src/deployment.ts";
import type { Alarms } from "../packages/sst/src/blocks.ts";
import { actions, allow, schedule } from "../packages/sst/src/blocks.ts";
import type { CacheResources } from "../packages/sst/src/index.ts";
import { functionDefaults } from "./settings.ts";
import type { Tables } from "./tables.ts";

/** Expires reservations, clears away deleted counters and migrates stored products. Returns the deployment's own run. */
export function createSweep(tables: Tables, cache: CacheResources, alarms: Alarms): aws.lambda.Invocation {
  const { products, usableProductsArn, stock, stockIndexArns } = tables;
  const sweep = new sst.aws.Function("Sweep", {
    ...functionDefaults,
    handler: `${handlers.sweep}.handler`,
    timeout: `${sweepSchedule.timeoutSeconds} seconds`,
    // The deployment calls it, and under `sst dev` a live function would wait for the deployment to end.
    dev: false,
    environment: cache.environment,
    permissions: [
      ...cache.readPermissions,
      allow([...actions.scan, "dynamodb:UpdateItem"], usableProductsArn),
      allow([...actions.readItems, ...actions.writeItems, ...actions.scan], stock.arn),
      allow(actions.query, ...stockIndexArns),
    ],
  });
  schedule("SweepRuns", sweep, sweepSchedule.everyMinutes);
  alarms.watchFunction("Sweep", sweep);

  return new aws.lambda.Invocation("Migration", {
    functionName: sweep.name,
    input: JSON.stringify(sweepSchedule.deployEvent),
    triggers: { productsTable: products.name },
  });
}
