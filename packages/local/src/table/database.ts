import { setTimeout as sleep } from "node:timers/promises";
import type { CreateTableCommandInput } from "@aws-sdk/client-dynamodb";
import { type AwsBody, AwsError } from "../aws.ts";
import { addIndexes } from "./add-indexes.ts";
import { satisfies } from "./conditions.ts";
import { ConditionFailed, type Draft, draftWrite } from "./draft.ts";
import { act, db, type Item, itemPrefix, type Store, validate } from "./dynalite.ts";
import { IndexLag } from "./index-lag.ts";
import { keyOf, type StreamSettings, Streams, streamArn } from "./stream.ts";
import { draftTransaction, TransactionTokens, transactionEntries } from "./transactions.ts";

/** What dynalite does not keep about a table. */
interface Settings {
  keyNames: string[];
  stream?: StreamSettings;
  ttlAttribute?: string;
}

/** May throw to refuse a write that is about to be stored. */
type Admit = (draft: Draft) => void;

/** DynamoDB's operations: dynalite's, with streams, transactions and TTL added. Writes run one at a time. */
export class Database {
  readonly streams: Streams;
  readonly indexLag = new IndexLag();
  readonly #store: Store;
  readonly #settings: Map<string, Settings>;
  readonly #tokens = new TransactionTokens();
  readonly #running = new Set<Promise<unknown>>();
  #closing = false;
  #lastWrite: Promise<unknown> = Promise.resolve();

  private constructor(store: Store, streams: Streams, settings: Map<string, Settings>) {
    this.#store = store;
    this.streams = streams;
    this.#settings = settings;
  }

  static async open(path: string | undefined): Promise<Database> {
    const store = db.create({ path, createTableMs: 0, deleteTableMs: 0, updateTableMs: 0 });
    await store.db.open().catch((error: Error) => {
      const locked = (error.cause as { code?: string } | undefined)?.code === "LEVEL_LOCKED";
      throw locked ? new Error(`Another local cloud is using ${path}. Stop it, or choose another folder.`) : error;
    });
    const settings = (await store.db.get("settings")) as [string, Settings][] | undefined;
    return new Database(store, await Streams.open(store), new Map(settings));
  }

