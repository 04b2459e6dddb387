// What is tried through the stage's own API. A trial that had no chance to fail says so, and does not pass.
import { setTimeout as sleep } from "node:timers/promises";
import { type Diagnosis, failed, ok, skipped } from "../../../cache/src/admin/index.ts";
import { allEnded } from "../all-ended.ts";
import { count } from "../outcome.ts";
import type { Answer, Api } from "./api.ts";
import { type Read, STOCK, type TrialProduct } from "./product.ts";
import type { Readers } from "./readers.ts";

const HEAT_PATIENCE_MS = 10_000;
/** Several leases, so that a container which still held the old value would have shown it. */
const QUIET_MS = 300;
const BUYERS = STOCK + 2;
const MORE_READERS = "Try more --readers, or run it nearer to the stage";

export interface Trial {
  readonly api: Api;
  readonly readers: Readers;
  /** A product that is removed when the command ends. */
  newProduct(): TrialProduct;
  readonly writes: number;
  /** How long a stream may take. */
  readonly waitMs: number;
}

/** The containers that answered with this version and no round trip. Only they could miss a write. */
function holdersOf(version: number, reads: readonly Read[]): Set<Read["container"]> {
  return new Set(reads.filter((read) => read.alone && read.version === version).map(({ container }) => container));
}

/** Reads until two containers hold the product, so that one of them is not the next writer. */
function heat({ readers }: Trial, product: TrialProduct) {
  const isHot = (reads: readonly Read[]) => holdersOf(product.version, reads).size >= 2;
  return readers.until(product, HEAT_PATIENCE_MS, (reads) => isHot(reads) || product.staleReads.length > 0);
}

/** Whether a container that held the old version, and did not write the new one, was read again. */
function wasWitnessed(before: readonly Read[], write: Answer, version: number, after: readonly Read[]): boolean {
  const holders = holdersOf(version - 1, before);
  return after.some(({ container }) => container !== write.container && holders.has(container));
}

function staleness({ staleReads, reads }: TrialProduct): Diagnosis | undefined {
  if (staleReads.length === 0) return undefined;
  return failed(`${count(staleReads.length, "STALE READ")} in ${reads}: ${staleReads[0]}`);
}

export async function tryHotReads(trial: Trial, product: TrialProduct): Promise<Diagnosis> {
  // So that the cache has the product's absence to forget.
  await trial.readers.until(product, HEAT_PATIENCE_MS, (reads) => reads.length >= trial.readers.count);
  await product.write();
  const { reads, enough } = await heat(trial, product);
  const stale = staleness(product);
  if (stale) return stale;
  if (reads.every(({ tier }) => tier === "table")) {
    return failed("every read went to the table. Is the bypass on, or can the functions not reach Redis?");
  }
  const holders = count(holdersOf(product.version, reads).size, "container");
  return enough ? ok(`${holders} answered from memory alone`) : skipped(`${holders} did. ${MORE_READERS}`);
}

/** Writes while the readers go on, and until each has read twice more. */
async function writeUnderReads({ readers }: Trial, product: TrialProduct, heated: readonly Read[]): Promise<boolean> {
  let returnedAt = Number.POSITIVE_INFINITY;
  const later = (reads: readonly Read[]) => reads.filter(({ beganAt }) => beganAt > returnedAt);
  const writing = product.write().finally(() => {
    returnedAt = performance.now();
  });
  const reading = readers.until(product, Number.POSITIVE_INFINITY, (reads) => later(reads).length >= 2 * readers.count);
  await allEnded<unknown>([writing, reading]);
  const { reads } = await reading;
  return wasWitnessed([...heated, ...reads], await writing, product.version, later(reads));
}

export async function tryWrites(trial: Trial, product: TrialProduct): Promise<Diagnosis> {
  let [writes, witnessed] = [0, 0];
  for (let hot = true; hot && writes < trial.writes && product.staleReads.length === 0; writes++) {
    const { reads, enough } = await heat(trial, product);
    if (await writeUnderReads(trial, product, reads)) witnessed++;
    hot = enough;
  }
  const stale = staleness(product);
  if (stale) return stale;
  const { latencies, leaseMs } = trial.api;
  const seen = `0 stale in ${count(product.reads, "read")} around ${count(writes, "write")}`;
  if (witnessed === 0) return skipped(`${seen}, but no other container held the old value. ${MORE_READERS}`);
  if (latencies.distanceMs >= leaseMs) {
    return skipped(`${seen}, but the stage is over a lease away, which would hide one. Run it nearer`);
  }
  return ok(`${seen}; for ${witnessed} of them another container held the old value`);
}

