import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { UsageError } from "./outcome.ts";
import type { Host, Terminal } from "./terminal.ts";

/** Which cache a command acts on. */
export interface Target {
  /** A file's path, or "the environment". */
  readonly from: string;
  readonly namespace: string;
  /** With several shards, these two are lists that are separated by commas. */
  readonly redisUrl: string | undefined;
  readonly redisToken: string | undefined;
  readonly controlTable: string | undefined;
  readonly retryQueueUrl: string | undefined;
  readonly deadLetterQueueUrl: string | undefined;
  /** The table that commands mean unless told another. */
  readonly table: string | undefined;
  /** Where the catalog keeps its counters. */
  readonly stockTable: string | undefined;
  /** The catalog's API, and a key that may write. */
  readonly apiUrl: string | undefined;
  readonly apiKey: string | undefined;
  readonly region: string | undefined;
  /** Only the local stack brings its own. Otherwise the AWS SDK finds them. */
  readonly credentials: { accessKeyId: string; secretAccessKey: string } | undefined;
  readonly endpoints: Record<"dynamo" | "sqs" | "lambda", string | undefined>;
}

type Fields = Record<string, unknown>;

const OUTPUTS = join(".sst", "outputs.json");
const ENVIRONMENT = "the environment";
const LOOPBACK_URL = /^https?:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?\/?$/i;

function text(value: unknown): string | undefined {
  return (typeof value === "string" && value.trim()) || undefined;
}

function fromVariables(from: string, env: Fields): Omit<Target, "namespace"> {
  const endpoint = (service: string) => text(env[`AWS_ENDPOINT_URL_${service}`]) ?? text(env.AWS_ENDPOINT_URL);
  return {
    from,
    redisUrl: text(env.UPSTASH_REDIS_REST_URL),
    redisToken: text(env.UPSTASH_REDIS_REST_TOKEN),
    controlTable: text(env.UNSTALE_CONTROL_TABLE),
    retryQueueUrl: text(env.UNSTALE_RETRY_QUEUE_URL),
    deadLetterQueueUrl: undefined,
    table: text(env.PRODUCTS_TABLE),
    stockTable: text(env.STOCK_TABLE),
    apiUrl: text(env.API_URL),
    apiKey: text(env.API_KEY),
    region: text(env.AWS_REGION),
    credentials: undefined,
    endpoints: { dynamo: endpoint("DYNAMODB"), sqs: endpoint("SQS"), lambda: endpoint("LAMBDA") },
  };
}

function parseFields(json: string): Fields {
  try {
    return Object(JSON.parse(json));
  } catch {
    // The parser's message would quote the file, which holds secrets.
    return {};
  }
}

async function fromFile(path: string, host: Host, terminal: Terminal): Promise<Target> {
  const file = parseFields(await terminal.read(path));
  const env: Fields = Object(file.env);
  const local = text(env.UNSTALE_NAMESPACE);
  if (local) {
    // Nothing is taken from the shell, whose credentials and endpoints may be those of a real account.
    const credentials = { accessKeyId: `${env.AWS_ACCESS_KEY_ID}`, secretAccessKey: `${env.AWS_SECRET_ACCESS_KEY}` };
    return {
      ...fromVariables(path, env),
      namespace: local,
      credentials,
      apiUrl: text(file.url),
      apiKey: text(file.apiKey),
    };
  }
  const namespace = text(file.namespace);
  if (!namespace) {
    throw new UsageError(
      `${path} is neither a local stack's stack.json nor the catalog's outputs.json. For an app of your own, ` +
        "copy the UNSTALE_ and UPSTASH_ variables of one of its functions into your shell.",
    );
  }
  const shell = fromVariables(path, host.env);
  return {
    ...shell,
    namespace,
    redisUrl: text(file.redisUrl) ?? shell.redisUrl,
    controlTable: text(file.controlTable),
    retryQueueUrl: text(file.retryQueueUrl),
    deadLetterQueueUrl: text(file.deadLetterQueueUrl),
    table: text(file.productsTable),
    stockTable: text(file.stockTable),
    apiUrl: text(file.url),
    region: text(file.region) ?? shell.region,
  };
}

/** The given file; else the environment; else the one stack that this folder knows of. */
export async function findTarget(stack: string | undefined, host: Host, terminal: Terminal): Promise<Target> {
  if (stack !== undefined) return fromFile(stack, host, terminal);
  const namespace = text(host.env.UNSTALE_NAMESPACE);
  if (namespace) return { ...fromVariables(ENVIRONMENT, host.env), namespace };

  const local = join(text(host.env.DATA_DIR) ?? ".local", "stack.json");
  const [found, another] = [local, OUTPUTS].filter((path) => existsSync(resolve(host.cwd(), path)));
  if (another) throw new UsageError(`There are two stacks here. Pass --stack ${local} or --stack ${OUTPUTS}.`);
  if (found) return fromFile(found, host, terminal);
  throw new UsageError(
    `No cache to act on: UNSTALE_NAMESPACE is not set, and there is no ${local} or ${OUTPUTS}. ` +
      "Set the library's environment, start the local stack, or pass --stack <file>.",
  );
}

export function isLoopback(url: string): boolean {
  return LOOPBACK_URL.test(url);
}

/** An endpoint alone proves nothing: a deployed stage may be reached through a VPC endpoint, a proxy or a tunnel. */
export function isLocal({ from, credentials, endpoints }: Target): boolean {
  const isStageFile = from !== ENVIRONMENT && !credentials;
  return !isStageFile && isLoopback(endpoints.dynamo ?? "");
}
