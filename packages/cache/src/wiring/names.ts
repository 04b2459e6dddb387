import type { HandlerName } from "./access.ts";

/** `Name` is a string, or what a deployment tool has in place of one until the resource exists. */
export interface CacheSettings<Name> {
  readonly redis: { readonly url: Name; readonly token: Name } | false;
  readonly namespace: Name;
  readonly controlTable: Name;
  readonly retryQueueUrl: Name;
}

/** The variables that `createCache()` reads. */
export function cacheEnvironment<Name>(settings: CacheSettings<Name>): Record<string, Name> {
  const { redis, namespace, controlTable, retryQueueUrl } = settings;
  return {
    ...(redis && { UPSTASH_REDIS_REST_URL: redis.url, UPSTASH_REDIS_REST_TOKEN: redis.token }),
    UNSTALE_NAMESPACE: namespace,
    UNSTALE_CONTROL_TABLE: controlTable,
    UNSTALE_RETRY_QUEUE_URL: retryQueueUrl,
  };
}

export interface LabelledTable<Table> {
  /** The environment variable that will hold the table's name. */
  readonly variable: string;
  /** The table's part in the names of its subscription and its alarms. */
  readonly label: string;
  readonly table: Table;
}

/** Checks the `tables` that a user gave the cache called `name`. */
export function labelTables<Table>(name: string, tables: Record<string, Table>): LabelledTable<Table>[] {
  const entries = Object.entries(tables ?? {});
  if (entries.length === 0) {
    throw new Error(`The cache "${name}" needs a table, as in tables: { ORDERS_TABLE: orders }.`);
  }
  return entries.map(([variable, table]) => {
    if (!/^[a-z]\w+$/i.test(variable)) {
      throw new Error(
        `The cache "${name}" needs each table under a variable name like ORDERS_TABLE, not "${variable}".`,
      );
    }
    if (!table) throw new Error(`The cache "${name}" was given no table for ${variable}.`);
    return { variable, label: pascalCase(variable), table };
  });
}

/** How the description of each of the cache's functions starts. The doctor knows the stream function by it. */
export function describeHandler(handler: HandlerName): string {
  return `The ${handler} handler of`;
}

export function pascalCase(words: string): string {
  return words.toLowerCase().replace(/(?:^|_+)(.)/g, (_, initial: string) => initial.toUpperCase());
}
