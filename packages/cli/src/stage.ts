import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { SQSClient } from "@aws-sdk/client-sqs";
import { Admin, type Fleet, surveyFleet, troubleIn } from "../../cache/src/admin/index.ts";
import type { CacheEvent, CacheOptions } from "../../cache/src/index.ts";
import { UsageError } from "./outcome.ts";
import type { Target } from "./target.ts";
import type { Terminal } from "./terminal.ts";

/** An operator is further from the services than a function is. */
const PATIENCE = { redisTimeout: "3s", tableTimeout: "10s" } as const;
const AWS_TIMEOUT_MS = 15_000;
/** The AWS SDK's own limit of 50 would hold back a command that is far from the table. */
export const MAX_CALLS_AT_ONCE = 128;

/** The services of one deployed or local cache, as every command reaches them. */
export class Stage {
  readonly target: Target;
  readonly terminal: Terminal;
  readonly dynamo: DynamoDBClient;
  readonly sqs: SQSClient;
  readonly #troubles = new Set<string>();
  #admin: Admin | undefined;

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

  /** For work that needs no Redis. */
  get optionsWithoutRedis(): CacheOptions {
    const { namespace, controlTable = false, retryQueueUrl = false } = this.target;
    const onEvent = (event: CacheEvent): void => {
      if (event.type === "error") this.#troubles.add(`${troubleIn(event)}`);
    };
    return { namespace, controlTable, retryQueueUrl, dynamo: this.dynamo, sqs: this.sqs, onEvent, ...PATIENCE };
  }

  get options(): CacheOptions {
    const { redisUrl: url, redisToken: token } = this.target;
    if (!url) throw new UsageError("Set UPSTASH_REDIS_REST_URL to the database's REST address.");
    if (!token) throw new UsageError("Set UPSTASH_REDIS_REST_TOKEN to the database's REST token.");
    return { ...this.optionsWithoutRedis, redis: { url, token } };
  }

  /** Throws if a container with these settings would disturb those of the stage. */
  async fleet(): Promise<Fleet> {
    const fleet = await surveyFleet(this.options);
    if (fleet.unseen) this.terminal.say(`Warning: Redis has never seen ${this.name}. Is that the right namespace?`);
    return fleet;
  }

  async admin(): Promise<Admin> {
    this.#admin ??= new Admin(await this.fleet());
    return this.#admin;
  }

  /** The failures that the cache carried on after. */
  tellOfTroubles(): void {
    for (const trouble of this.#troubles) this.terminal.say(`Warning: ${trouble}`);
  }

  close(): void {
    this.#admin?.close();
    this.dynamo.destroy();
    this.sqs.destroy();
  }
}
