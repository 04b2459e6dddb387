// A reservation is held first. From there it is confirmed, released or expired, and a confirmed one can still be
// released. Each step is a write on condition that the record is as it was read, so of two that race, one wins.
import { UnstaleError } from "../errors.ts";
import { conditionFailed, meets } from "./checks.ts";
import type { CounterContext } from "./context.ts";
import type { Expiry } from "./expiry.ts";
import type { KeyRecord, Records } from "./records.ts";
import { isShort } from "./segments.ts";
import { isNotFound, type Snapshots } from "./snapshots.ts";
import type { Transfers } from "./transfers.ts";
import { Tries } from "./tries.ts";
import type { ConditionOptions, Release, Reservation, ReservationStatus } from "./types.ts";

type Condition = ConditionOptions<ReservationStatus | undefined>;

interface Request {
  readonly key: string;
  readonly quantity: number;
  readonly lifeMs: number | undefined;
}

interface Uses {
  readonly records: Records;
  readonly snapshots: Snapshots;
  readonly transfers: Transfers;
  readonly expiry: Expiry;
}

export class Reservations {
  readonly #context: CounterContext;
  readonly #uses: Uses;

  constructor(context: CounterContext, uses: Uses) {
    this.#context = context;
    this.#uses = uses;
  }

  reserve(name: string, { key, quantity, lifeMs }: Request, condition: Condition): Promise<Reservation> {
    const { records, snapshots, transfers } = this.#uses;
    const dueAt = lifeMs === undefined ? undefined : this.#context.runtime.wallMs() + lifeMs;
    const held: KeyRecord = { key, quantity, state: "held", dueAt };
    const transfer = { name, units: -quantity, records: [records.create(name, held)] };

    return Tries.write(this.#context, async (tries) => {
      const snapshot = await snapshots.cached(tries, name).catch(async (error: unknown) => {
        // A key can be released before its counter is made, and is refused without one.
        if (isNotFound(error) && (await records.read(name, key))?.state === "refused") return undefined;
        throw error;
      });
      if (snapshot && meets(condition, undefined)) {
        const { kind } = await transfers.run(tries, transfer, snapshot);
        if (kind === "done") return { granted: true, repeated: false, ...expireTimeOf(held) };
        // Lets the next attempts be refused on the cached snapshot.
        if (kind === "short" && !isShort(snapshot, quantity)) await snapshots.forget(name, { wait: false });
        // Late transaction: its reply is lost, the units run out, the key is refused, units come back, and it lands.
        if (kind === "short" && tries.inDoubt && (await this.#refuse(tries, name, key))) return REFUSED;
      }
      const record = await this.#current(name, key);
      if (!tries.inDoubt) checkCondition(condition, record);
      return record ? repeatOf(record, quantity) : REFUSED;
    });
  }

  async read(name: string, key: string): Promise<ReservationStatus | undefined> {
    await this.#uses.snapshots.cached(new Tries(this.#context), name);
    return statusOf(await this.#current(name, key));
  }

  confirm(name: string, key: string, condition: Condition): Promise<ReservationStatus | undefined> {
    const { records, snapshots } = this.#uses;
    return Tries.write(this.#context, async (tries) => {
      await snapshots.cached(tries, name);
      for (; ; await tries.backOff()) {
        const record = await this.#current(name, key);
        if (tries.inDoubt && record?.state === "confirmed") return statusOf(record);
        checkCondition(condition, record);
        if (record?.state !== "held") return statusOf(record);
        const result = await tries.send("PutItem", records.change(name, record, "confirmed"));
        if (result.kind === "done") return { quantity: record.quantity, state: "confirmed" };
      }
    });
  }

  release(name: string, key: string, condition: Condition): Promise<Release> {
    const { records, snapshots, transfers } = this.#uses;
    const write = async (tries: Tries): Promise<Release> => {
      for (; ; await tries.backOff()) {
        const record = await this.#current(name, key);
        if (tries.inDoubt && record?.state === "released") return "released";
        checkCondition(condition, record);
        if (!record) {
          // Overtaken reservation: it stalls, its caller gives up and releases, and then it arrives.
          if (await this.#refuse(tries, name, key)) return "not-reserved";
          continue;
        }
        if (!holdsUnits(record)) return record.state === "refused" ? "not-reserved" : "already-released";
        const transfer = { name, units: record.quantity, records: [records.change(name, record, "released")] };
        const { kind } = await transfers.run(tries, transfer, await snapshots.cached(tries, name));
        if (kind === "done") return "released";
      }
    };
    // A repeat invalidates too, since the first release may have died before it could.
    return snapshots.publish(name, write, (result) => result !== "not-reserved");
  }

  /** A record that is past its time is expired here, so that nobody is told "expired" of one that is then confirmed. */
  async #current(name: string, key: string): Promise<KeyRecord | undefined> {
    const { records, expiry } = this.#uses;
    const record = await records.read(name, key);
    if (record?.state !== "held" || !(Number(record.dueAt) <= this.#context.runtime.wallMs())) return record;
    await expiry.expire(name, [record]);
    return records.read(name, key);
  }

  /** Bars a key from reserving. False if it has a record already. */
  async #refuse(tries: Tries, name: string, key: string): Promise<boolean> {
    const refusal = this.#uses.records.create(name, { key, quantity: 0, state: "refused" });
    return (await tries.insist("PutItem", refusal)).kind === "done";
  }
}

const REFUSED: Reservation = Object.freeze({ granted: false, repeated: false });

function holdsUnits({ state }: KeyRecord): boolean {
  return state === "held" || state === "confirmed";
}

function repeatOf(record: KeyRecord, quantity: number): Reservation {
  if (record.state !== "refused" && record.quantity !== quantity) {
    throw new UnstaleError("KEY_REUSED", `this key was first used with a quantity of ${record.quantity}`);
  }
  if (!holdsUnits(record)) return { granted: false, repeated: true };
  return { granted: true, repeated: true, ...expireTimeOf(record) };
}

function statusOf(record: KeyRecord | undefined): ReservationStatus | undefined {
  if (!record || record.state === "refused") return undefined;
  return { quantity: record.quantity, state: record.state, ...expireTimeOf(record) };
}

function expireTimeOf({ dueAt }: KeyRecord): { expireTime?: Date } {
  return dueAt === undefined ? {} : { expireTime: new Date(dueAt) };
}

function checkCondition(condition: Condition, record: KeyRecord | undefined): void {
  if (!meets(condition, statusOf(record))) throw conditionFailed("reservation");
}
