import type { Attributes } from "../../packages/cache/src/dynamo/ports.ts";
import type { World } from "./world.ts";

/**
 * All that one key of one table or loader has ever been, and the oldest of it that a read may still return. Every value
 * carries a stamp that no other has; undefined is absence.
 */
export class Versions {
  readonly name: string;
  readonly stamps: (number | undefined)[] = [undefined];
  floor = 0;

  constructor(name: string) {
    this.name = name;
  }

  get latest(): number {
    return this.stamps.length - 1;
  }

  /** Returns the duty of whoever made the change: call it once every reader must see it. */
  add(stamp: number | undefined): Duty {
    this.stamps.push(stamp);
    return this.dutyNow();
  }

  dutyNow(): Duty {
    const version = this.latest;
    return () => {
      this.floor = Math.max(this.floor, version);
    };
  }
}

export type Duty = () => void;

/** One change of the data table. */
export interface Change {
  readonly id: string;
  readonly before: Attributes | undefined;
  readonly after: Attributes | undefined;
  readonly duty: Duty;
  readonly at: number;
}

export const stampOf = (item: Attributes | undefined) => item && Number(item.stamp?.N);

/** The judge of the promise. It sees the origins and the callers, and nothing of the cache. */
export class History {
  readonly #world: World;
  readonly #versions = new Map<string, Map<string, Versions>>();
  readonly #categories = new Map<number | undefined, string>();
  #stamps = 0;

  constructor(world: World) {
    this.#world = world;
  }

  newStamp(): number {
    return ++this.#stamps;
  }

  of(source: string, id: string): Versions {
    const byId = this.#versions.get(source) ?? new Map<string, Versions>();
    const known = byId.get(id);
    if (known) return known;
    const versions = new Versions(`${source} ${id}`);
    this.#versions.set(source, byId.set(id, versions));
    return versions;
  }

  /** An item shows on its page, and in the list of each category that it leaves or joins. */
  change(id: string, before: Attributes | undefined, after: Attributes | undefined): Change {
    const categories = new Set([before, after].flatMap((item) => item?.category?.S ?? []));
    const duties = [
      this.of("items", id).add(stampOf(after)),
      this.of("pages", id).add(stampOf(after)),
      ...[...categories].map((category) => this.of("lists", category).add(this.newStamp())),
    ];
    const duty = () => {
      for (const one of duties) one();
    };
    if (after) this.#categories.set(stampOf(after), after.category?.S);
    return { id, before, after, duty, at: this.#world.now };
  }

  count(reading): void {
    const world = this.#world;
    world.count("reads");
    world.count(reading.stale ? "answer: marked stale" : `answer: ${reading.tier}`);
    if (reading.roundTrip === false) world.count("answer: with no round trip");
    if (reading.value === undefined) world.count("answer: absent");
  }

  /** Every key's floor, for a read whose keys are known only from its answer. */
  floors(): Map<Versions, number> {
    return new Map(
      [...this.#versions.values()].flatMap((byId) => [...byId.values()].map((one) => [one, one.floor] as const)),
    );
  }

  /** A page of the index leaves an item out rightly if it has been absent, or in another category, since `floor`. */
  judgeAbsenceFromPage(reader: string, versions: Versions, floor: number, category: string): void {
    if (versions.stamps.slice(floor).some((stamp) => this.#categories.get(stamp) !== category)) return;
    this.#world.fail(`stale read: ${reader} got a page of ${category} without ${versions.name}, which the index has`);
  }

  /** `floor` is the key's floor when the read began. An answer marked stale must still be one that the key once had. */
  judge(reader: string, versions: Versions, floor: number, stamp: number | undefined, reading): void {
    const world = this.#world;
    const version = versions.stamps.lastIndexOf(stamp);
    if (version >= (reading.stale ? 0 : floor)) return;
    world.fail(
      `${version < 0 ? "invented value" : "stale read"}: ${reader} got ${stamp ?? "absence"} for ${versions.name} ` +
        `from ${reading.tier}, after the write of ${versions.stamps[floor] ?? "absence"} had returned`,
    );
  }
}
