import { setTimeout as sleep } from "node:timers/promises";
import { GetItemCommand, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { marshall } from "@aws-sdk/util-dynamodb";
import type { DynamoDBStreamEvent } from "aws-lambda";
import { resolveSettings } from "../../packages/cache/src/settings.ts";
import type { Cloud } from "../../packages/demo/src/catalog/cloud.ts";
import { anyOf, keepDoing, numbered, useCart } from "../../packages/demo/src/traffic/load.ts";
import { newProduct, Traffic, type Written } from "../../packages/demo/src/traffic/traffic.ts";
import type { Pool } from "../../packages/local/src/lambda/pool.ts";
import type { StreamMapping } from "../../packages/local/src/lambda/stream-mapping.ts";

const { leaseMs, trustMs } = resolveSettings({ namespace: "defaults" });

/** Few products, so that reads and writes meet all the time. */
const PRODUCTS = 8;
const CARTS = 16;
const PRODUCT_READS_PER_CART_REQUEST = 5;
const API_WRITERS = 3;
/** More than it takes a container to ask for a watch on a key that changes often. */
const READS_UNTIL_WATCHED = 15;
const DELETE_SHARE = 0.1;

interface Deployment {
  url: string;
  apiKey: string;
  functions: { api: Pool; stream: Pool };
}

/** One contestant: its containers, its stream function, and the checked traffic to products that only it serves. */
export class Side {
  readonly name: string;
  readonly api: Pool;
  readonly traffic: Traffic;
  readonly stream: StreamMapping;
  readonly ids: string[];
  /** Products too, to the API. The cache tells them from the others by the first word of their ids. */
  readonly carts: string[];
  #cartWrites = { count: 0, waited: 0 };
  readonly #cloud: Cloud;
  /** The names that writes have been told were stored, and that the table's stream has yet to confirm. */
  readonly #acknowledged = new Set<string>();
  #confirmedUpTo = "";

  constructor(name: string, deployment: Deployment, cloud: Cloud) {
    this.name = name;
    this.api = deployment.functions.api;
    this.traffic = new Traffic(deployment);
    this.ids = numbered(name, PRODUCTS);
    this.carts = numbered(`cart-${name}`, CARTS);
    this.#cloud = cloud;
    this.stream = cloud.services.connectStream(cloud.productsTable, (event) =>
      this.#deliver(deployment.functions.stream, event),
    );
  }

  /** A container's first write loads code, which is no part of any fault. */
  async warm(): Promise<void> {
    await Promise.all(this.api.names.map((container, index) => this.#write(this.ids[index % PRODUCTS], container)));
    await this.stream.drain();
  }

  /** A reader for each container, shoppers with carts, writers through the API, and one who writes straight to the table. */
  async drive(readsPerSecond: number, signal: AbortSignal): Promise<void> {
    const { names } = this.api;
    const read = (container: string) => () => this.traffic.read(anyOf(this.ids), container);
    const write = () => this.writeBetweenReads(anyOf(this.ids), anyOf(names), anyOf(names));
    const cartRate = readsPerSecond / PRODUCT_READS_PER_CART_REQUEST / names.length;
    await Promise.all([
      ...names.map((container) => keepDoing(readsPerSecond / names.length, signal, read(container))),
      ...Array.from({ length: API_WRITERS }, () => keepDoing(4, signal, write)),
      keepDoing(3, signal, () => this.writeOutside(anyOf(this.ids))),
      ...names.map((container) => keepDoing(cartRate, signal, () => this.#useCart(container))),
    ]);
  }

  /** The figures since the last call. */
  takeReport() {
    const cartWrites = this.#cartWrites;
    this.#cartWrites = { count: 0, waited: 0 };
    return { ...this.traffic.takeReport(), cartWrites };
  }

  /**
   * The sharpest test: the reader is brought to answer alone and kept on a fresh lease, and is asked as soon as the
   * write returns.
   */
  async writeBetweenReads(id: string, reader: string, writer: string): Promise<void> {
    const read = () => this.traffic.read(id, reader);
    for (let reads = 1; (await read())?.roundTrip && reads < READS_UNTIL_WATCHED; ) reads++;
    const returned = new AbortController();
    const reading = keepDoing(2000 / leaseMs, returned.signal, read);
    await (Math.random() < DELETE_SHARE ? this.traffic.remove(id, writer) : this.#write(id, writer));
    returned.abort();
    await Promise.all([read(), reading]);
  }

  async writeOutside(id: string): Promise<string> {
    const product = { id, ...newProduct() };
    const write = this.traffic.checker.beginWrite(id, product.name);
    const put = new PutItemCommand({ TableName: this.#cloud.productsTable, Item: marshall(product) });
    await this.#cloud.services.dynamo.send(put);
    write.stored();
    return product.name;
  }

  /** Kills a container after the table has stored its write, and before it hears of that. */
  async killMidWrite(): Promise<void> {
    const { productsTable, services } = this.#cloud;
    const gate = services.table.hold(
      ({ operation, caller, tables }) =>
        /^(PutItem|UpdateItem|TransactWriteItems)$/.test(operation) &&
        this.api.names.includes(caller) &&
        tables.includes(productsTable),
      "after",
    );
    const { caller } = await gate.reached;
    this.traffic.expectDeath(caller);
    await this.api.kill(caller);
    gate.release();
  }

  /** Whether every container answers with this name. */
  async allShow(id: string, name: string | undefined): Promise<boolean> {
    const answers = await Promise.all(this.api.names.map((container) => this.traffic.read(id, container)));
    return answers.every((answer) => answer && answer.value === name);
  }

  /**
   * With the writers stopped: the time until the start of the first pass in which every container agrees with the
   * table on every product. 0 if they already did, and Infinity past the limit.
   */
  async converge(limitMs: number): Promise<number> {
    const startedMs = performance.now();
    const stored = await this.#storedNames();
    for (let waitedMs = 0; waitedMs < limitMs; waitedMs = performance.now() - startedMs) {
      let agreed = true;
      for (const [id, name] of stored) agreed &&= await this.allShow(id, name);
      if (agreed) return waitedMs;
      await sleep(50);
    }
    return Infinity;
  }

  /** With the writers stopped: acknowledged writes that never reached the table, and products that have gone back. */
  async lostWrites(): Promise<number> {
    const { productsTable, services } = this.#cloud;
    for (const { dynamodb } of await services.table.streams.read(productsTable, this.#confirmedUpTo)) {
      this.#acknowledged.delete(dynamodb.NewImage?.name.S);
      this.#confirmedUpTo = dynamodb.SequenceNumber;
    }
    const neverStored = this.#acknowledged.size;
    this.#acknowledged.clear();
    const stored = await this.#storedNames();
    return neverStored + stored.filter(([id, name]) => !this.traffic.checker.beginRead(id)(name)).length;
  }

  #storedNames(): Promise<[id: string, name: string | undefined][]> {
    const { productsTable: TableName, services } = this.#cloud;
    const get = (id: string) => new GetItemCommand({ TableName, Key: marshall({ id }), ConsistentRead: true });
    return Promise.all(
      [...this.ids, ...this.carts].map(async (id) => [id, (await services.dynamo.send(get(id))).Item?.name.S]),
    );
  }

  async #write(id: string, container: string): Promise<Written | undefined> {
    const written = await this.traffic.write(id, container);
    if (written) this.#acknowledged.add(written.name);
    return written;
  }

  #useCart(container: string): Promise<void> {
    const id = anyOf(this.carts);
    const write = async () => {
      const written = await this.#write(id, container);
      if (written) this.#cartWrites.count++;
      if (written?.waited) this.#cartWrites.waited++;
      // The shopper's next request may land anywhere.
      await this.traffic.read(id, anyOf(this.api.names));
    };
    return useCart(() => this.traffic.read(id, container), write);
  }

  /** Once the stream function has handled a write, it is owed after the wait that its writer would have made. */
  async #deliver(pool: Pool, event: DynamoDBStreamEvent): Promise<unknown> {
    const { env, services } = this.#cloud;
    const container = anyOf(pool.names);
    const outboxWrites = () =>
      services.table.calls({ operation: "UpdateItem", caller: container, table: env.UNSTALE_CONTROL_TABLE });
    const before = outboxWrites();
    const { result } = await pool.invoke(event, container);
    if (result.batchItemFailures.length > 0) return result;
    const cover = () => {
      for (const { dynamodb } of event.Records) {
        if (dynamodb.NewImage) this.traffic.checker.cover(dynamodb.Keys.id.S, dynamodb.NewImage.name.S);
      }
    };
    // A timer may fire a little early.
    setTimeout(cover, leaseMs + (outboxWrites() > before ? trustMs : 0) + 5).unref();
    return result;
  }
}
