import { randomUUID } from "node:crypto";
import pMap from "p-map";
import { Checker } from "../../../packages/demo/src/traffic/checker.ts";
import { Catalog, type CatalogOptions, type Product, productOf } from "./catalog.ts";
import { type Container, contenders, type Name, type Setting } from "./contenders.ts";
import type { Link } from "./link.ts";
import { range } from "./measure.ts";

export type FleetOptions = CatalogOptions & Pick<Setting, "deadlines" | "cacheOptions" | "readOptions">;

type ContainerOf<N extends Name> = Awaited<ReturnType<(typeof contenders)[N]>>;

const isRight = (product: Product | null | undefined, id: string, isFresh: ReturnType<Checker["beginRead"]>) =>
  product?.id === id && isFresh(product.version ? String(product.version) : undefined);

/** One contender's containers, on a table and a namespace of their own. It judges the reads that go through it. */
export class Fleet<N extends Name = Name> implements AsyncDisposable {
  staleReads = 0;
  readonly catalog: Catalog;
  readonly namespace = randomUUID().slice(0, 8);
  readonly #name: N;
  readonly #link: Link;
  readonly #options: FleetOptions;
  readonly #checker = new Checker();
  readonly #closers: (() => unknown)[] = [];
  #version = 0;

  constructor(name: N, link: Link, options: FleetOptions = {}) {
    this.catalog = new Catalog(link.tableMs, options);
    this.#name = name;
    this.#link = link;
    this.#options = options;
  }

  open(count: number): Promise<ContainerOf<N>[]> {
    const { catalog, namespace } = this;
    const onClose = (close: () => unknown) => this.#closers.push(close);
    const setting = { ...this.#options, link: this.#link, catalog, namespace, onClose };
    return Promise.all(range(count).map(() => contenders[this.#name](setting) as Promise<ContainerOf<N>>));
  }

  /** Returns the milliseconds that the read took. A product that comes back absent counts as stale too. */
  async read(container: Pick<Container, "get">, id: string): Promise<number> {
    const isFresh = this.#checker.beginRead(id);
    const startedAt = performance.now();
    const product = await container.get(id);
    const ms = performance.now() - startedAt;
    if (!isRight(product, id, isFresh)) this.staleReads++;
    return ms;
  }

  /** The same for one value that holds all of these products, in this order. */
  async readTogether(ids: readonly string[], read: () => Promise<Product[]>): Promise<number> {
    const checks = ids.map((id) => this.#checker.beginRead(id));
    const startedAt = performance.now();
    const products = await read();
    const ms = performance.now() - startedAt;
    if (!ids.every((id, i) => isRight(products[i], id, checks[i]))) this.staleReads++;
    return ms;
  }

  async write(container: Pick<Container, "put">, id: string): Promise<void> {
    const product: Product = productOf(id, ++this.#version, this.catalog.bytes);
    const write = this.#checker.beginWrite(id, String(product.version));
    await container.put(product);
    write.returned();
  }

  async readAll(container: Pick<Container, "get">, ids: Iterable<string>): Promise<void> {
    await pMap(ids, (id) => this.read(container, id), { concurrency: 100 });
  }

  /** Overwrites these products from another container, and returns how many of them the reader then gets stale. */
  async staleAfterWrites(reader: Pick<Container, "get">, ids: readonly string[]): Promise<number> {
    const [writer] = await this.open(1);
    const before = this.staleReads;
    await Promise.all(ids.map((id) => this.write(writer, id)));
    await this.readAll(reader, ids);
    return this.staleReads - before;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // Closing one part may close another under it, which nothing needs to hear of.
    await Promise.allSettled(this.#closers.toReversed().map((close) => Promise.try(close)));
  }
}
