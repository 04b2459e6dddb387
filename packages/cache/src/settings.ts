import type { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import type { SQSClient } from "@aws-sdk/client-sqs";
import { check, checkOptions, type OptionNames, positiveInteger } from "./checks.ts";
import { type Duration, positiveDuration } from "./duration.ts";
import { fromEnvironment, OR_DISABLE } from "./environment.ts";
import { type CacheEvent, type Emit, warnOfTrouble } from "./events.ts";
import type { RedisOption } from "./redis/connect.ts";
import { maxNamespaceLength } from "./wiring.ts";

export interface CacheOptions {
  /** With `false` nothing is cached or invalidated, and no setting or Redis is needed. Default: `UNSTALE_ENABLED`, or true. */
  enabled?: boolean;
  /** Prefixes all that the cache keeps in Redis and the control table. Default: `UNSTALE_NAMESPACE`. */
  namespace?: string;
  /** Upstash's address, an ioredis or node-redis client, or a list of them as shards. Default: `UPSTASH_REDIS_REST_URL` and `UPSTASH_REDIS_REST_TOKEN`. */
  redis?: RedisOption;
  /** Default: a client made from the environment when first needed. */
  dynamo?: DynamoDBClient;
  sqs?: SQSClient;
  /** Lets writes succeed while Redis is unreachable. Default: `UNSTALE_CONTROL_TABLE`; `false` for none. */
  controlTable?: string | false;
  /** Carries retries, second invalidations and refreshes. Default: `UNSTALE_RETRY_QUEUE_URL`; `false` for none. */
  retryQueueUrl?: string | false;
  /** How long a watched value answers without asking Redis, and so how long its writes wait. Default: 100ms. */
  lease?: Duration;
  /** How long Redis answers without a look at the control table, and a write waits without Redis. Default: 2s. */
  trust?: Duration;
  /** Default: 10,000 items and 64 MB, shared by all tables and loaders. */
  memory?: { maxItems?: number; maxBytes?: number };
  /** Default: 250ms. */
  redisTimeout?: Duration;
  /** For DynamoDB and SQS. Default: 2s. */
  tableTimeout?: Duration;
  /** The delay before a change is invalidated again, in whole seconds. Default: 3s. */
  secondInvalidation?: Duration;
  /** Keeps the platform running until a refresh is done. */
  waitUntil?: (work: Promise<unknown>) => void;
  /** Default: prints errors and mismatched settings as warnings. */
  onEvent?: (event: CacheEvent) => void;
}

const CACHE_OPTIONS: OptionNames<CacheOptions> = {
  enabled: true,
  namespace: true,
  redis: true,
  dynamo: true,
  sqs: true,
  controlTable: true,
  retryQueueUrl: true,
  lease: true,
  trust: true,
  memory: true,
  redisTimeout: true,
  tableTimeout: true,
  secondInvalidation: true,
  waitUntil: true,
  onEvent: true,
};

export interface Settings {
  readonly namespace: string;
  readonly controlTable: string | undefined;
  readonly retryQueueUrl: string | undefined;
  readonly leaseMs: number;
  readonly trustMs: number;
  readonly memory: { readonly maxItems: number; readonly maxBytes: number };
  readonly redisTimeoutMs: number;
  readonly tableTimeoutMs: number;
  readonly secondInvalidationSeconds: number;
  readonly waitUntil: CacheOptions["waitUntil"];
  readonly emit: Emit;
}

const MAX_QUEUE_DELAY_SECONDS = 900;

/** A missing setting never disables the cache: its writes would invalidate nothing, and other containers go stale. */
export function isEnabled(options: CacheOptions): boolean {
  const given = options?.enabled;
  if (given !== undefined) {
    check(
      typeof given === "boolean",
      `enabled must be true or false; got ${given === null ? given : `a ${typeof given}`}`,
    );
    return given;
  }
  const text = fromEnvironment("UNSTALE_ENABLED") ?? "true";
  const isOn = /^(true|1|yes|on)$/i.test(text);
  check(isOn || /^(false|0|no|off)$/i.test(text), `UNSTALE_ENABLED must be true or false; got ${JSON.stringify(text)}`);
  return isOn;
}

export function resolveSettings(options: CacheOptions, defaultNamespace?: string): Settings {
  checkOptions(options, CACHE_OPTIONS, "createCache");
  checkOptions(options.memory ?? {}, { maxItems: true, maxBytes: true }, "memory");
  const namespace = options.namespace ?? fromEnvironment("UNSTALE_NAMESPACE") ?? defaultNamespace;
  check(
    namespace,
    `set UNSTALE_NAMESPACE, or pass \`namespace\`: a name that no other app or stage uses in this Redis${OR_DISABLE}`,
  );
  check(
    /^[\w.:/-]+$/.test(namespace) && namespace.length <= maxNamespaceLength,
    `namespace must be 1 to ${maxNamespaceLength} letters, digits, ".", "_", "-", ":" or "/"`,
  );
  const delayMs = positiveDuration(options.secondInvalidation ?? "3s", "secondInvalidation");
  check(delayMs <= MAX_QUEUE_DELAY_SECONDS * 1000, "secondInvalidation must not exceed 15m, the longest delay of SQS");
  const listener = options.onEvent ?? warnOfTrouble;
  return {
    namespace,
    controlTable: (options.controlTable ?? fromEnvironment("UNSTALE_CONTROL_TABLE")) || undefined,
    retryQueueUrl: (options.retryQueueUrl ?? fromEnvironment("UNSTALE_RETRY_QUEUE_URL")) || undefined,
    leaseMs: positiveDuration(options.lease ?? "100ms", "lease"),
    trustMs: positiveDuration(options.trust ?? "2s", "trust"),
    memory: {
      maxItems: positiveInteger(options.memory?.maxItems ?? 10_000, "memory.maxItems"),
      maxBytes: positiveInteger(options.memory?.maxBytes ?? 64 * 2 ** 20, "memory.maxBytes"),
    },
    redisTimeoutMs: positiveDuration(options.redisTimeout ?? "250ms", "redisTimeout"),
    tableTimeoutMs: positiveDuration(options.tableTimeout ?? "2s", "tableTimeout"),
    secondInvalidationSeconds: Math.ceil(delayMs / 1000),
    waitUntil: options.waitUntil,
    emit(event) {
      try {
        listener(event);
      } catch (error) {
        // A listener must not be able to stop a write between its commit and its invalidation.
        warnOfTrouble({ type: "error", during: "onEvent", error });
      }
    },
  };
}
