// A counter is up to 100 segment items, and one record for each key. test/stock/ checks each of these statements.
//
// Nothing is lost or granted twice. Units leave or rejoin the segments only in a transaction that also writes the key's
// record, on condition that no segment goes below zero and that the record is as expected (`transfers.ts`). Such a write
// can be sent any number of times, by any number of containers, and lands once. No step leaves work for a later one.
//
// Nothing is refused while enough is left. A refusal needs a snapshot of all segments that holds too little. A cached
// snapshot will do, because whatever raises the total invalidates it before it returns (`snapshots.ts`).
//
// No item is shared by all reservations. The cached snapshot only suggests which segment to try.

import { checkName, checkOptions } from "../checks.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { StreamRecord } from "../handlers/lambda.ts";
import { checkConditionOptions, checkCount, checkText } from "./checks.ts";
import type { CounterContext } from "./context.ts";
import { parseKey } from "./item-keys.ts";
import type { Parts } from "./parts.ts";
import type {
  Addition,
  AdditionRequest,
  ConditionOptions,
  CounterOptions,
  Level,
  Release,
  Reservation,
  ReservationRequest,
  ReservationStatus,
  SweepResult,
} from "./types.ts";

/** `set` replaces them all in one transaction. */
const MAX_SEGMENTS = 100;

type IfReservation = ConditionOptions<ReservationStatus | undefined>;

/** Named quantities that are never overdrawn, however many containers reserve from them. */
export class Counter {
  /** Loaded when first used, so that a cold start without a reservation does not pay for them. */
  readonly #parts: () => Promise<Parts>;

  constructor(context: CounterContext, options: CounterOptions) {
    checkOptions(options, { table: true }, "counter");
    const table = checkName(options.table, "a counter's table");
    let parts: Promise<Parts> | undefined;
    this.#parts = () => (parts ??= import("./parts.ts").then(({ assemble }) => assemble(context, table)));
  }

  /** Makes a counter of one segment, unless it exists. */
  async create(name: string, left: number): Promise<void> {
    checkText(name, "a counter's name");
    checkCount(left, "left", 0);
    await (await this.#parts()).levels.create(name, left);
  }

  /** From the table, never from the cache. Undefined if there is no such counter. */
  async read(name: string): Promise<Level | undefined> {
    checkText(name, "a counter's name");
    return (await this.#parts()).snapshots.level(name);
  }

  /** From a snapshot that all containers share. It may miss the reservations of the last `trust`, 2 s by default. */
  async readCached(name: string): Promise<Level | undefined> {
    checkText(name, "a counter's name");
    return (await this.#parts()).snapshots.cachedLevel(name);
  }

  /** Sets what is left, the number of segments, or both. Reservations that stand are not affected. */
  async set(name: string, wanted: Partial<Level>, options: ConditionOptions<Level> = {}): Promise<Level> {
    checkText(name, "a counter's name");
    checkOptions(wanted, { left: true, segments: true }, "set");
    checkConditionOptions(options, "set");
    const { left, segments } = wanted;
    if (left !== undefined) checkCount(left, "left", 0);
    if (segments !== undefined) checkCount(segments, "segments", 1, MAX_SEGMENTS);
    return (await this.#parts()).levels.set(name, { left, segments }, options);
  }

  /** Changes what is left by `units`, once for each key. After any error, call it again with the same key. */
  async add(name: string, request: AdditionRequest, options: ConditionOptions<Level> = {}): Promise<Addition> {
    checkText(name, "a counter's name");
    checkOptions(request, { key: true, units: true }, "add");
    checkConditionOptions(options, "add");
    const { key, units } = request;
    checkText(key, "an addition's key");
    checkCount(units, "units", Number.MIN_SAFE_INTEGER);
    return (await this.#parts()).levels.add(name, { key, units }, options);
  }

  /** Ends a counter and its reservations. `sweep` clears their items away, and the name is free after that. */
  async delete(name: string): Promise<void> {
    checkText(name, "a counter's name");
    await (await this.#parts()).levels.delete(name);
  }

  /** Takes all of `quantity` or none. After any error, call it again with the same key. */
  async reserve(name: string, request: ReservationRequest, options: IfReservation = {}): Promise<Reservation> {
    checkOptions(request, { key: true, quantity: true, expiresIn: true }, "reserve");
    const { key, quantity, expiresIn } = request;
    checkReservation("reserve", name, key, options);
    checkCount(quantity, "quantity", 1);
    const lifeMs = expiresIn === undefined ? undefined : positiveDuration(expiresIn, "expiresIn");
    return (await this.#parts()).reservations.reserve(name, { key, quantity, lifeMs }, options);
  }

  /** Undefined if the key has reserved nothing. */
  async readReservation(name: string, key: string): Promise<ReservationStatus | undefined> {
    checkReservation("readReservation", name, key, {});
    return (await this.#parts()).reservations.read(name, key);
  }

  /** Stops a held reservation from expiring. Returns its status, which is not "confirmed" if this came too late. */
  async confirm(name: string, key: string, options: IfReservation = {}): Promise<ReservationStatus | undefined> {
    checkReservation("confirm", name, key, options);
    return (await this.#parts()).reservations.confirm(name, key, options);
  }

  /** Gives a reservation's quantity back, once. The key is refused from now on, also if it has reserved nothing. */
  async release(name: string, key: string, options: IfReservation = {}): Promise<Release> {
    checkReservation("release", name, key, options);
    return (await this.#parts()).reservations.release(name, key, options);
  }

  /** Call it every minute. Gives back the units of expired reservations, and clears away deleted counters' items. */
  async sweep(options: { timeLimit?: Duration } = {}): Promise<SweepResult> {
    checkOptions(options, { timeLimit: true }, "sweep");
    return (await this.#parts()).sweep(positiveDuration(options.timeLimit ?? "30s", "timeLimit"));
  }

  /** The counters that these records of the table's stream may have changed, each once. */
  changedIn(records: readonly StreamRecord[]): string[] {
    const keys = records.flatMap(({ dynamodb }) => parseKey(dynamodb?.Keys as Attributes) ?? []);
    return [...new Set(keys.filter(({ kind }) => kind === "segment").map(({ counter }) => counter))];
  }
}

function checkReservation(call: string, name: string, key: string, options: IfReservation): void {
  checkText(name, "a counter's name");
  checkText(key, "a reservation's key");
  checkConditionOptions(options, call);
}
