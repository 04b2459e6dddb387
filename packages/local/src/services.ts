import { join } from "node:path";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { SQSClient } from "@aws-sdk/client-sqs";
import type { DynamoDBStreamEvent, SQSEvent } from "aws-lambda";
import { deadLetterQueue, maxShards, retryQueue } from "unstale/wiring";
import { queueArn, region } from "./aws.ts";
import type { Handler } from "./lambda/context.ts";
import { QueueMapping } from "./lambda/queue-mapping.ts";
import { StreamMapping } from "./lambda/stream-mapping.ts";
import { type OnStop, type Stoppable, startAll } from "./lifetime.ts";
import { QueueFront } from "./queue.ts";
import { RedisBridge } from "./redis/bridge.ts";
import { RedisServer } from "./redis/server.ts";
import { supportTableDefinition, type TableDefinition } from "./table/definition.ts";
import { TableFront } from "./table/front.ts";

export interface ServicesOptions {
  /** Where tables and their streams are kept. Without it they are in memory. */
  dataDir?: string;
  /** How many Redis servers the cache is spread over. Default: 1. */
  shards?: number;
}

/** One Redis, and Upstash's REST API in front of it. */
export interface LocalShard {
  redis: RedisServer;
  bridge: RedisBridge;
}

export type Services = Awaited<ReturnType<typeof connect>> & Stoppable;

/** Lambda polls a stream four times a second. Faster keeps tests short. */
const pollMs = 50;

export function startServices(options: ServicesOptions = {}): Promise<Services> {
  return startAll((onStop) => connect(options, onStop));
}

async function createQueues(queue: QueueFront): Promise<{ retryQueueUrl: string; deadLetterQueueUrl: string }> {
  const create = async (QueueName: string, Attributes: Record<string, string>) =>
    (await queue.direct<{ QueueUrl: string }>("CreateQueue", { QueueName, Attributes })).QueueUrl;
  const deadLetterQueueUrl = await create("unstale-dead-letters", {
    MessageRetentionPeriod: String(deadLetterQueue.retentionSeconds),
  });
  const retryQueueUrl = await create("unstale-retries", {
    MessageRetentionPeriod: String(retryQueue.retentionSeconds),
    VisibilityTimeout: String(retryQueue.visibilityTimeoutSeconds),
    RedrivePolicy: JSON.stringify({
      deadLetterTargetArn: queueArn(deadLetterQueueUrl),
      maxReceiveCount: retryQueue.maxReceiveCount,
    }),
  });
  return { retryQueueUrl, deadLetterQueueUrl };
}

async function startShard(onStop: OnStop): Promise<LocalShard> {
  const redis = await RedisServer.start();
  onStop(() => redis.kill());
  const bridge = await RedisBridge.start(redis);
  onStop(() => bridge.close());
  return { redis, bridge };
}

async function connect({ dataDir, shards: shardCount = 1 }: ServicesOptions, onStop: OnStop) {
  if (!Number.isInteger(shardCount) || shardCount < 1 || shardCount > maxShards) {
    throw new Error(`shards must be a whole number from 1 to ${maxShards}; got ${shardCount}`);
  }
  const table = await TableFront.start(dataDir && join(dataDir, "tables"));
  onStop(() => table.close());
  const shards: [LocalShard, ...LocalShard[]] = [await startShard(onStop)];
  while (shards.length < shardCount) shards.push(await startShard(onStop));
  const bridges = shards.map(({ bridge }) => bridge);
  const queue = await QueueFront.start();
  onStop(() => queue.close());

  const controlTable = await table.create({ name: "unstale-control", ...supportTableDefinition });
  const { retryQueueUrl, deadLetterQueueUrl } = await createQueues(queue);

  const url = bridges.map((bridge) => bridge.url).join(",");
  const tokenFor = (caller: string) => bridges.map((bridge) => bridge.tokenFor(caller)).join(",");

  const envFor = (caller: string) => ({
    UPSTASH_REDIS_REST_URL: url,
    UPSTASH_REDIS_REST_TOKEN: tokenFor(caller),
    UPSTASH_DISABLE_TELEMETRY: "1",
    AWS_ENDPOINT_URL_DYNAMODB: table.url,
    AWS_ENDPOINT_URL_SQS: queue.url,
    AWS_REGION: region,
    AWS_ACCESS_KEY_ID: caller,
    AWS_SECRET_ACCESS_KEY: "local",
    // The SDK would prefer a profile in the shell to these keys, and fetch a real account's credentials.
    ...(process.env.AWS_PROFILE && { AWS_PROFILE: "" }),
    AWS_EC2_METADATA_DISABLED: "true",
    UNSTALE_NAMESPACE: "local",
    UNSTALE_CONTROL_TABLE: controlTable,
    UNSTALE_RETRY_QUEUE_URL: retryQueueUrl,
  });

  const optionsFor = (caller: string) => {
    const settings = { region, credentials: { accessKeyId: caller, secretAccessKey: "local" } };
    const dynamo = new DynamoDBClient({ ...settings, endpoint: table.url });
    const sqs = new SQSClient({ ...settings, endpoint: queue.url, useQueueUrlAsEndpoint: false });
    onStop(() => dynamo.destroy());
    onStop(() => sqs.destroy());
    const rest = { url, token: tokenFor(caller) };
    return { namespace: "local", redis: rest, dynamo, sqs, controlTable, retryQueueUrl };
  };

  const keep = <Mapping extends StreamMapping | QueueMapping>(mapping: Mapping) => {
    onStop(() => mapping.stop());
    mapping.start(pollMs);
    return mapping;
  };

  const { dynamo, sqs } = optionsFor("local");
  return {
    env: envFor("local"),
    /** The environment of one named container, whose calls can be counted and failed apart from the others'. */
    envFor,
    /** The same as options for `createCache`, with clients of its own. */
    optionsFor,
    dynamo,
    sqs,
    shards,
    /** `redis` and `bridge` are those of the first shard. */
    ...shards[0],
    table,
    queue,
    deadLetterQueueUrl,
    /** Makes a table unless it exists, and returns its name. */
    createTable: (definition: TableDefinition) => table.create(definition),
    /** Feeds a table's stream to a handler in this process. Under a name it goes on from where it was. */
    connectStream: (
      tableName: string,
      handler: Handler<DynamoDBStreamEvent>,
      reader?: string,
      failureQueueUrl = retryQueueUrl,
    ) => {
      if (!table.hasStream(tableName)) throw new Error(`No table named ${tableName} has a stream. Create it with one.`);
      const onFailure = (MessageBody: string) =>
        queue.direct("SendMessage", { QueueUrl: failureQueueUrl, MessageBody });
      return keep(new StreamMapping({ streams: table.streams, table: tableName, reader, onFailure }, handler));
    },
    /** Feeds the retry queue to a handler in this process. */
    connectRetries: (handler: Handler<SQSEvent>) => keep(new QueueMapping(queue, retryQueueUrl, handler)),
    /** Ends the faults of the bridges, the table and the queue. */
    heal: () => {
      for (const endpoint of [...bridges, table, queue]) endpoint.heal();
    },
  };
}
