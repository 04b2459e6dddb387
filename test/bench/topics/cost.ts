import { setTimeout as sleep } from "node:timers/promises";
import { maxShards } from "unstale/wiring";
import { type Bill, billOf, usualBill } from "../harness/bill.ts";
import { idOf, idsOf } from "../harness/catalog.ts";
import { Fleet } from "../harness/fleet.ts";
import { LATENCY, LEASE_MS, TRUST_MS } from "../harness/link.ts";
import { inTurn, range, sum } from "../harness/measure.ts";
import { aws, upstash } from "../harness/prices.ts";
import { figure, goal, percent, type Report, times } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { streamBatch } from "../harness/stream-records.ts";
import { MIXES, type Mix, REQUESTS_A_CONTAINER, WRITE_SHARE, workOf } from "../harness/traffic.ts";
import { watch } from "../harness/watch.ts";

const RATES = [10, 100, 1000, 100_000];
const ITEM_BYTES = 1000;
const FUNCTION_GIGABYTES = 1;
const DAX_NODES = 3;
const MONTH_SECONDS = 30 * 24 * 3600;
/** To send, receive and delete the second invalidation. */
const QUEUE_REQUESTS_A_BATCH = 3;
/** A watched write enters the log three times: from its writer, from the stream, and as the second invalidation. */
const LOG_RECORDS_A_WRITE = 3;

type Counts = Awaited<ReturnType<typeof count>>;
type Work = ReturnType<typeof workOf>;
type Unit = "roundTrips" | "commands" | "bytes" | "tableReads";

const NAMES: Record<keyof Counts, string> = {
  renewal: "renewal of a lease",
  confirmation: "copy that Redis confirms",
  hit: "Redis hit",
  miss: "miss",
  write: "watched write",
  record: "record of the log, to each container",
  batch: "stream batch or second invalidation",
  batchedKey: "each further key in it",
  trust: "renewal of trust",
};

/** What each kind of work asks of Redis and the table. */
async function count({ services, rest }: Stage) {
  await using fleet = new Fleet("unstale", rest, { bytes: ITEM_BYTES });
  const [writer, reader, watcher] = await fleet.open(3);
  const [hot, ...watched] = idsOf(101, 100);
  const tableReads = () => fleet.catalog.calls.GetItem ?? 0;
  const unitsOf = ({ roundTrips, commands, sentBytes, receivedBytes }: Bill, reads: number) => ({
    roundTrips,
    commands,
    bytes: sentBytes + receivedBytes,
    tableReads: reads,
  });
  async function measured(work: (turn: number) => unknown, prepare?: (turn: number) => unknown) {
    const keysRead: number[] = [];
    async function counted(turn: number) {
      const before = fleet.catalog.keysRead;
      await work(turn);
      keysRead.push(fleet.catalog.keysRead - before);
    }
    return unitsOf(await usualBill(services, counted, prepare), Math.max(...keysRead));
  }
  const extra = (more, less, items: number) =>
    Object.fromEntries(Object.keys(more).map((unit) => [unit, Math.max(0, more[unit] - less[unit]) / items]));
  const leaseEnds = () => sleep(LEASE_MS + 5);

  const miss = await measured((turn) => writer.get(idOf(turn)));
  const hit = await measured((turn) => reader.get(idOf(turn)));
  const confirmation = await measured((turn) => reader.get(idOf(turn)), leaseEnds);
  await watch(watcher, [hot, ...watched]);
  const renew = () => watcher.get(hot);
  const renewal = await measured(renew, leaseEnds);
  const afterWrites = await measured(renew, () => writer.table.invalidate(watched.map((id) => ({ id }))));
  const write = await measured((turn) => fleet.write(writer, watched[turn]));
  const handle = writer.cache.streamHandler();
  const [batch, largeBatch] = await inTurn([1, watched.length], (size) =>
    measured(() => handle(streamBatch(watched.slice(0, size), 1))),
  );

  // Trust is renewed in the background of a call that finds it old, and an equal call just after it finds it new.
  const keepTrust = () => billOf(services, () => renew().then(leaseEnds));
  await sleep(TRUST_MS);
  await keepTrust();
  await sleep(0.6 * TRUST_MS);
  const readsBefore = tableReads();
  const renewing = unitsOf(await keepTrust(), tableReads() - readsBefore);
  const trust = extra(renewing, unitsOf(await keepTrust(), 0), 1);
  const [record, batchedKey] = [
    extra(afterWrites, renewal, watched.length),
    extra(largeBatch, batch, watched.length - 1),
  ];
  return { renewal, confirmation, hit, miss, write, record, batch, batchedKey, trust };
}

/** All that a second of `work` asks for, of one unit. Each shard logs every watched write, and has its own trust. */
function totalOf(unit: Unit, counts: Counts, work: Work, shards = 1): number {
  const onShards = unit === "tableReads" ? 1 : shards;
  const perSecond: Record<keyof Counts, number> = {
    renewal: work.renewals,
    confirmation: work.confirmations,
    hit: work.hits,
    miss: work.misses,
    write: work.writes * onShards,
    record: LOG_RECORDS_A_WRITE * work.writes * work.containers,
    // A shard is told of its own keys, and then of the others'.
    batch: 2 * work.batches * Math.min(2 * onShards, onShards ** 2),
    batchedKey: 2 * (work.writes - work.batches) * onShards,
    trust: work.trustRenewals * shards,
  };
  return sum(Object.entries(perSecond).map(([kind, rate]) => rate * counts[kind][unit]));
}

const dollars = (aSecond: number): number => aSecond * MONTH_SECONDS;

