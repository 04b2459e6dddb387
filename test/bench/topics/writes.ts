import { setTimeout as sleep } from "node:timers/promises";
import type { Stats } from "unstale";
import { idOf, idsOf, productOf } from "../harness/catalog.ts";
import type { Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { LEASE_MS, type Link, TIMER_SLACK_MS } from "../harness/link.ts";
import { elapsedMs, inTurn, median, range, sum } from "../harness/measure.ts";
import { figure, finding, formerly, goal, percent, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";
import { seededRandom, zipf } from "../hit-ratio-workloads.ts";

const HOT_PRODUCTS = 100;
const SHOPPERS = 200;
const WRITING_SHARE = 0.3;
const TIMED = idsOf(15);

const totalOf = (containers, count: keyof Stats): number => sum(containers.map(({ cache }) => cache.stats()[count]));

function waitsOf(containers): { share: number; result: string } {
  const [waited, writes] = [totalOf(containers, "writesWaited"), totalOf(containers, "writes")];
  return { share: waited / writes, result: `${figure(waited)} of ${figure(writes)}` };
}

async function newKeys(link: Link): Promise<Row> {
  await using fleet = new Fleet("unstale", link);
  const containers = await fleet.open(8);
  await inTurn(containers, (container) => watch(container, idsOf(HOT_PRODUCTS)));
  await Promise.all(
    containers.map((container, index) =>
      inTurn(range(50), async (order) => {
        await fleet.read(container, idOf(order));
        await fleet.write(container, `ORDER#${index}-${order}`);
      }),
    ),
  );
  const { share, result } = waitsOf(containers);
  return goal("new keys, beside hot products", "none", result, share === 0, fleet.staleReads);
}

/** Each container gets a request a second, at random, for one of the same three products. */
async function quietStage(link: Link): Promise<Row> {
  const random = seededRandom();
  await using fleet = new Fleet("unstale", link);
  const containers = await fleet.open(16);
  const until = performance.now() + 12_000;
  const gapMs = () => Math.min(-1000 * Math.log(random()), until - performance.now());
  async function serve(container) {
    for (let gap = gapMs(); gap > 0; gap = gapMs()) {
      await sleep(gap);
      await useItem(fleet, container, idOf(Math.floor(3 * random())), random);
    }
  }
  await Promise.all(containers.map(serve));
  const { share, result } = waitsOf(containers);
  return goal("any write, at a request a second in each container", "none", result, share === 0, fleet.staleReads);
}

async function useItem(fleet: Fleet, container, id: string, random: () => number, gapMs = 0): Promise<void> {
  const [twice, writes] = [random() < 0.5, random() < WRITING_SHARE];
  await fleet.read(container, id);
  if (twice && gapMs > 0) await sleep(gapMs);
  if (twice) await fleet.read(container, id);
  if (writes) await fleet.write(container, id);
}

/** A request reads a hot product, and uses one shopper's cart or session. It goes to whichever container is free. */
async function carts(link: Link, count: number, gapMs = 0): Promise<Row> {
  const random = seededRandom();
  const popular = zipf(HOT_PRODUCTS, 0.99, random);
  await using fleet = new Fleet("unstale", link);
  const [creator, ...containers] = await fleet.open(1 + count);
  const ids = range(SHOPPERS).flatMap((shopper) => [`CART#${shopper}`, `SESSION#${shopper}`]);
  await Promise.all(ids.map((id) => fleet.write(creator, id)));
  const requests = range(2000 + 150 * count).values();
  const products = { read: 0, alone: 0 };
  async function serve(container) {
    for (const _ of requests) {
      const before = container.cache.stats().withoutRoundTrip;
      await fleet.read(container, idOf(popular()));
      products.read++;
      products.alone += container.cache.stats().withoutRoundTrip - before;
      await useItem(fleet, container, ids[Math.floor(random() * ids.length)], random, gapMs);
    }
  }
  await Promise.all(containers.map(serve));
  const { share } = waitsOf(containers);
  const result = `${percent(share)}; ${percent(products.alone / products.read)} of product reads had no round trip`;
  const work = gapMs ? `the same, with ${gapMs} ms between two reads` : `carts and sessions, ${count} busy containers`;
  return goal(work, "5%", result, share <= 0.05, fleet.staleReads);
}

const medianMs = async (write: (id: string) => unknown) =>
  median(await inTurn(TIMED, (id) => elapsedMs(() => write(id))));

async function writeMs(name: Name, link: Link): Promise<number> {
  await using fleet = new Fleet(name, link);
  const [writer] = await fleet.open(1);
  await fleet.readAll(writer, TIMED);
  return await medianMs((id) => fleet.write(writer, id));
}

async function watchedWrite(link: Link, unwatchedMs: number): Promise<Row> {
  await using fleet = new Fleet("unstale", link);
  const [writer, reader] = await fleet.open(2);
  await watch(reader, TIMED);
  const ms = await medianMs((id) => fleet.write(writer, id));
  await fleet.readAll(reader, TIMED);
  const met = ms <= LEASE_MS + unwatchedMs + TIMER_SLACK_MS;
  return goal("unstale, a watched key", "one lease more", figure(ms), met, fleet.staleReads);
}

/** A wait is a silence of a whole lease between calls. The lease is long, so that nothing else looks like one. */
async function putMany(link: Link): Promise<Row> {
  const [leaseMs, ids] = [2000, idsOf(10_000)];
  const calledAt: number[] = [];
  const onEvent = () => calledAt.push(performance.now());
  await using fleet = new Fleet("unstale", link, { cacheOptions: { lease: `${leaseMs}ms`, onEvent } });
  const [writer, reader] = await fleet.open(2);
  await watch(
    reader,
    ids.filter((_, i) => i % 100 === 0),
  );
  calledAt.length = 0;
  const ms = await elapsedMs(() => writer.table.putMany(ids.map((id) => productOf(id, 1))));
  const silences = [...calledAt.slice(1), performance.now()].map((at, i) => at - calledAt[i]);
  const waits = sum(silences.map((silence) => Math.floor(silence / leaseMs)));
  const work = `unstale, \`putMany\` of ${figure(ids.length)}, some watched`;
  return goal(work, "1 wait", `${figure(ms - waits * leaseMs)} and ${waits} wait`, waits === 1);
}

export async function run({ delayed }: Stage): Promise<Report> {
  const waits = [
    await newKeys(delayed),
    await quietStage(delayed),
    ...(await inTurn([8, 40], (count) => carts(delayed, count))),
    await carts(delayed, 40, 60),
  ];
  const unwatchedMs = await writeMs("unstale", delayed);
  const times = [
    finding("unstale, a key that nobody watches", figure(unwatchedMs)),
    await watchedWrite(delayed, unwatchedMs),
    await putMany(delayed),
    ...(await inTurn(["bentocache", "cache-aside by hand", "table alone"] as const, async (name) =>
      finding(name, figure(await writeMs(name, delayed))),
    )),
  ];
  return {
    tables: [
      { title: "Writes that wait", rows: waits.map((row) => formerly("all", row)) },
      { title: "Milliseconds for a write and its invalidation", rows: times },
    ],
  };
}
