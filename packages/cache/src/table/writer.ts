import type { StandardSchemaV1 } from "@standard-schema/spec";
import pMap from "p-map";
import { check, checkFunction, checkOptions, type OptionNames } from "../checks.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { asWriteError, UnstaleError, type Written } from "../errors.ts";
import type { Fence, Guard, ItemLocks, LockTimes } from "../lock-contract.ts";
import type { MaybeFrozen } from "../read/frozen.ts";
import { currentLoad, readingAfresh } from "../read/load-scope.ts";
import { WRITE_OPTIONS, type WriteOptions } from "../read/view.ts";
import {
  checkDocument,
  copyOf,
  copyOfDocument,
  type Document,
  fieldsOf,
  toAttributes,
  toDocument,
  WRITE_IDS,
} from "./attributes.ts";
import { batchPut } from "./batch-put.ts";
import { type ItemChange, invalidationOf, needsImages } from "./changes.ts";
import { type Commit, commit, type Decide, type TableAccess } from "./commit.ts";
import { Inspection } from "./inspection.ts";
import type { WasOvertaken } from "./overtaking.ts";
import { fingerprintItem } from "./payload.ts";
import type { TableRegistry } from "./registry.ts";
import { applied, type Plan } from "./requests.ts";
import { conform } from "./schema.ts";

const LOCKED_PUTS_AT_ONCE = 8;

/** The attributes to set. One that is undefined is removed. */
export type Changes<Stored> = { readonly [Attribute in keyof Stored]?: MaybeFrozen<Stored[Attribute]> | undefined };

export type Update<Stored> =
  Changes<Stored> | ((current: Stored | undefined) => Changes<Stored> | Promise<Changes<Stored>>);

export interface FencedWriteOptions extends WriteOptions {
  /** From `withLock`. Once that lock has been granted to another, the write throws `LOCK_LOST`. */
  fence?: Fence;
}

export interface ConditionalWriteOptions<Stored> extends FencedWriteOptions {
  /** Called with the stored item. Unless it returns true, the write throws `CONDITION_FAILED`. */
  if?: (current: Stored | undefined) => boolean;
}

const FENCED_OPTIONS: OptionNames<FencedWriteOptions> = { ...WRITE_OPTIONS, fence: true };
const CONDITIONAL_OPTIONS: OptionNames<ConditionalWriteOptions<unknown>> = { ...FENCED_OPTIONS, if: true };

export interface WriterParts extends TableAccess {
  readonly invalidator: Pick<Invalidator, "prepare" | "publish">;
  readonly tables: Pick<TableRegistry, "get" | "shapeOf">;
  expectNoWrites(tableName: string, ids: readonly string[]): Promise<WasOvertaken>;
  readonly locks: () => Promise<ItemLocks>;
}

interface Rules<Item> {
  readonly schema: StandardSchemaV1<unknown, Item> | undefined;
  readonly streamed: boolean;
  readonly lock: LockTimes | undefined;
}

/** What is left to do after the table has answered. */
interface Outcome {
  readonly changes: readonly ItemChange[];
  readonly written: Written;
  readonly error?: unknown;
}

/** The writes of one table: check, commit, invalidate. */
export class Writer<Stored, Item> {
  readonly #parts: WriterParts;
  readonly #rules: Rules<Item>;

  constructor(parts: WriterParts, rules: Rules<Item>) {
    this.#parts = parts;
    this.#rules = rules;
  }