/** A stage that has lost Redis keeps the promise, and even answers from memory, so no other trial would notice. */
export function judgeRedisInUse({ tiers, containers }: Api): Diagnosis {
  if (tiers.has("redis")) return ok("one container was served what another had stored there");
  if (containers.size < 2) return skipped(`only one container answered. ${MORE_READERS}`);
  return failed("it answered no read. Look for errors in the API function's log, and check its Redis URL and token");
}

/** Lambda freezes a container between requests. If all its clocks stopped too, it would wake up with its lease intact. */
export async function tryIdleContainers(trial: Trial, product: TrialProduct): Promise<Diagnosis> {
  const { readers } = trial;
  const { reads: before } = await heat(trial, product);
  const write = await product.write();
  await sleep(QUIET_MS);
  const isWitnessed = (after: readonly Read[]) => wasWitnessed(before, write, product.version, after);
  const hadChance = holdersOf(product.version - 1, before).size >= 2;
  const { enough } = await readers.until(product, hadChance ? HEAT_PATIENCE_MS : QUIET_MS, isWitnessed);
  if (!enough) return staleness(product) ?? skipped(`no container that held the old value answered. ${MORE_READERS}`);
  return staleness(product) ?? ok("one that held the old value, and sat idle through a write, gave the new value");
}

/** How long after an outside write the old value was last seen. Undefined if it has not gone. */
async function outsideLagMs({ readers, waitMs }: Trial, product: TrialProduct): Promise<number | undefined> {
  await product.writeOutside();
  const writtenAt = performance.now();
  const lastOldAt = (reads: readonly Read[]) =>
    reads.findLast(({ version }) => version < product.version)?.beganAt ?? writtenAt;
  const hasGone = (reads: readonly Read[]) => (reads.at(-1) as Read).beganAt > lastOldAt(reads) + QUIET_MS;
  const { reads, enough } = await readers.until(product, waitMs + QUIET_MS, hasGone);
  return enough ? Math.round(lastOldAt(reads) - writtenAt) : undefined;
}

export async function tryOutsideWrite(trial: Trial): Promise<Diagnosis> {
  // The API has never written this one, so no second invalidation can do the stream's work.
  const product = trial.newProduct();
  const unseen = failed(`it did not show within ${trial.waitMs / 1000}s. Look at the stream function and its mapping`);
  if ((await outsideLagMs(trial, product)) === undefined) return unseen;
  const isCached = (reads: readonly Read[]) => reads.some(({ alone }) => alone);
  const { reads } = await trial.readers.until(product, HEAT_PATIENCE_MS, isCached);
  const lagMs = await outsideLagMs(trial, product);
  if (lagMs === undefined) return unseen;
  if (reads.every(({ tier }) => tier === "table")) return skipped("the old value was never cached");
  return ok(`a cached product's old value was last seen ${lagMs} ms after a PutItem`);
}

export async function tryReservations({ api, readers, waitMs }: Trial, product: TrialProduct): Promise<Diagnosis> {
  const path = `${product.id}/reservations`;
  async function reserve(key: string): Promise<string[]> {
    const request = { body: { quantity: 1 }, headers: { "idempotency-key": key }, expected: [201, 409] };
    const { status } = await api.send("POST", path, { kind: "reservation", ...request });
    return status === 201 ? [key] : [];
  }

  const granted = (await allEnded(Array.from({ length: BUYERS }, (_, n) => reserve(`buyer-${n}`)))).flat();
  const sale = `${BUYERS} buyers at once got ${granted.length} of ${STOCK} units`;
  if (granted.length !== STOCK) return failed(sale);
  const [first] = granted as [string];
  if ((await reserve(first)).length === 0) return failed("the repeat of a granted reservation was refused");
  await api.send("DELETE", `${path}/${first}`, { expected: [204] });
  const { stock } = (await api.send("GET", `${product.id}/stock`, { expected: [200] })).body;
  if (stock !== 1) return failed(`after one unit was released, the stock was ${stock}`);
  const { enough } = await readers.until(product, waitMs, (reads) => reads.at(-1)?.body.stock === 1);
  if (!enough)
    return failed(`the product did not show its stock within ${waitMs / 1000}s. Look at the rollup function`);
  return staleness(product) ?? ok(`${sale}; a repeat took none, and a release showed in the product`);
}
