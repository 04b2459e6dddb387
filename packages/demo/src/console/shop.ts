import pMap from "p-map";
import type { Pool } from "../../../local/src/hosting.ts";
import { anyOf, keepDoing, numbered, popularOf, useCart } from "../traffic/load.ts";
import { type Answer, newProduct, Traffic, type Written } from "../traffic/traffic.ts";
import { Meter } from "./meter.ts";
import { OutsideWrites, type ReadStream } from "./outside-writes.ts";
import type { Kind, Mode } from "./view.ts";

const CONTAINERS = 4;
const PRODUCTS = 12;
const CARTS = 12;
const STAMPEDE_PRODUCTS = 16;
const READS_PER_SECOND = 200;
const WRITES_PER_SECOND = 2;
const CART_REQUESTS_PER_SECOND = 10;
const ABSENT_SHARE = 0.02;

export interface Deployment {
  url: string;
  apiKey: string;
  functions: { api: Pool };
}

const prefixOf = (mode: Mode): string => `unstale-console.${mode}.`;

/** The same in every run, so that the next one removes what a crash left behind. */
function idsOf(mode: Mode) {
  const id = (name: string) => prefixOf(mode) + name;
  // A cart is a product too, to the API. The cache tells kinds of key apart by their first word.
  const cartId = (name: string) => `cart.${id(name)}`;
  return {
    featured: id("teapot"),
    others: numbered(id("product"), PRODUCTS),
    ownCart: cartId("visitor"),
    carts: numbered(cartId("shopper"), CARTS),
    hot: numbered(id("hot"), STAMPEDE_PRODUCTS),
    sale: id("sale"),
    absent: id("absent"),
  };
}

/** Every product that the console may make. */
export const consoleProducts = [idsOf("unstale"), idsOf("cache-aside")].flatMap(({ absent: _, ...made }) =>
  Object.values(made).flat(),
);

/** The console's own products on one cache. Every read and write of them passes here, to be checked and measured. */
export class Shop {
  readonly mode: Mode;
  readonly traffic: Traffic;
  readonly meter: Meter;
  readonly containers: string[];
  readonly ids: ReturnType<typeof idsOf>;
  readonly #outsideWrites: OutsideWrites;
  #stampedes = 0;

  constructor(mode: Mode, deployment: Deployment, readStream: ReadStream, closed: AbortSignal) {
    this.mode = mode;
    this.traffic = new Traffic(deployment, { signal: closed, beforeBlame: () => this.#outsideWrites.catchUp() });
    this.containers = deployment.functions.api.names.slice(0, CONTAINERS);
    this.meter = new Meter(this.containers);
    this.ids = idsOf(mode);
    this.#outsideWrites = new OutsideWrites(readStream, this.traffic.checker, prefixOf(mode));
  }

  /** Writes the products through all the containers, which takes their cold starts out of the figures. */
  async open(): Promise<void> {
    const { featured, others, ownCart, carts } = this.ids;
    const containerAt = (index: number) => this.containers[index % this.containers.length];
    const written = await Promise.all([
      this.#store(featured, undefined, { ...newProduct(), name: "Blue teapot" }),
      ...[...others, ownCart, ...carts].map((id, index) => this.#store(id, containerAt(index), newProduct())),
    ]);
    if (written.includes(undefined)) {
      throw new Error(`The console could not make its products. ${this.traffic.takeReport().examples[0] ?? ""}`);
    }
  }

  /** They take turns: a write is invalidated again 3 s later, which would cost the next stampede a second load. */
  nextHotId(): string {
    return this.ids.hot[this.#stampedes++ % STAMPEDE_PRODUCTS] as string;
  }

  async read(id: string, container: string): Promise<Answer | undefined> {
    const answer = await this.traffic.read(id, container);
    if (answer) this.meter.noteRead(container, answer, this.#kindOf(id));
    if (answer && id === this.ids.featured) this.meter.noteFeatured(container, answer);
    return answer;
  }

  readEverywhere(id: string): Promise<(Answer | undefined)[]> {
    return Promise.all(this.containers.map((container) => this.read(id, container)));
  }

  /** Resolves with nothing if it failed. */
  async write(id: string, product = newProduct(), container = anyOf(this.containers)): Promise<Written | undefined> {
    const ended = this.meter.beginWrite(container, this.#kindOf(id));
    const written = await this.#store(id, container, product);
    ended(written);
    return written;
  }

  /** Makes `count` requests, and keeps every container busy until they are done. */
  async crowd<T>(count: number, request: (container: string) => Promise<T>): Promise<T[]> {
    const { containers } = this;
    const turns = Array.from({ length: count }, (_, index) => containers[index % containers.length] as string);
    return pMap(turns, request, { concurrency: containers.length * 2 });
  }

  /** A shopper for each container, others who use their carts, and someone who keeps editing the popular products. */
  async browse(until: AbortSignal): Promise<void> {
    const shelf = [this.ids.featured, ...this.ids.others];
    const absent = numbered(this.ids.absent, 100);
    const visit = (container: string) => () =>
      this.read(Math.random() < ABSENT_SHARE ? anyOf(absent) : popularOf(shelf), container);
    await Promise.all([
      ...this.containers.map((name) => keepDoing(READS_PER_SECOND / CONTAINERS, until, visit(name))),
      keepDoing(CART_REQUESTS_PER_SECOND, until, () => this.#useCart(anyOf(this.ids.carts), anyOf(this.containers))),
      keepDoing(WRITES_PER_SECOND, until, () => this.write(popularOf(this.ids.others))),
    ]);
  }

  #useCart(id: string, container: string): Promise<void> {
    return useCart(
      () => this.read(id, container),
      () => this.write(id, newProduct(), container),
    );
  }

  async #store(id: string, container: string | undefined, product: ReturnType<typeof newProduct>) {
    await this.#outsideWrites.announceOwn(id, product.name);
    return this.traffic.write(id, container, product);
  }

  /** What the stampede and the flood read is of neither kind. */
  #kindOf(id: string): Kind | undefined {
    const { featured, others, ownCart, carts } = this.ids;
    if (id === featured || others.includes(id)) return "product";
    return id === ownCart || carts.includes(id) ? "cart" : undefined;
  }
}