  async put(item: MaybeFrozen<Stored>, options: ConditionalWriteOptions<Stored>): Promise<void> {
    const copy = await beforeWriting(() => copyOfDocument(item));
    const attributes = await beforeWriting(() => this.#prepare(copy));
    await this.#write(copy, options, () => ({ kind: "put", item: attributes }));
  }

  async putMany(items: readonly MaybeFrozen<Stored>[], options: FencedWriteOptions): Promise<void> {
    const byId = new Map<string, Attributes>();
    const guards = await beforeWriting(async () => {
      checkOptions(options, FENCED_OPTIONS, "putMany");
      if (!Array.isArray(items))
        throw new UnstaleError("INVALID_ITEM", `expected an array of items; got ${typeof items}`);
      for (const item of items.map(copyOfDocument))
        byId.set(this.#parts.store.keys.idOf(item), await this.#prepare(item));
      await this.#parts.invalidator.prepare();
      return this.#guardsOf(options);
    });
    if (byId.size === 0) return;
    const fenced = guards.length > 0 || this.#rules.lock;
    await this.#finish(await (fenced ? this.#putEach(byId, guards) : this.#putInBatches(byId)), options);
  }

  async update(givenKey: Document, update: Update<Stored>, options: ConditionalWriteOptions<Stored>): Promise<Item> {
    const { keys, tableName } = this.#parts.store;
    const { schema } = this.#rules;
    noteSightOfItem();
    const { key, changes } = await beforeWriting(() => {
      this.checkedId(givenKey);
      return {
        key: copyOf(Object.fromEntries(keys.names.map((name) => [name, givenKey[name]]))) as Document,
        changes: typeof update === "function" ? update : copyOfDocument(update),
      };
    });
    const attempt = await this.#write(key, options, async (current) => {
      const computed = typeof changes === "function";
      if (!computed && !current)
        throw new UnstaleError("NOT_FOUND", `${tableName} has no item with this key to update`);
      const [byFunction, bySchema] = [new Inspection(), new Inspection()];
      const given: unknown = computed ? await byFunction.run(current, changes as (item: never) => unknown) : changes;
      checkDocument(given);
      const merged = { ...key, ...current, ...given };
      if (keys.idOf(merged) !== keys.idOf(key))
        throw new UnstaleError("INVALID_ITEM", "an update cannot change the key");
      if (schema) await bySchema.run(Object.fromEntries(fieldsOf(merged)), (item) => conform(schema, item, given));
      const changed = Object.entries(given).filter(([name]) => !keys.names.includes(name) && name !== WRITE_IDS);
      const remove = changed.filter(([, value]) => value === undefined).map(([name]) => name);
      const { listed } = byFunction;
      const restsOn = new Set([
        ...byFunction.names,
        // A function that copied the item may have computed any of these from the copy.
        ...(listed ? Object.keys(given) : []),
        ...[...bySchema.names].filter((name) => !Object.hasOwn(given, name)),
      ]);
      return { kind: "update", set: toAttributes(Object.fromEntries(changed)), remove, restsOn, listed };
    });
    try {
      return await conform(schema, await toDocument(attempt?.after as Attributes));
    } catch (error) {
      throw asWriteError(error, "yes");
    }
  }

  async delete(key: Document, options: ConditionalWriteOptions<Stored>): Promise<boolean> {
    noteSightOfItem();
    const attempt = await this.#write(key, options, () => ({ kind: "delete" }));
    return attempt?.before !== undefined;
  }

  checkedId(key: unknown): string {
    const id = this.#parts.store.keys.idOf(key);
    this.#parts.store.keys.check(id);
    return id;
  }

  async #prepare(item: Document): Promise<Attributes> {
    this.checkedId(item);
    await conform(this.#rules.schema, item, item);
    return toAttributes(item);
  }

