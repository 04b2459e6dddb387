import { isDeepStrictEqual } from "node:util";
import { check, checkOptions, type OptionNames } from "../checks.ts";
import type { DynamoPort, LazyPort } from "../dynamo/ports.ts";
import {
  AttachedTable,
  type AttachedTableOptions,
  type AttachedTableParts,
  type Attachment,
} from "./attached-table.ts";
import { hookStack } from "./hooks.ts";
import { Interceptor, type InterceptorParts } from "./interceptor.ts";
import { Places, type PlacesParts } from "./places.ts";
import type { Client, Stack } from "./sdk.ts";

export type { AttachedTableOptions };

/** A `DynamoDBClient` or a `DynamoDBDocumentClient`, or the aggregated form of either. */
export interface AttachableClient {
  readonly config: object;
  readonly middlewareStack: object;
  send(...args: never[]): unknown;
}

export interface AttachOptions {
  /** The tables to cache, each under the name or ARN by which the code calls it. */
  tables: Readonly<Record<string, AttachedTableOptions>>;
  /** With `false` a write returns once its invalidation is recorded, and is visible everywhere a lease later. */
  wait?: boolean;
  /** Also caches reads under credentials that are neither the process's nor the cache's own, apart for each access key. */
  anyCredentials?: boolean;
}

const ATTACH_OPTIONS: OptionNames<AttachOptions> = { tables: true, wait: true, anyCredentials: true };

/** All that a client holds of a cache. Emptying it detaches every client, and none has to be remembered for that. */
interface Link {
  /** By stack, because a document client shares that of the client under it. */
  interceptors: WeakMap<Stack, Interceptor> | undefined;
}

function connect(client: Client, link: Link): void {
  const stack = client.middlewareStack;
  hookStack(stack, (call) => link.interceptors?.get(stack)?.run(call) ?? call.run(call.send));
  // Under `cacheMiddleware` a client keeps the handlers that it built before it was attached.
  Reflect.deleteProperty(client, "handlers");
}

/** Checks a call of `attach`, and gives what it says of each table. */
export function attachmentsOf(given: AttachableClient, options: AttachOptions): Attachment[] {
  const client = given as unknown as Client;
  check(
    client?.config?.serviceId === "DynamoDB" && client.middlewareStack,
    "attach takes a DynamoDBClient or a DynamoDBDocumentClient of the AWS SDK for JavaScript v3",
  );
  checkOptions(options ?? {}, ATTACH_OPTIONS, "attach");
  const named = Object.entries(options?.tables ?? {});
  check(
    named.length > 0 && !Array.isArray(options.tables),
    'attach needs the tables to cache, such as { tables: { orders: { key: ["pk", "sk"] } } }',
  );
  const shared = { wait: options.wait !== false, anyCredentials: options.anyCredentials === true };
  return named.map(([address, own]) => ({ address, options: own, ...shared }));
}

type Parts = AttachedTableParts & InterceptorParts & PlacesParts & { needControlTable(reason: string): void };

/** The clients that one cache is attached to. */
export class Attachments {
  /** The latest of each name, for the next client that attaches it alike. */
  readonly #tables = new Map<string, AttachedTable>();
  readonly #parts: Parts;
  readonly #places: Places;
  readonly #link: Link = { interceptors: new WeakMap() };

  constructor(parts: Parts, ownClient: LazyPort<DynamoPort>) {
    this.#parts = parts;
    this.#places = new Places(parts, ownClient);
  }

  /** A second call adds tables, and replaces the options of those that it names again. */
  attach(given: AttachableClient, options: AttachOptions): void {
    const client = given as unknown as Client;
    const { interceptors } = this.#link;
    check(interceptors, "this cache is closed; attach the client to a new one");
    const attachments = attachmentsOf(given, options);
    // A disabled cache lets this pass, since a build step has no table either.
    check(
      attachments.every(({ address }) => address !== "undefined"),
      'a table to attach is named "undefined"; is its environment variable set?',
    );
    this.#parts.needControlTable(
      "attach needs a control table, so that a write can keep the cache right while Redis is unreachable",
    );
    const tables = attachments.map((attachment) => this.#tableFor(attachment));

    let interceptor = interceptors.get(client.middlewareStack);
    if (!interceptor) {
      interceptor = new Interceptor(this.#parts, this.#places, client);
      interceptors.set(client.middlewareStack, interceptor);
      connect(client, this.#link);
    }
    for (const table of tables) {
      interceptor.tables.add(table);
      this.#tables.set(table.name, table);
    }
  }

  close(): void {
    this.#link.interceptors = undefined;
  }

  /** Clients that are made for each request share their memory entries this way. */
  #tableFor(attachment: Attachment): AttachedTable {
    const alike = [...this.#tables.values()].find((table) => isDeepStrictEqual(table.attachment, attachment));
    return alike ?? new AttachedTable(this.#parts, attachment);
  }
}
