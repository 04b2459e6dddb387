import { setTimeout as sleep } from "node:timers/promises";
import { troubleIn } from "../../cache/src/events.ts";
import { UsageError } from "../../cli/src/outcome.ts";
import type { Stage } from "../../cli/src/stage.ts";
import { openCatalog } from "../../functions/src/catalog/catalog.ts";
import { productsTableOf } from "./job.ts";
import { writeTo } from "./load-product.ts";

const CLOCK_MARGIN_MS = 10;

/** The catalog as its functions open it, but on the stage's settings. */
export async function openWriter(stage: Stage, overwriteStock: boolean) {
  const { redisUrl: url, redisToken: token, namespace, controlTable = false, retryQueueUrl = false } = stage.target;
  if (!url || !token) throw new UsageError("Set UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN.");
  const { leaseMs, trustMs, redisTimeoutMs, tableTimeoutMs } = (await stage.join({ needsRedis: false })).settings;
  const troubles = new Set<string>();
  let missedRedis = false;
  const catalog = openCatalog(
    { PRODUCTS_TABLE: productsTableOf(stage) },
    {
      namespace,
      controlTable,
      retryQueueUrl,
      redis: { url, token },
      dynamo: stage.dynamo,
      sqs: stage.sqs,
      lease: `${leaseMs}ms`,
      trust: `${trustMs}ms`,
      redisTimeout: `${redisTimeoutMs}ms`,
      tableTimeout: `${tableTimeoutMs}ms`,
      onEvent(event) {
        missedRedis ||= event.type === "outbox";
        const trouble = troubleIn(event);
        if (trouble) troubles.add(trouble);
      },
    },
  );
  return {
    loadProduct: writeTo(catalog, overwriteStock),
    /** The wait that every write skipped. After it, each container sees them all. */
    async finish(): Promise<void> {
      await sleep(leaseMs + (missedRedis ? trustMs : 0) + CLOCK_MARGIN_MS);
      await catalog.cache.close();
      for (const trouble of troubles) stage.terminal.say(`Warning: ${trouble}`);
    },
  };
}
