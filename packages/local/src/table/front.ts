import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { type AwsBody, AwsError, awsContentType, errorReply, parseAwsCall } from "../aws.ts";
import { type Call, Endpoint, type Filter, type Reply } from "../endpoint.ts";
import { Database } from "./database.ts";
import { createTableInput, type TableDefinition } from "./definition.ts";
import type { Draft } from "./draft.ts";
import type { Streams } from "./stream.ts";
import { cancelled, transactionEntries } from "./transactions.ts";

const faults = {
  error: new AwsError("InternalServerError", "Internal server error", {}, 500),
  throttle: new AwsError("ProvisionedThroughputExceededException", "The table's throughput was exceeded"),
  quota: new AwsError("RequestLimitExceeded", "The account's throughput was exceeded"),
  conflict: new AwsError("TransactionConflictException", "Transaction is ongoing for the item"),
};

/** `conflict` is a clash with a transaction. `unprocessed` leaves the later half of a batch undone. */
type Fault = keyof typeof faults | "unprocessed";

/** The table of each key or item in a request, with repeats. */
function tablesOf({ TableName, RequestItems, TransactItems }: AwsBody): string[] {
  if (Array.isArray(TransactItems)) {
    return TransactItems.flatMap((item) => Object.values<AwsBody>(item ?? {}).map((part) => String(part?.TableName)));
  }
  if (RequestItems) return Object.entries(RequestItems).flatMap(([table, part]) => membersOf(part).map(() => table));
  return typeof TableName === "string" ? [TableName] : [];
}

/** One table's share of a batch: the keys to get, or the writes. */
function membersOf(part: unknown): unknown[] {
  const members = Array.isArray(part) ? part : (part as AwsBody | null)?.Keys;
  return Array.isArray(members) ? members : [];
}

/** DynamoDB's HTTP API. */
export class TableFront extends Endpoint<AwsBody, Fault> {
  /** Throttles writes to any one item above this rate, as a partition does at 1,000. */
  maxItemWritesPerSecond = Infinity;
  readonly streams: Streams;
  readonly #database: Database;
  readonly #writesThisSecond = new Map<string, number>();
  #secondStartMs = 0;

  private constructor(database: Database) {
    super();
    this.#database = database;
    this.streams = database.streams;
  }

  static async start(path: string | undefined): Promise<TableFront> {
    const front = new TableFront(await Database.open(path));
    await front.listen(16 * 1024 * 1024, awsContentType);
    return front;
  }

  /** Makes a table, or gives one that exists the global indexes that it lacks. Returns its name. */
  async create(definition: TableDefinition): Promise<string> {
    const { name = `table-${randomUUID().slice(0, 8)}`, ttl } = definition;
    const input = createTableInput(name, definition);
    await this.#database.run("CreateTable", { ...input }).catch((error: AwsError) => {
      if (String(error.body?.__type).endsWith("ResourceInUseException")) return this.#database.addIndexes(input);
      throw new Error(`Cannot create the table ${name}: ${error.body?.message ?? error.message}`);
    });
    if (ttl) {
      const TimeToLiveSpecification = { Enabled: true, AttributeName: ttl };
      await this.#database.run("UpdateTimeToLive", { TableName: name, TimeToLiveSpecification });
    }
    return name;
  }

  /** How long a write takes to reach the global indexes. `Infinity` holds them back until this is lowered. */
  get indexLagMs(): number {
    return this.#database.indexLag.lagMs;
  }

  set indexLagMs(ms: number) {
    this.#database.indexLag.lagMs = ms;
  }

  hasStream(table: string): boolean {
    return this.#database.hasStream(table);
  }

  /** Keys looked up, found or not, and items that a query or scan went through. */
  keysRead(filter: string | Filter = {}): number {
    return this.total("keys", filter);
  }

  /** Removes the items whose TTL has passed. Until then they stay readable, as they can for days on AWS. */
  expire(): Promise<void> {
    return this.#database.expire();
  }

  override heal(): void {
    super.heal();
    this.indexLagMs = 0;
    this.maxItemWritesPerSecond = Infinity;
  }

  override async close(): Promise<void> {
    await super.close();
    await this.#database.close();
  }

  protected parse(request: IncomingMessage, text: string | undefined): Call<AwsBody> | Reply {
    const call = parseAwsCall(request, text);
    return "status" in call ? call : { ...call, tables: [...new Set(tablesOf(call.body))] };
  }

  protected async run(call: Call<AwsBody>, fault: Fault | undefined): Promise<Reply> {
    // Not DynamoDB's: it gives `keysRead` to another process. The body is a filter.
    if (call.operation === "KeysRead") return { status: 200, body: String(this.keysRead(call.body)) };
    try {
      if (fault === "conflict" && call.operation.startsWith("Transact")) {
        const clash = { Code: "TransactionConflict", Message: faults.conflict.message };
        throw cancelled(transactionEntries(call.body).map((_, index) => (index === 0 ? clash : { Code: "None" })));
      }
      if (fault && fault !== "unprocessed") throw faults[fault];
      const reply = await (fault && call.body.RequestItems ? this.#runHalf(call) : this.#runAll(call));
      return { status: 200, body: JSON.stringify(reply) };
    } catch (error) {
      const known = (error as Partial<AwsError>).statusCode;
      return errorReply(known ? (error as AwsError) : new AwsError("InternalServerError", String(error), {}, 500));
    }
  }

  async #runAll(call: Call<AwsBody>): Promise<AwsBody> {
    const { operation, body } = call;
    const reply = await this.#database.run(operation, body, (draft) => this.#admit(draft, operation));
    if (typeof reply.ScannedCount === "number") this.count("keys", call, reply.ScannedCount);
    if (operation.includes("GetItem")) {
      for (const table of tablesOf(body)) this.count("keys", { ...call, tables: [table] }, 1);
    }
    return reply;
  }

  async #runHalf(call: Call<AwsBody>): Promise<AwsBody> {
    const reading = call.operation === "BatchGetItem";
    const done: AwsBody = {};
    const left: AwsBody = {};
    for (const [table, part] of Object.entries(call.body.RequestItems as Record<string, object>)) {
      const members = membersOf(part);
      const half = Math.floor(members.length / 2);
      const share = (some: unknown[]) => (reading ? { ...part, Keys: some } : some);
      if (half > 0) done[table] = share(members.slice(0, half));
      left[table] = share(members.slice(half));
    }
    const anyDone = Object.keys(done).length > 0;
    const reply = anyDone ? await this.#runAll({ ...call, body: { ...call.body, RequestItems: done } }) : {};
    return reading ? { Responses: {}, ...reply, UnprocessedKeys: left } : { ...reply, UnprocessedItems: left };
  }

  #admit({ changes }: Draft, operation: string): void {
    if (this.maxItemWritesPerSecond === Infinity) return;
    const counts = this.#writesThisSecond;
    if (performance.now() - this.#secondStartMs >= 1000) {
      this.#secondStartMs = performance.now();
      counts.clear();
    }
    const over = changes.map(({ id }) => (counts.get(id) ?? 0) >= this.maxItemWritesPerSecond);
    if (over.includes(true)) {
      if (operation !== "TransactWriteItems") throw faults.throttle;
      throw cancelled(over.map((isOver) => ({ Code: isOver ? "ThrottlingError" : "None" })));
    }
    for (const { id } of changes) counts.set(id, (counts.get(id) ?? 0) + 1);
  }
}
