import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { SQSClient } from "@aws-sdk/client-sqs";
import { Core } from "../../cache/src/core.ts";
import { dynamoPort } from "../../cache/src/dynamo/dynamo-client.ts";
import { LazyPort } from "../../cache/src/dynamo/ports.ts";
import { queuePort } from "../../cache/src/dynamo/queue-client.ts";
import type { CacheEvent } from "../../cache/src/events.ts";
import { TERMS_LUA } from "../../cache/src/protocol/log-lua.ts";
import { connectRedis } from "../../cache/src/redis/connect.ts";
import type { RedisPort } from "../../cache/src/redis/port.ts";
import { systemRuntime } from "../../cache/src/runtime.ts";
import { type CacheOptions, resolveSettings } from "../../cache/src/settings.ts";
import { UsageError } from "./outcome.ts";
import type { Target } from "./target.ts";
import type { Terminal } from "./terminal.ts";

/** An operator is further from the services than a function is. */
const PATIENCE = { redisTimeout: "3s", tableTimeout: "10s" } as const;
const AWS_TIMEOUT_MS = 15_000;
/** The AWS SDK's own limit of 50 would hold back a command that is far from the table. */
export const MAX_CALLS_AT_ONCE = 128;

type Terms = Required<Pick<CacheOptions, "lease" | "trust">>;

/** The services of one deployed or local cache, as every command reaches them. */
export class Stage {
  readonly target: Target;
  readonly terminal: Terminal;
  readonly dynamo: DynamoDBClient;
  readonly sqs: SQSClient;
  /** Errors, outbox writes and the like. Counts of calls are left out. */
  readonly events: CacheEvent[] = [];
  #redis: RedisPort | undefined;

  constructor(target: Target, terminal: Terminal) {
    this.target = target;
    this.terminal = terminal;
    this.dynamo = new DynamoDBClient(this.awsSettings("dynamo"));
    this.sqs = new SQSClient({ ...this.awsSettings("sqs"), useQueueUrlAsEndpoint: false });
  }

  /** For questions and results. */
  get name(): string {
    return `"${this.target.namespace}" (from ${this.target.from})`;
  }

  awsSettings(service: keyof Target["endpoints"]) {
    const { region, credentials, endpoints } = this.target;
    const agent = { maxSockets: MAX_CALLS_AT_ONCE };
    const requestHandler = {
      requestTimeout: AWS_TIMEOUT_MS,
      throwOnRequestTimeout: true,
      httpAgent: agent,
      httpsAgent: agent,
    };
    return { region, credentials, endpoint: endpoints[service], requestHandler };
  }

  /** One more container of the cache. It needs Redis's settings only once it calls Redis. */
  container(options: CacheOptions = {}): Core {
    const { namespace, controlTable = false, retryQueueUrl = false } = this.target;
    const onEvent = (event: CacheEvent): void => {
      if (!["redis", "table", "load"].includes(event.type)) this.events.push(event);
    };
    return new Core(resolveSettings({ namespace, controlTable, retryQueueUrl, onEvent, ...PATIENCE, ...options }), {
      runtime: systemRuntime,
      redis: {
        eval: (...call) => this.#connectRedis().eval(...call),
        evalSha: (...call) => this.#connectRedis().evalSha(...call),
        close() {},
      },
      dynamo: new LazyPort(async () => dynamoPort(this.dynamo)),
      queue: new LazyPort(async () => queuePort(this.sqs)),
    });
  }

  /**
   * The lease and trust that the cache's containers use, or nothing if none has called this Redis. They are set in
   * code, and announcing the defaults instead could slow every write, or trust Redis for longer than writers wait.
   */
  async terms(): Promise<Terms | undefined> {
    this.#connectRedis();
    const { redis, names } = this.container();
    const [lease, trust] = (await redis.eval(TERMS_LUA, [`${names.prefix}head`], [])) as string[];
    return lease ? { lease: `${Number(lease)}ms`, trust: `${Number(trust)}ms` } : undefined;
  }

  /** A container that agrees with the others. Throws if Redis is unreachable, unless the work can do without it. */
  async join({ needsRedis = true } = {}): Promise<Core> {
    try {
      const terms = await this.terms();
      if (!terms) this.terminal.say(`Warning: this Redis has never seen ${this.name}. Is that the right namespace?`);
      return this.container(terms);
    } catch (error) {
      if (needsRedis || (error as { code?: string }).code !== "REDIS_UNAVAILABLE") throw error;
      return this.container();
    }
  }

  close(): void {
    this.#redis?.close();
    this.dynamo.destroy();
    this.sqs.destroy();
  }

  #connectRedis(): RedisPort {
    const { redisUrl: url, redisToken: token } = this.target;
    if (!url) throw new UsageError("Set UPSTASH_REDIS_REST_URL to the database's REST address.");
    if (!token) throw new UsageError("Set UPSTASH_REDIS_REST_TOKEN to the database's REST token.");
    this.#redis ??= connectRedis({ url, token });
    return this.#redis;
  }
}
