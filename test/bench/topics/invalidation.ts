import { setTimeout as sleep } from "node:timers/promises";
import { billOf, describeBill, usualBill } from "../harness/bill.ts";
import { idsOf, productOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { LEASE_MS } from "../harness/link.ts";
import { inTurn, range, sum } from "../harness/measure.ts";
import { figure, formerly, goal, percent, type Report, type Row } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { streamBatch } from "../harness/stream-records.ts";
import { watch } from "../harness/watch.ts";

const keysOf = (ids: string[]) => ids.map((id) => ({ id }));

/** Each record changes a cached item, and carries both images. */
async function stream({ services, rest }: Stage): Promise<Row> {
  const ids = idsOf(1000);
  await using fleet = new Fleet("unstale", rest);
  const [reader, { cache }] = await fleet.open(2);
  const handle = cache.streamHandler();
  let [version, stale] = [0, 0];
  async function readAll() {
    await sleep(LEASE_MS + 2);
    stale += (await reader.table.getMany(keysOf(ids))).filter((product) => product.version !== version).length;
  }
  async function changeAll() {
    await readAll();
    version++;
    await Promise.all(ids.map((id) => fleet.catalog.put(productOf(id, version))));
  }
  const bill = await usualBill(services, () => handle(streamBatch(ids, version)), changeAll);
  await readAll();
  const work = `a stream batch of ${figure(ids.length)} records`;
  return formerly("1 round trip", goal(work, "3 round trips", describeBill(bill), bill.roundTrips <= 3, stale));
}

async function invalidateTag({ services, rest }: Stage, entries: number) {
  let version = 0;
  await using fleet = new Fleet("unstale, loader", rest, {
    readOptions: { load: () => version, loadMany: (ids) => ids.map(() => version), tags: ["all"], loadBudget: 1e7 },
  });
  const [filler, holder] = await fleet.open(2);
  const ids = idsOf(entries);
  const sample = ids.filter((_, i) => i % Math.ceil(entries / 1000) === 0);
  await filler.loader.getMany(ids);
  await watch(holder, sample);
  version++;
  const bill = await usualBill(services, () => filler.cache.invalidateTag("all"));
  const answers = await holder.loader.getMany(sample);
  return { bill, stale: answers.filter((answer: unknown) => answer !== version).length };
}

async function tags(stage: Stage): Promise<Row> {
  const entries = 100_000;
  const [few, many] = await inTurn([10, entries], (count) => invalidateTag(stage, count));
  const work = `\`invalidateTag\` on ${figure(entries)} entries`;
  const met = many.bill.commands <= few.bill.commands;
  return goal(work, `as on 10: ${few.bill.commands} commands`, describeBill(many.bill), met, few.stale + many.stale);
}

/** A container watches some products, and renews its lease after each of three ever larger bursts of other writes. */
async function unwatchedWrites({ services, rest }: Stage): Promise<Row> {
  const [hot, bursts] = [idsOf(100), [1000, 9000, 90_000]];
  await using fleet = new Fleet("unstale", rest);
  const [reader, writer] = await fleet.open(2);
  await watch(reader, hot);
  let written = hot.length;
  async function renewAfter(burst: number) {
    await writer.table.invalidate(keysOf(idsOf(burst, written)));
    written += burst;
    await sleep(LEASE_MS + 2);
    const { receivedBytes, roundTrips } = await billOf(services, () => fleet.read(reader, hot[0]));
    const before = reader.cache.stats().withoutRoundTrip;
    await fleet.readAll(reader, hot);
    const dropped = hot.length - (reader.cache.stats().withoutRoundTrip - before);
    return { bytes: receivedBytes / roundTrips, dropped };
  }
  const [usual, ...renewals] = await inTurn([1, ...bursts], renewAfter);
  const largest = Math.max(...renewals.map(({ bytes }) => bytes));
  const dropped = sum(renewals.map((renewal) => renewal.dropped));
  const row = goal(
    `${figure(sum(bursts))} writes that nobody watches`,
    "no larger replies, nothing dropped",
    `${figure(largest)} bytes, and ${figure(usual.bytes)} after one write; ${dropped} dropped`,
    // A reply's counters gain a few digits.
    largest <= 1.1 * usual.bytes && dropped === 0,
    await fleet.staleAfterWrites(reader, hot),
  );
  return formerly("448 KB, then memory empties", row);
}

/** The writer's calls to Redis all fail, its retry too. Redis holds the whole table and a loader's values. */
async function missedBatch({ services, rest }: Stage): Promise<Row> {
  const [ids, written] = [idsOf(5000), 300];
  const options = { count: ids.length, readOptions: { filter: true }, cacheOptions: { onEvent() {} } };
  await using fleet = new Fleet("unstale", rest, options);
  const [reader, writer] = await fleet.open(2);
  const loader = reader.cache.loader({ name: "prices", load: () => 1, tags: ["prices"], loadBudget: 1e7 });
  const readAll = async () => (await Promise.all([reader.table.getMany(keysOf(ids)), loader.getMany(ids)]))[0];
  await reader.table.rebuildFilter();
  await readAll();

  const before = { loads: reader.cache.stats().loads, scans: fleet.catalog.calls.Scan };
  const recover = services.bridge.fail("error");
  await writer.table.putMany(range(written).map((i) => productOf(ids[i], 1)));
  recover();
  const stale = (await readAll()).filter(({ version }, i) => version !== Number(i < written)).length;
  await reader.table.rebuildFilter();
  const others = (reader.cache.stats().loads - before.loads - written) / (2 * ids.length - written);
  const scanned = fleet.catalog.calls.Scan > before.scans;
  const row = goal(
    `a \`putMany\` of ${written} cannot reach Redis`,
    "1% of other entries reloaded, no scan",
    `${percent(others)}, ${scanned ? "a" : "no"} scan`,
    others <= 0.01 && !scanned,
    stale,
  );
  return formerly("99%, a scan", row);
}

export async function run(stage: Stage): Promise<Report> {
  const rows = await inTurn([unwatchedWrites, missedBatch, tags, stream], (measure) => measure(stage));
  return { tables: [{ title: "Invalidating many keys", rows }] };
}
