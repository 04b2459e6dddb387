import type { StandardSchemaV1 } from "@standard-schema/spec";
import pMap from "p-map";
import type { Attributes } from "../aws/ports.ts";
import { checkOptions, type OptionNames } from "../checks.ts";
import { asWriteError, UnstaleError, type Written } from "../errors.ts";
import type { Guard, Locks } from "../locks/locks.ts";
import type { Fence, Terms } from "../locks/options.ts";
import { asLoad } from "../reading/nesting.ts";
import { WRITE_OPTIONS, type WriteOptions } from "../reading/view.ts";
import type { Invalidator } from "../writing/invalidator.ts";
import { batchPut } from "./batch-put.ts";
import { type ItemChange, invalidationOf, type TableShape } from "./changes.ts";
import { type Commit, commit, type Decide, type TableAccess } from "./commit.ts";
import type { Document } from "./documents.ts";
import { loadDocuments } from "./load-documents.ts";
import { fingerprintItem, WRITE_IDS } from "./payload.ts";
import type { Plan } from "./requests.ts";
import { conform } from "./schema.ts";

const LOCKED_PUTS_AT_ONCE = 8;

/** The attributes to set. One that is undefined is removed. */
export type Changes<Stored> = { readonly [Attribute in keyof Stored]?: Stored[Attribute] | undefined };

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

interface WriterParts extends TableAccess {
  readonly invalidator: Pick<Invalidator, "publish">;
  readonly locks: () => Promise<Locks>;
}

interface Rules<Item> {
  readonly shape: TableShape;
  readonly schema: StandardSchemaV1<unknown, Item> | undefined;
  readonly streamed: boolean;
  readonly lock: Terms | undefined;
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

