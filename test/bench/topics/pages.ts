import { setImmediate as nextTurn } from "node:timers/promises";
import { usualBill } from "../harness/bill.ts";
import { idOf, type Product } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { isolated } from "../harness/isolated.ts";
import type { Link } from "../harness/link.ts";
import { inTurn, mean, range } from "../harness/measure.ts";
import { goal, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { seededRandom, zipf } from "../hit-ratio-workloads.ts";

const PAGES = 500;
const CONTAINERS = 8;
const REQUESTS_A_WRITE = 100;
/** Every page costs the table alone the same, so it needs few. */
const REQUESTS = { warming: 10_000, timed: 8000, tableAlone: 400 };
const SHOP = { bytes: 300 };

type Read = (id: string) => Promise<Product>;
type Render = (ids: string[], read: Read) => Promise<Product[]>;

const renderers: Record<string, Render> = {
  "one by one": (ids, read) => inTurn(ids, read),
  "in two rounds": async ([first, ...others], read) => [await read(first), ...(await Promise.all(others.map(read)))],
};

/** The product, ten items of its own such as reviews, its brand and its category, and seven related products. */
function itemsOn(page: number): string[] {
  const own = range(10, PAGES + 10 * page);
  const groups = [20 * PAGES + (page % 25), 21 * PAGES + (page % 10)];
  const related = range(7, 1).map((n) => (page + 67 * n) % PAGES);
  return [page, ...own, ...groups, ...related].map(idOf);
}

/** How each setup serves a page, and writes an item. */
const setups = {
  unstale: ({ cache, get, put }) => ({
    page: (key: string, ids: string[], render: Render) => cache.getOrSet(key, () => render(ids, get)),
    put,
  }),
  bentocache: ({ cache }, catalog) => ({
    page: (key: string, ids: string[], render: Render) =>
      cache.getOrSet({ key, tags: ids, factory: () => render(ids, (id) => catalog.get(id)) }),
    put: (product: Product) => catalog.put(product).then(() => cache.deleteByTag({ tags: [product.id] })),
  }),
  "table alone": (catalog) => ({
    page: (_key: string, ids: string[], render: Render) => render(ids, (id) => catalog.get(id)),
    put: (product: Product) => catalog.put(product),
  }),
};

/** A write changes the product whose page was asked for, which is on seven other pages too. */
export async function servePages(name: keyof typeof setups, link: Link) {
  await using fleet = new Fleet(name, link, SHOP);
  const containers = (await fleet.open(CONTAINERS)).map((one) => setups[name](one as never, fleet.catalog));
  const popular = zipf(PAGES, 0.99, seededRandom());
  const items = range(PAGES).map(itemsOn);

  async function serve(count: number, render: Render) {
    const requests = range(count).values();
    const readBefore = fleet.catalog.keysRead;
    const latencies: number[] = [];
    await Promise.all(
      containers.map(async (container) => {
        for (const request of requests) {
          const page = popular();
          const read = () => container.page(`page:${page}`, items[page], render);
          if (request % REQUESTS_A_WRITE === REQUESTS_A_WRITE / 2) await fleet.write(container, idOf(page));
          else latencies.push(await fleet.readTogether(items[page], read));
          await nextTurn();
        }
      }),
    );
    return { ms: mean(latencies), readUnits: (fleet.catalog.keysRead - readBefore) / latencies.length };
  }

  const cached = name !== "table alone";
  if (cached) await serve(REQUESTS.warming, renderers["in two rounds"]);
  const runs = await inTurn(Object.values(renderers), (render) =>
    serve(cached ? REQUESTS.timed : REQUESTS.tableAlone, render),
  );
  return { ms: runs.map(({ ms }) => ms), readUnits: mean(runs.map((one) => one.readUnits)), stale: fleet.staleReads };
}

async function redisHit({ services, rest }: Stage) {
  await using fleet = new Fleet("unstale", rest, SHOP);
  const [filler, reader] = (await fleet.open(2)).map(setups.unstale);
  const read = (container) => (page: number) =>
    fleet.readTogether(itemsOn(page), () => container.page(`page:${page}`, itemsOn(page), renderers["one by one"]));
  const { roundTrips, commands } = await usualBill(services, read(reader), read(filler));
  const result = `${roundTrips}, with ${commands} commands`;
  return goal("round trips of a Redis hit", "2", result, roundTrips <= 2, fleet.staleReads);
}

export async function run(stage: Stage): Promise<Report> {
  const names = Object.keys(setups) as (keyof typeof setups)[];
  const results = await inTurn(names, (name) => isolated(import.meta.url, servePages, name, stage.delayed));
  const [ours, , bare] = results;
  const tenth = (work: string, share: number) => goal(work, "0.1× the table", times(share), share <= 0.1, ours.stale);
  const styles = Object.keys(renderers);
  const goals = [
    ...styles.map((style, i) => tenth(`latency, items read ${style}`, ours.ms[i] / bare.ms[i])),
    tenth("read units", ours.readUnits / bare.readUnits),
    await redisHit(stage),
  ];
  const rows = results.map(({ ms, readUnits, stale }, i) => ({
    setup: names[i] === "bentocache" ? "bentocache, a tag for each item" : names[i],
    ...Object.fromEntries(styles.map((style, n) => [`mean ms, ${style}`, ms[n]])),
    "read units a page": readUnits,
    "stale pages": stale,
  }));
  return {
    tables: [
      { title: `A page of ${itemsOn(0).length} reads: ${CONTAINERS} busy containers, 1% writes`, rows: goals },
      { title: `Each setup, on ${PAGES} pages`, rows },
    ],
  };
}
