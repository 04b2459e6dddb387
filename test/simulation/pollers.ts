import { retryQueue, streamMapping } from "../../packages/cache/src/wiring.ts";
import type { Cloud } from "./cloud.ts";
import { KILLED } from "./container.ts";
import type { Fleet } from "./fleet.ts";
import type { Change } from "./history.ts";

const STREAM_ARN = "arn:aws:dynamodb:us-east-1:000000000000:table/items/stream/1";
const VISIBILITY_MS = 4000;

/** Lambda's side of the stream, the queue and the filter's schedule. */
export class Pollers {
  readonly #cloud: Cloud;
  readonly #fleet: Fleet;
  #handled = 0;

  constructor(cloud: Cloud, fleet: Fleet) {
    const { world, scenario } = cloud;
    this.#cloud = cloud;
    this.#fleet = fleet;
    if (scenario.stream) world.spawn(() => this.#pollStream());
    if (scenario.queue) world.spawn(() => this.#pollQueue());
    if (scenario.filter) for (const role of ["filter0", "filter1"]) world.spawn(() => this.#rebuildFilters(role));
  }

  get idle(): boolean {
    const { scenario, changes, messages } = this.#cloud;
    return messages.size === 0 && (!scenario.stream || this.#handled === changes.length);
  }

  async #pollStream(): Promise<void> {
    const cloud = this.#cloud;
    const { world, scenario, changes } = cloud;
    const { chance } = world;
    for (;;) {
      await world.sleep(chance.upTo(scenario.streamLagMs));
      const batch = changes.slice(this.#handled);
      if (batch.length === 0) continue;
      if (!cloud.healed && chance.happens(0.15)) {
        world.count("stream: old records again");
        await this.#deliver(chance.some(changes.slice(chance.below(changes.length)), 0.5));
      }
      if (batch.length > 1 && chance.happens(0.15)) {
        world.count("stream: out of order");
        await this.#deliver(batch.slice(-1));
        batch.reverse();
      }
      for (let retries = 0; !(await this.#deliver(batch)); retries++) {
        world.count("stream: batch failed");
        if (scenario.queue && retries === streamMapping.maximumRetryAttempts) {
          world.count("stream: batch abandoned");
          const duties = batch.map(({ duty }) => duty);
          cloud.enqueue(JSON.stringify({ DDBStreamBatchInfo: { streamArn: STREAM_ARN } }), 0, duties);
          break;
        }
        await world.sleep(50);
      }
      this.#handled += batch.length;
    }
  }

  async #deliver(batch: readonly Change[]): Promise<boolean> {
    const { world, errand, downUntil } = this.#cloud;
    if (world.now < downUntil.stream) return false;
    const { container, cache, troubles } = this.#fleet.app("stream");
    const before = { ...troubles };
    const duties = batch.map(({ duty }) => duty);
    const Records = batch.map((change) => this.#recordOf(change));
    const reply = await container.invoke(() =>
      errand.run({ changes: [], duties }, () => cache.streamHandler()({ Records })),
    );
    if (reply === KILLED || reply.batchItemFailures.length > 0) return false;
    // If neither Redis nor the outbox took it, the message that it queued carries the duties.
    const viaOutbox = troubles.outbox > before.outbox;
    if (viaOutbox || troubles.redis === before.redis) this.#fleet.oweLater(duties, viaOutbox);
    return true;
  }

  #recordOf({ id, before, after }: Change) {
    const { world, scenario } = this.#cloud;
    const garbled = world.chance.happens(0.005);
    return {
      eventName: after ? (before ? "MODIFY" : "INSERT") : "REMOVE",
      eventSourceARN: STREAM_ARN,
      dynamodb: {
        Keys: garbled ? {} : { id: { S: id } },
        NewImage: scenario.streamView.includes("NEW") ? after : undefined,
        OldImage: scenario.streamView.includes("OLD") ? before : undefined,
        SequenceNumber: "1",
      },
    };
  }

  async #pollQueue(): Promise<void> {
    const { world, messages } = this.#cloud;
    for (;;) {
      await world.sleep(world.chance.upTo(200));
      const batch = world.chance.some([...messages], 0.8).filter(({ visibleAt }) => visibleAt <= world.now);
      batch.splice(10);
      if (batch.length === 0) continue;
      const Records = batch.map((message) => {
        message.visibleAt = world.now + VISIBILITY_MS;
        // Past the limit it is a dead letter, which an operator redrives.
        message.receives = (message.receives % retryQueue.maxReceiveCount) + 1;
        if (message.body.includes('"refresh"')) world.count("queue: refresh");
        const { id, body, receives } = message;
        return { messageId: id, receiptHandle: id, body, attributes: { ApproximateReceiveCount: String(receives) } };
      });
      const { container, cache } = this.#fleet.app("retry");
      const reply = await container.invoke(() => cache.retryHandler()({ Records }));
      if (reply === KILLED) continue;
      for (const message of batch) {
        if (reply.batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === message.id)) continue;
        this.#fleet.oweLater(message.duties, false);
        if (world.chance.happens(0.95)) messages.delete(message);
      }
    }
  }

  async #rebuildFilters(role: string): Promise<void> {
    const cloud = this.#cloud;
    const { world, scenario } = cloud;
    while (!cloud.healed) {
      const { container, cache, items } = this.#fleet.app(role);
      const options = { force: world.chance.happens(0.5), timeLimit: world.chance.pick(["1ms", "1m"] as const) };
      const rebuild = world.chance.pick([
        () => items.rebuildFilter(options),
        async () => (await cache.filterHandler()()).items,
      ]);
      const result = await container.invoke(rebuild).catch((error) => {
        if (!/UNAVAILABLE/.test(error?.code)) throw error;
        return { outcome: "failed" };
      });
      world.count(`rebuild: ${result === KILLED ? "killed" : result.outcome}`);
      await world.sleep(Math.max(cloud.quietUntil - world.now, world.chance.upTo(2 * scenario.rebuildEveryMs)));
    }
  }
}