  async put(item: Stored, options: ConditionalWriteOptions<Stored>): Promise<void> {
    const attributes = await beforeWriting(() => this.#prepare(item));
    await this.#write(item, options, () => ({ kind: "put", item: attributes, guarded: false }));
  }

  async putMany(items: readonly Stored[], options: FencedWriteOptions): Promise<void> {
    const byId = new Map<string, Attributes>();
    const guards = await beforeWriting(async () => {
      checkOptions(options, FENCED_OPTIONS, "putMany");
      if (!Array.isArray(items))
        throw new UnstaleError("INVALID_ITEM", `expected an array of items; got ${typeof items}`);
      for (const item of items) byId.set(this.#parts.store.keys.idOf(item), await this.#prepare(item));
      return this.#guardsOf(options);
    });
    if (byId.size === 0) return;
    const fenced = guards.length > 0 || this.#rules.lock;
    await this.#finish(await (fenced ? this.#putEach(byId, guards) : this.#putInBatches([...byId.values()])), options);
  }

  async update(key: Document, changes: Update<Stored>, options: ConditionalWriteOptions<Stored>): Promise<Item> {
    const { toAttributes, toDocument } = await loadDocuments();
    const { keys, tableName } = this.#parts.store;
    const { schema } = this.#rules;
    const attempt = await this.#write(key, options, async (current) => {
      const computed = typeof changes === "function";
      if (!computed && !current)
        throw new UnstaleError("NOT_FOUND", `${tableName} has no item with this key to update`);
      const wanted = asDocument(computed ? await changes(current) : changes);
      const merged = { ...Object.fromEntries(keys.names.map((name) => [name, key[name]])), ...current, ...wanted };
      if (keys.idOf(merged) !== keys.idOf(key))
        throw new UnstaleError("INVALID_ITEM", "an update cannot change the key");
      await conform(
        schema,
        Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== undefined)),
        "written",
      );
      const changed = Object.entries(wanted).filter(([name]) => !keys.names.includes(name) && name !== WRITE_IDS);
      const remove = changed.filter(([, value]) => value === undefined).map(([name]) => name);
      return { kind: "update", set: toAttributes(Object.fromEntries(changed)), remove, guarded: computed };
    });
    try {
      return await conform(schema, toDocument(attempt?.after as Attributes), "read");
    } catch (error) {
      throw asWriteError(error, "yes");
    }
  }

  async delete(key: Document, options: ConditionalWriteOptions<Stored>): Promise<boolean> {
    const attempt = await this.#write(key, options, () => ({ kind: "delete", guarded: false }));
    return attempt?.before !== undefined;
  }

  checkedId(key: unknown): string {
    const id = this.#parts.store.keys.idOf(key);
    this.#parts.store.keys.check(id);
    return id;
  }

  async #prepare(item: Stored): Promise<Attributes> {
    this.checkedId(asDocument(item));
    await conform(this.#rules.schema, item, "written");
    return (await loadDocuments()).toAttributes(item as Document);
  }

  /** A `fence` that is there but undefined is refused: it is what a read lock's callback would pass. */
  async #guardsOf(options: FencedWriteOptions): Promise<Guard[]> {
    return "fence" in options ? [(await this.#parts.locks()).guard(options.fence as Fence)] : [];
  }

  async #write(
    key: unknown,
    options: ConditionalWriteOptions<Stored>,
    plan: (current: Stored | undefined) => Plan | Promise<Plan>,
  ): Promise<Commit["attempt"]> {
    await beforeWriting(() => checkOptions(options, CONDITIONAL_OPTIONS, "a write"));
    const id = await beforeWriting(() => this.checkedId(key));
    const guards = await beforeWriting(() => this.#guardsOf(options));
    const { toDocument } = await loadDocuments();
    const result = await this.#commit(id, guards, async (stored) => {
      const current = stored && (toDocument(stored) as Stored);
      if (!options.if) return plan(current);
      if (options.if(current) !== true) {
        throw new UnstaleError(
          "CONDITION_FAILED",
          `the item in ${this.#parts.store.tableName} does not meet the write's condition`,
        );
      }
      return { ...(await plan(current)), guarded: true };
    });
    await this.#finish({ ...result, changes: this.#changesOf(id, result) }, options);
    return result.attempt;
  }

  /** Never throws. The item's lock, if any, is not held through the invalidation and its wait. */
  async #commit(id: string, guards: readonly Guard[], decide: Decide): Promise<Commit> {
    const parts = this.#parts;
    const { lock } = this.#rules;
    if (!lock) return commit(parts, id, decide, guards);
    let result: Commit | undefined;
    try {
      const locks = await parts.locks();
      return await locks.writingItem(parts.store.tableName, id, lock, async ({ fence }) => {
        // As a load, so that a read inside `decide` does not share a fetch that is waiting for this very lock.
        result = await asLoad(() => commit(parts, id, decide, [...guards, locks.guard(fence)]));
        return result;
      });
    } catch (error) {
      // The fence has decided the write, whatever became of the lock afterwards.
      return result ?? { written: "no", attempt: undefined, confirmed: true, error };
    }
  }

  /** A refused write invalidates too. It may repeat one whose writer died, and its caller will want the newer item. */
  #changesOf(id: string, { attempt, confirmed }: Commit): ItemChange[] {
    if (!attempt) return [];
    const key = this.#parts.store.keys.attributesOf(id);
    if (!confirmed) return [{ key }];
    const images = [attempt.before, attempt.after].filter((image) => image !== undefined);
    return [{ key, fingerprint: fingerprintItem(attempt.after), images }];
  }

  async #putInBatches(items: readonly Attributes[]): Promise<Outcome> {
    const { written, error } = await batchPut(this.#parts, items);
    const changes = items.map((key) => ({ key, fingerprint: written === "yes" ? fingerprintItem(key) : undefined }));
    return { changes: written === "no" ? [] : changes, written, error };
  }

  /** A batch cannot be fenced. No put waits for one lock while it holds another, so their order does not matter. */
  async #putEach(byId: ReadonlyMap<string, Attributes>, guards: readonly Guard[]): Promise<Outcome> {
    const changes: ItemChange[] = [];
    let failure: Commit | undefined;
    let touched = false;
    const put = async ([id, item]: [string, Attributes]): Promise<void> => {
      if (failure) return;
      const result = await this.#commit(id, guards, async () => ({ kind: "put", item, guarded: false }));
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
    const { shape, streamed } = this.#rules;
    try {
      if (changes.length > 0) {
        await this.#parts.invalidator.publish(await invalidationOf(shape, changes), { wait, streamed, written });
      }
    } catch (invalidationError) {
      if (written === "yes") throw invalidationError;
    }
    if (written !== "yes") throw asWriteError(error, written);
  }
}

function asDocument(value: unknown): Document {
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Document;
  throw new UnstaleError(
    "INVALID_ITEM",
    `expected an object of attributes; got ${value === null ? "null" : typeof value}`,
  );
}

async function beforeWriting<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw asWriteError(error, "no");
  }
}