/** Every way of buying Upstash that can carry `work`, the cheapest first. */
function offersFor(counts: Counts, work: Work) {
  const offers = range(maxShards, 1).flatMap((shards) => {
    const commands = totalOf("commands", counts, work, shards);
    if (commands > shards * upstash.commandsASecond) return [];
    const gigabytes = (totalOf("bytes", counts, work, shards) * MONTH_SECONDS) / 1e9;
    const traffic = Math.max(0, gigabytes - shards * upstash.freeGigabytes) * upstash.gigabyte;
    const plans = upstash.fixedPlans.filter((plan) => gigabytes <= shards * plan.gigabytes);
    return [
      { fixed: false, month: dollars(commands * upstash.command) + traffic, plan: "pay as you go" },
      ...plans.map(({ month }) => ({ fixed: true, month: shards * month, plan: `$${figure(month)}` })),
    ].map((offer) => ({ ...offer, plan: shards > 1 ? `${shards} × ${offer.plan}` : offer.plan, commands, gigabytes }));
  });
  return offers.sort((a, b) => a.month - b.month);
}

/** Dollars a month. Every setup pays alike for API Gateway and the rest of each invocation, so those are left out. */
function monthly(counts: Counts, requests: number, mix: Mix) {
  const work = workOf(requests, mix);
  const waiting = (msASecond: number) => dollars((msASecond / 1000) * FUNCTION_GIGABYTES * aws.gigabyteSecond);
  const table = (reads: number) =>
    dollars(reads * aws.readUnit + work.writes * aws.writeUnit) + waiting((reads + work.writes) * LATENCY.tableMs);
  const atAws =
    table(totalOf("tableReads", counts, work)) +
    waiting(totalOf("roundTrips", counts, work) * LATENCY.redisMs + work.writes * LEASE_MS) +
    dollars(work.batches * (2 * aws.invocation + QUEUE_REQUESTS_A_BATCH * aws.queueRequest));
  const offers = offersFor(counts, work);
  const [cheapest] = offers;
  const metered = offers.find(({ fixed }) => !fixed);
  const orNone = (offer) => (offer ? atAws + offer.month : "none fits");
  return {
    "table alone": table(work.reads),
    "DAX, at least": (DAX_NODES * aws.daxNodeHour * MONTH_SECONDS) / 3600 + table((work.reads * mix.table) / 2),
    unstale: orNone(cheapest),
    "its plan": cheapest?.plan,
    "of which AWS": atAws,
    "on pay as you go": orNone(metered),
    "commands a second": cheapest?.commands,
    "GB a month": cheapest?.gigabytes,
  };
}

function goalsOf(counts: Counts) {
  return Object.entries(MIXES).flatMap(([reads, mix]) => {
    const at = (requests: number) => monthly(counts, requests, mix);
    function ofTable(requests: number, most: number) {
      const share = Number(at(requests).unstale) / at(requests)["table alone"];
      return goal(`${reads}, ${figure(requests)}`, `${times(most)} the table alone`, times(share), share <= most);
    }
    const small = Number(at(10).unstale);
    return [
      goal(`${reads}, 10`, "$15", `$${figure(small)}`, small <= 15),
      ofTable(100, 1),
      ofTable(1000, reads === "hot set" ? 0.5 : 1),
    ];
  });
}

function assumptions() {
  const perMillion = (price: number) => `$${figure(1e6 * price)} a million`;
  const plans = upstash.fixedPlans.map(({ month, gigabytes }) => `$${figure(month)} for ${figure(gigabytes)} GB`);
  const mixes = Object.entries(MIXES).map(([name, mix]) => [
    name,
    Object.entries(mix)
      .map(([holder, share]) => `${holder} ${percent(share)}`)
      .join(", "),
  ]);
  return {
    ...Object.fromEntries(mixes),
    writes: `${percent(WRITE_SHARE)} of requests`,
    "an item": `${figure(ITEM_BYTES)} bytes`,
    "a container": `${FUNCTION_GIGABYTES} GB, up to ${REQUESTS_A_CONTAINER} requests a second`,
    "a round trip": `Redis ${LATENCY.redisMs} ms, table ${LATENCY.tableMs} ms`,
    "Upstash, pay as you go": `commands ${perMillion(upstash.command)}; $${upstash.gigabyte} a GB after ${upstash.freeGigabytes} GB`,
    "Upstash, fixed plans": plans.join(", "),
    "Upstash's cap": `${figure(upstash.commandsASecond)} commands a second in each database`,
    "DynamoDB units": `read ${perMillion(aws.readUnit)}, write ${perMillion(aws.writeUnit)}`,
    Lambda: `invocations ${perMillion(aws.invocation)}, GB-seconds ${perMillion(aws.gigabyteSecond)}`,
    "SQS requests": perMillion(aws.queueRequest),
    DAX: `${DAX_NODES} dax.t3.small at $${aws.daxNodeHour} an hour`,
  };
}

export async function run(stage: Stage): Promise<Report> {
  const counts = await count(stage);
  const cases = Object.entries(MIXES).flatMap(([reads, mix]) =>
    RATES.map((requests) => ({ reads, "requests a second": requests, ...monthly(counts, requests, mix) })),
  );
  const measured = Object.entries(counts).map(([kind, { roundTrips, commands, bytes, tableReads }]) => ({
    work: NAMES[kind],
    "round trips": roundTrips,
    commands,
    "bytes, both ways": bytes,
    "DynamoDB reads": tableReads,
  }));
  return {
    tables: [
      { title: "US dollars a month", rows: cases },
      { title: "Targets, by requests a second", rows: goalsOf(counts) },
      { title: "Measured", rows: measured },
      { title: "Assumed", rows: Object.entries(assumptions()).map(([what, value]) => ({ what, value })) },
    ],
  };
}
