import { UnstaleError } from "../errors.ts";
import { checkCount, conditionFailed, meets } from "./checks.ts";
import type { CounterContext } from "./context.ts";
import type { Records } from "./records.ts";
import { levelOf, type Segments, type Snapshot } from "./segments.ts";
import { deal } from "./shares.ts";
import type { Snapshots } from "./snapshots.ts";
import type { Transfers } from "./transfers.ts";
import { Tries } from "./tries.ts";
import type { Addition, AdditionRequest, ConditionOptions, Level } from "./types.ts";

interface Uses {
  readonly segments: Segments;
  readonly records: Records;
  readonly snapshots: Snapshots;
  readonly transfers: Transfers;
}

/** What a counter's owner does with it: create, set, add and delete. */
export class Levels {
  readonly #context: CounterContext;
  readonly #uses: Uses;

  constructor(context: CounterContext, uses: Uses) {
    this.#context = context;
    this.#uses = uses;
  }

  async create(name: string, left: number): Promise<void> {
    const { segments, snapshots } = this.#uses;
    await Tries.write(this.#context, (tries) => segments.create(tries, name, left));
    await snapshots.forget(name, { wait: false });
  }

  async delete(name: string): Promise<void> {
    const { segments, snapshots } = this.#uses;
    await snapshots.publish(name, (tries) => segments.delete(tries, name));
  }

  async set(name: string, wanted: Partial<Level>, options: ConditionOptions<Level>): Promise<Level> {
    const level = await this.#uses.snapshots.publish(
      name,
      (tries) => this.#replace(tries, name, wanted, options),
      (result) => result !== undefined,
    );
    if (!level) throw conditionFailed("counter");
    return level;
  }

  async add(name: string, { key, units }: AdditionRequest, options: ConditionOptions<Level>): Promise<Addition> {
    const { records, snapshots, transfers } = this.#uses;
    let isLopsided = false;

    const write = async (tries: Tries): Promise<Addition | undefined> => {
      const snapshot = await snapshots.fresh(tries, name);
      const transfer = { ...options, name, units, records: [records.createAddition(name, key, units)] };
      const fits = Number.isSafeInteger(snapshot.left + units);
      const result = fits ? await transfers.run(tries, transfer, snapshot) : undefined;
      if (result?.kind === "done") {
        isLopsided = outweighsASegment(units, snapshot);
        return { added: true, repeated: false };
      }
      // A repeat gets its first answer, whatever the counter holds by now.
      const earlier = await records.readAddition(name, key);
      if (earlier === units) return { added: true, repeated: true };
      if (earlier !== undefined) throw new UnstaleError("KEY_REUSED", `this key was first used to add ${earlier}`);
      checkCount(snapshot.left + Math.max(0, units), "the total", 0);
      if (result?.kind === "condition-failed") return undefined;
      if (tries.inDoubt) throw new UnstaleError("CONTENDED", "the units ran out before this write's outcome was known");
      return { added: false, repeated: false };
    };

    const addition = await snapshots.publish(name, write, (result) => result?.added === true);
    if (!addition) throw conditionFailed("counter");
    if (isLopsided) await this.set(name, {}, {}).catch((error) => this.#context.report("spreading added units", error));
    return addition;
  }

  /** Undefined if the condition does not hold. */
  async #replace(
    tries: Tries,
    name: string,
    wanted: Partial<Level>,
    options: ConditionOptions<Level>,
  ): Promise<Level | undefined> {
    const { segments, snapshots } = this.#uses;
    const layout = this.#context.runtime.token();
    let tried: { on: string; level: Level } | undefined;
    for (let snapshot: Snapshot | undefined; ; await tries.backOff()) {
      snapshot = await snapshots.fresh(tries, name, snapshot);
      if (tried && snapshot.layout === layout) return tried.level;
      if (tries.inDoubt && snapshot.layout !== tried?.on) {
        // Trying again might set it a second time, and so bring back units that were taken in between.
        throw new UnstaleError("CONTENDED", "another writer set the counter before this write's outcome was known");
      }
      // A write that is going to be refused does not pause the sale.
      if (!meets(options, levelOf(snapshot))) return undefined;
      const paused = await segments.pause(tries, name, snapshot);
      if (!paused) continue;
      if (!meets(options, levelOf(paused))) {
        await segments.resume(tries, name, paused);
        continue;
      }
      const level = { left: wanted.left ?? paused.left, segments: wanted.segments ?? paused.parts.length };
      // Any of several doubtful writes may be the one that landed. They differ only in what a sale had left.
      tried = { on: snapshot.layout, level };
      const result = await tries.transact(segments.replace(name, paused, deal(level), layout));
      if (result.kind === "done") return level;
    }
  }
}

/** Added units land in one segment. If there are many, that one would serve most of the sale. */
function outweighsASegment(units: number, { left, parts }: Snapshot): boolean {
  return parts.length > 1 && units >= parts.length && units > left / parts.length;
}