  /** A `fence` that is there but undefined is refused: it is what a read lock's callback would pass. */
  async #guardsOf(options: FencedWriteOptions): Promise<Guard[]> {
    return "fence" in options ? [(await this.#parts.locks()).guard(options.fence as Fence)] : [];
  }

  async #write(
    key: unknown,
    options: ConditionalWriteOptions<Stored>,
    planFor: (current: Document | undefined) => Plan | Promise<Plan>,
  ): Promise<Commit["attempt"]> {
    const { id, guards } = await beforeWriting(async () => {
      checkOptions(options, CONDITIONAL_OPTIONS, "a write");
      checkFunction(options.if, "if");
      if (options.if) noteSightOfItem();
      const checked = { id: this.checkedId(key), guards: await this.#guardsOf(options) };
      await this.#parts.invalidator.prepare();
      return checked;
    });
    const result = await this.#commit(id, guards, async (stored) => {
      const current = stored && (await toDocument(stored));
      const byCondition = new Inspection();
      const met = !options.if || (await byCondition.run(current, options.if)) === true;
      check(
        !byCondition.listed,
        "`if` lists or copies the item, and DynamoDB cannot guard it against a new attribute; read each attribute by name",
      );
      if (!met) {
        const { tableName } = this.#parts.store;
        throw new UnstaleError("CONDITION_FAILED", `the item in ${tableName} does not meet the write's condition`);
      }
      return restingOn(await planFor(current), byCondition);
    });
    await this.#finish({ ...result, changes: this.#changesOf(id, result) }, options);
    return result.attempt;
  }

  /** Never throws. The item's lock, if any, is not held through the invalidation and its wait. */
  async #commit(id: string, guards: readonly Guard[], decide: Decide): Promise<Commit> {
    const parts = this.#parts;
    const { lock } = this.#rules;
    const decideFenced: Decide = async (stored) => this.#guardingTags(stored, await decide(stored));
    if (!lock) return commit(parts, id, guards.length > 0 ? decideFenced : decide, guards);
    let result: Commit | undefined;
    try {
      const locks = await parts.locks();
      return await locks.writingItem(parts.store.tableName, id, lock, async ({ fence }) => {
        // So that a read inside `decide` does not share a fetch that is waiting for this very lock.
        result = await readingAfresh(() => commit(parts, id, decideFenced, [...guards, locks.guard(fence)]));
        return result;
      });
    } catch (error) {
      // The fence has decided the write, whatever became of the lock afterwards.
      return result ?? { written: "no", attempt: undefined, confirmed: true, error };
    }
  }

  /** A fenced write does not learn what it replaced, so what names its tags and index partitions must be unchanged. */
  async #guardingTags(stored: Attributes | undefined, plan: Plan): Promise<Plan> {
    const { invalidates = [], indexes = [] } = this.#parts.tables.get(this.#parts.store.tableName) ?? {};
    if (!stored) return plan;
    const byTags = new Inspection();
    for (const image of [stored, plan.kind === "update" ? applied(stored, plan) : undefined]) {
      // If it throws, it will again, and every tag is then invalidated.
      for (const tagsOf of image ? invalidates : [])
        await byTags.run(await toDocument(image as Attributes), tagsOf).catch(() => undefined);
    }
    return restingOn(plan, { names: new Set([...byTags.names, ...indexes.map(({ partitionName }) => partitionName)]) });
  }

  /** A refused write invalidates too. It may repeat one whose writer died, and its caller will want the newer item. */
  #changesOf(id: string, { attempt, confirmed }: Commit): ItemChange[] {
    if (!attempt) return [];
    const key = this.#parts.store.keys.attributesOf(id);
    if (!confirmed) return [{ key }];
    const images = [attempt.before, attempt.after].filter((image) => image !== undefined);
    return [{ key, fingerprint: fingerprintItem(attempt.after), images }];
  }

  /**
   * A batch reads its items first anyway, so their images cost only the check that nobody wrote them meanwhile. That
   * check misses a write that is not invalidated yet. A global index, which lags, can bear that, and a tag cannot.
   */
  async #putInBatches(byId: ReadonlyMap<string, Attributes>): Promise<Outcome> {
    const { store, tables, expectNoWrites } = this.#parts;
    const shape = tables.shapeOf(store.tableName, store.keys.names);
    const wantsImages = needsImages(shape) && !shape.tagsInvalidatedBy;
    const wasOvertaken = wantsImages ? await expectNoWrites(store.tableName, [...byId.keys()]) : undefined;
    const items = [...byId.values()];
    const images = new Map<Attributes, Attributes[]>();
    const { written, error } = await batchPut(this.#parts, items, (item, before) => {
      if (wasOvertaken) images.set(item, before ? [before, item] : [item]);
    });
    if (written === "no") return { changes: [], written, error };
    const knowsImages = wasOvertaken !== undefined && !(await wasOvertaken());
    const changes = items.map((key) => ({
      key,
      fingerprint: written === "yes" ? fingerprintItem(key) : undefined,
      // An item that was never read was never sent.
      images: knowsImages ? (images.get(key) ?? []) : undefined,
    }));
    return { changes, written, error };
  }

  /** A batch cannot be fenced. No put waits for one lock while it holds another, so their order does not matter. */
  async #putEach(byId: ReadonlyMap<string, Attributes>, guards: readonly Guard[]): Promise<Outcome> {
    const changes: ItemChange[] = [];
    let failure: Commit | undefined;
    let touched = false;
    const put = async ([id, item]: [string, Attributes]): Promise<void> => {
      if (failure) return;
      const result = await this.#commit(id, guards, async () => ({ kind: "put", item }));
      changes.push(...this.#changesOf(id, result));
      touched ||= result.written !== "no";
      if (result.written !== "yes") failure ??= result;
    };
    // Transactions that check the same fence at once would cancel each other.
    await pMap(byId, put, { concurrency: guards.length > 0 ? 1 : LOCKED_PUTS_AT_ONCE });
    return failure
      ? { changes, written: touched ? "unknown" : "no", error: failure.error }
      : { changes, written: "yes" };
  }

  async #finish({ changes, written, error }: Outcome, { wait }: WriteOptions): Promise<void> {
    const { store, tables } = this.#parts;
    const { streamed } = this.#rules;
    const shape = tables.shapeOf(store.tableName, store.keys.names);
    try {
      if (changes.length > 0) {
        await this.#parts.invalidator.publish(await invalidationOf(shape, changes), { wait, streamed, written });
      }
    } catch (invalidationError) {
      if (written === "yes") throw invalidationError;
    }
    if (written !== "yes" || error) throw asWriteError(error, written);
  }
}

/** A load may build on what a write shows it of the item, and that write could not be told from a later one. */
function noteSightOfItem(): void {
  const scope = currentLoad();
  if (scope) scope.storable = false;
}

function restingOn(plan: Plan, { names }: { readonly names: Iterable<string> }): Plan {
  return { ...plan, restsOn: new Set([...(plan.restsOn ?? []), ...names]) };
}

async function beforeWriting<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw asWriteError(error, "no");
  }
}
