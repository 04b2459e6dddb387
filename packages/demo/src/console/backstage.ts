import { createReadStream, statSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { Services } from "unstale/local";
import type { StreamMapping } from "../../../local/src/hosting.ts";
import type { Deployment } from "./shop.ts";
import type { Backstage } from "./view.ts";

/** The parts of the local cloud that the console drives and watches. */
export interface Stack extends Deployment {
  productsTable: string;
  services: Services;
  stream: StreamMapping;
  logFile: string;
}

const WANTED_METRICS = /^\{"_aws".*"(?:InvalidationLag|OutboxWrites)".*\}$/gm;

/** Follows the embedded metrics that the functions log from now on. Calls of the returned function must not overlap. */
export function watchBackstage({ logFile, services, stream }: Stack): () => Promise<Backstage> {
  let start = statSync(logFile).size;
  let streamLagMs: number | null = null;
  let outboxWrites = 0;

  return async () => {
    const added = await buffer(createReadStream(logFile, { start }));
    const wholeLines = added.subarray(0, added.lastIndexOf("\n") + 1);
    start += wholeLines.length;
    for (const [line] of wholeLines.toString().matchAll(WANTED_METRICS)) {
      const metrics: { InvalidationLag?: number[]; OutboxWrites?: number } = JSON.parse(line);
      streamLagMs = metrics.InvalidationLag?.at(-1) ?? streamLagMs;
      outboxWrites += metrics.OutboxWrites ?? 0;
    }
    return {
      streamLagMs,
      outboxWrites,
      streamBacklog: (await stream.backlog()).length,
      queued: await services.queue.depth(services.env.UNSTALE_RETRY_QUEUE_URL),
      deadLetters: await services.queue.depth(services.deadLetterQueueUrl),
    };
  };
}
