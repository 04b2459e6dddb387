import pMap from "p-map";
import type { Pool } from "../../../local/src/hosting.ts";
import { anyOf, keepDoing, numbered, popularOf } from "../traffic/load.ts";
import { type Answer, newProduct, Traffic } from "../traffic/traffic.ts";
import type { Meter } from "./meter.ts";
import type { Mode } from "./view.ts";

const CONTAINERS = 4;
const PRODUCTS = 12;
const HOT_PRODUCTS = 16;
const READS_PER_SECOND = 200;
const WRITES_PER_SECOND = 2;
const ABSENT_SHARE = 0.02;

export interface Deployment {
  url: string;
  apiKey: string;
  functions: { api: Pool };
}

/** The same in every run, so that the next one removes what a crash left behind. */
function idsOf(mode: Mode) {
  const id = (name: string) => `unstale-console.${mode}.${name}`;
  const others = numbered(id("product"), PRODUCTS);
  const hot = numbered(id("hot"), HOT_PRODUCTS);
  return { featured: id("teapot"), hot, sale: id("sale"), others, absent: id("absent") };
}

/** Every product that the console may make. */
export const consoleProducts = [idsOf("unstale"), idsOf("cache-aside")].flatMap(({ absent: _, ...made }) =>
  Object.values(made).flat(),
);

/** The console's own products on one cache. Every read and write of them passes here, to be checked and measured. */
export class Shop {
  readonly deployment: Deployment;
  readonly traffic: Traffic;
  readonly containers: string[];
  readonly ids: ReturnType<typeof idsOf>;
  readonly #meter: Meter;
  #stampedes = 0;

  constructor(mode: Mode, deployment: Deployment, meter: Meter, closed: AbortSignal) {
    this.deployment = deployment;
    this.traffic = new Traffic(deployment, closed);
    this.containers = deployment.functions.api.names.slice(0, CONTAINERS);
    this.ids = idsOf(mode);
    this.#meter = meter;
  }

  /** Writes the products through all the containers, which takes their cold starts out of the figures. */
  async open(): Promise<void> {
    const names = await Promise.all([
      this.traffic.write(this.ids.featured, undefined, { ...newProduct(), name: "Blue teapot" }),
      ...this.ids.others.map((id, index) => this.traffic.write(id, this.containers[index % this.containers.length])),
    ]);
    if (names.includes(undefined)) {
      throw new Error(`The console could not make its products. ${this.traffic.takeReport().examples[0] ?? ""}`);
    }
  }

  /** They take turns: a write is invalidated again 3 s later, which would cost the next stampede a second load. */
  nextHotId(): string {
    return this.ids.hot[this.#stampedes++ % HOT_PRODUCTS] as string;
  }

  async read(id: string, container: string): Promise<Answer | undefined> {
    const answer = await this.traffic.read(id, container);
    if (answer) this.#meter.noteRead(container, answer, id === this.ids.featured);
    return answer;
  }

  readEverywhere(id: string): Promise<(Answer | undefined)[]> {
    return Promise.all(this.containers.map((container) => this.read(id, container)));
  }

  /** Resolves with whether it was stored. */
  async write(id: string, product = newProduct()): Promise<boolean> {
    const container = anyOf(this.containers);
    return (await this.traffic.write(id, container, product).finally(this.#meter.beginWrite(container))) !== undefined;
  }

  /** Makes `count` requests, and keeps every container busy until they are done. */
  async crowd<T>(count: number, request: (container: string) => Promise<T>): Promise<T[]> {
    const { containers } = this;
    const turns = Array.from({ length: count }, (_, index) => containers[index % containers.length] as string);
    return pMap(turns, request, { concurrency: containers.length * 2 });
  }

  /** A shopper for each container, and someone who keeps editing the popular products. */
  async browse(until: AbortSignal): Promise<void> {
    const shelf = [this.ids.featured, ...this.ids.others];
    const absent = numbered(this.ids.absent, 100);
    const visit = (container: string) => () =>
      this.read(Math.random() < ABSENT_SHARE ? anyOf(absent) : popularOf(shelf), container);
    await Promise.all([
      ...this.containers.map((name) => keepDoing(READS_PER_SECOND / CONTAINERS, until, visit(name))),
      keepDoing(WRITES_PER_SECOND, until, () => this.write(popularOf(this.ids.others))),
    ]);
  }
}