  async run(operation: string, body: AwsBody, admit?: Admit): Promise<AwsBody> {
    if (this.#closing) throw new Error("The local table has been stopped");
    const running = this.#dispatch(operation, body, admit);
    this.#running.add(running);
    return running.finally(() => this.#running.delete(running));
  }

  async #dispatch(operation: string, body: AwsBody, admit?: Admit): Promise<AwsBody> {
    switch (operation) {
      case "PutItem":
      case "UpdateItem":
      case "DeleteItem":
      case "BatchWriteItem":
        return this.#inTurn(async () => this.#commit(await draftWrite(this.#store, operation, body), { admit }));
      case "TransactWriteItems":
        return this.#inTurn(async () => {
          if (this.#tokens.isRepeat(body)) return {};
          const reply = await this.#commit(await draftTransaction(this.#store, body), { admit });
          this.#tokens.remember(body);
          return reply;
        });
      case "TransactGetItems":
        return this.#inTurn(async () => ({
          Responses: await Promise.all(transactionEntries(body).map(([, get]) => this.#plain("GetItem", get))),
        }));
      case "Query":
      case "Scan":
        if (body.IndexName && this.indexLag.inUse) await this.#inTurn(() => this.#catchUp());
        return this.#search(operation, body);
      case "CreateTable":
        return this.#inTurn(() => this.#createTable(body));
      case "DeleteTable":
        return this.#inTurn(async () => {
          await this.#catchUp(Infinity);
          const reply = await this.#plain(operation, body);
          await this.#configure(String(body.TableName), undefined);
          await this.streams.trim(String(body.TableName), 0);
          return reply;
        });
      case "DescribeTable":
        return { Table: await this.#describe(body) };
      case "UpdateTimeToLive":
      case "DescribeTimeToLive":
        return this.#inTurn(() => this.#timeToLive(body));
      default:
        return this.#plain(operation, body);
    }
  }

  addIndexes(wanted: CreateTableCommandInput): Promise<void> {
    return this.#inTurn(() => addIndexes(this.#store, wanted));
  }

  hasStream(table: string): boolean {
    return this.#settings.get(table)?.stream !== undefined;
  }

  /** Removes the items whose TTL has passed, and stream records older than a day. */
  async expire(): Promise<void> {
    for (const [table, { keyNames, ttlAttribute }] of this.#settings) {
      await this.streams.trim(table);
      if (!ttlAttribute) continue;
      const prefix = itemPrefix(table);
      for (const item of (await this.#store.db.values({ gt: prefix, lt: `${prefix}~` }).all()) as Item[]) {
        const expiry = item[ttlAttribute];
        if (!(Number(expiry?.N) <= Date.now() / 1000)) continue;
        const request = {
          TableName: table,
          Key: keyOf(item, keyNames),
          ConditionExpression: "#ttl = :seen",
          ExpressionAttributeNames: { "#ttl": ttlAttribute },
          ExpressionAttributeValues: { ":seen": expiry },
        };
        await this.#inTurn(async () =>
          this.#commit(await draftWrite(this.#store, "DeleteItem", request), { expired: true }),
        ).catch((error: unknown) => {
          if (!(error instanceof ConditionFailed)) throw error;
        });
      }
    }
  }

  /** Waits for the calls that are under way: if its store closes under a query, dynalite throws where nobody can catch it. */
  async close(): Promise<void> {
    this.#closing = true;
    await Promise.allSettled(this.#running);
    return this.#inTurn(async () => {
      await this.#catchUp(Infinity);
      await this.#store.db.close();
    });
  }

  async #catchUp(time?: number): Promise<void> {
    const due = this.indexLag.release(time);
    if (due.length > 0) await this.#store.db.batch(due);
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#lastWrite.then(work);
    this.#lastWrite = result.catch(() => {});
    return result;
  }

  async #plain(operation: string, body: AwsBody): Promise<AwsBody> {
    return act(this.#store, operation, validate(this.#store, operation, body));
  }

  /** One batch holds the items, their index entries and their records, so a reader or a crash finds all or none. */
  async #commit(draft: Draft, { admit, expired = false }: { admit?: Admit; expired?: boolean }): Promise<AwsBody> {
    admit?.(draft);
    const records = draft.changes.flatMap((change) => {
      const settings = this.#settings.get(change.table);
      return settings?.stream ? this.streams.record(change, settings.keyNames, settings.stream, expired) : [];
    });
    await this.#store.db.batch([...this.indexLag.holdBack(draft.writes), ...records]);
    return draft.reply;
  }

  async #search(operation: string, body: AwsBody): Promise<AwsBody> {
    const parsed = validate(this.#store, operation, body);
    const { _filter: filter, _projection: projection } = parsed;
    if (!filter) return act(this.#store, operation, parsed);
    // dynalite still checks the filter's paths, but gets a test that every item passes.
    const passAll = { ...filter, expression: { type: "=", args: [{ N: "1" }, { N: "1" }] } };
    const select = parsed.Select === "COUNT" ? undefined : parsed.Select;
    const page = await act(this.#store, operation, {
      ...parsed,
      Select: select,
      _filter: passAll,
      _projection: undefined,
    });
    const kept = (page.Items as Item[]).filter((item) => satisfies(item, filter.expression));
    const items = projection ? kept.map((item) => db.mapPaths(projection.paths, item)) : kept;
    return { ...page, Count: kept.length, Items: parsed.Select === "COUNT" ? undefined : items };
  }

  async #createTable(body: AwsBody): Promise<AwsBody> {
    await this.#plain("CreateTable", body);
    const { KeySchema: keys, StreamSpecification: stream } = body as {
      KeySchema: { AttributeName: string }[];
      StreamSpecification?: { StreamEnabled: boolean; StreamViewType: StreamSettings["view"] };
    };
    await this.#configure(String(body.TableName), {
      keyNames: keys.map(({ AttributeName }) => AttributeName),
      stream: stream?.StreamEnabled
        ? { view: stream.StreamViewType, label: new Date().toISOString().slice(0, -1) }
        : undefined,
    });
    for (;;) {
      const description = await this.#describe(body);
      if (description.TableStatus !== "CREATING") return { TableDescription: description };
      await sleep(1);
    }
  }

  async #describe({ TableName }: AwsBody): Promise<AwsBody> {
    const description = (await this.#plain("DescribeTable", { TableName })).Table as AwsBody;
    const stream = this.#settings.get(String(TableName))?.stream;
    if (!stream) return description;
    return {
      ...description,
      StreamSpecification: { StreamEnabled: true, StreamViewType: stream.view },
      LatestStreamLabel: stream.label,
      LatestStreamArn: streamArn(String(TableName), stream),
    };
  }

  async #timeToLive(body: AwsBody): Promise<AwsBody> {
    const table = String(body.TableName);
    const settings = this.#settings.get(table);
    if (!settings) throw new AwsError("ResourceNotFoundException", `Requested resource not found: Table: ${table}`);
    const wanted = body.TimeToLiveSpecification as { Enabled: boolean; AttributeName: string } | undefined;
    if (wanted) {
      await this.#configure(table, { ...settings, ttlAttribute: wanted.Enabled ? wanted.AttributeName : undefined });
      return { TimeToLiveSpecification: wanted };
    }
    const { ttlAttribute: AttributeName } = settings;
    return { TimeToLiveDescription: { TimeToLiveStatus: AttributeName ? "ENABLED" : "DISABLED", AttributeName } };
  }

  async #configure(table: string, settings: Settings | undefined): Promise<void> {
    if (settings) this.#settings.set(table, settings);
    else this.#settings.delete(table);
    await this.#store.db.batch([{ type: "put", key: "settings", value: [...this.#settings] }]);
  }
}
