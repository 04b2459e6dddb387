import type { Clock } from "../clock.ts";
import type { Shards } from "../coherence/shards.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { type ItemChange, isNarrow, needsImages, type TableShape } from "../table/changes.ts";
import { hasKeyValues } from "../table/key-values.ts";
import { expectNoWrites, type WasOvertaken } from "../table/overtaking.ts";
import { fromJson } from "../table/payload.ts";
import { applied } from "../table/requests.ts";
import { Store } from "../table/store.ts";
import type { Attempt } from "./attempt.ts";
import { returnValuesOf, sendReturning } from "./old-item.ts";
import type { Reply } from "./sdk.ts";
import { effectsOf } from "./update-effects.ts";
import type { Change, ItemWrite } from "./writes.ts";

// Which index partitions and tags a write invalidates follows from its images: the item before it and after it.
//
//   before   from the reply of a single write; for tags, failing that, read beforehand
//   after    from the request or the reply; failing that, read afterwards
//
// A read afterwards may see a later write. That one's writer then invalidates the image that this read missed.

export interface ImagesParts {
  readonly dynamo: Dynamo;
  readonly shards: Pick<Shards, "ownerOf">;
  readonly clock: Clock;
  readonly settings: { readonly tableTimeoutMs: number };
}

/** By write. An item that did not exist is undefined, and one that is not known is missing. */
type Items = Map<ItemWrite, Attributes | undefined>;

const present = (...images: (Attributes | undefined)[]): Attributes[] =>
  images.filter((image) => image !== undefined).map(fromJson);

/** Finds out what one attempt does to the items of one table. */
export class Images {
  readonly #parts: ImagesParts;
  readonly #attempt: Attempt;
  readonly #change: Change;
  readonly #shape: TableShape;
  /** Those whose images are of use, and that have a proper key. */
  readonly #writes: readonly ItemWrite[];
  readonly #before: Items = new Map();
  readonly #after: Items = new Map();
  #wasOvertaken: WasOvertaken | undefined;

  constructor(parts: ImagesParts, attempt: Attempt, change: Change) {
    const { shape } = change.table;
    this.#parts = parts;
    this.#attempt = attempt;
    this.#change = change;
    this.#shape = shape;
    this.#writes = needsImages(shape)
      ? change.writes.filter((write): write is ItemWrite => hasKeyValues(write?.item, shape.keyNames))
      : [];
    for (const write of this.#writes) if (write.replacesNothing) this.#before.set(write, undefined);
  }

  /** Sends the attempt of `all`, which has one for each table that it writes to. */
  static async send(attempt: Attempt, all: readonly Images[]): Promise<Reply> {
    const wanted = all.filter((images) => images.#writes.some((write) => !images.#before.has(write)));
    const [first] = wanted;
    if (!first) return attempt.send();
    const readBefore = () => Promise.all(wanted.map((images) => images.#readBefore()));
    const sendPlain = () => readBefore().then(() => attempt.send());

    const asked = returnValuesOf(attempt);
    if (asked !== "NONE" && asked !== "ALL_OLD" && asked !== "ALL_NEW") return sendPlain();
    if (asked === "ALL_NEW") await readBefore();
    const { oldItems } = first.#change.table;
    const { reply, image } = await (asked === "NONE" ? oldItems.send(attempt, sendPlain) : sendReturning(attempt));
    if (image) (asked === "ALL_NEW" ? first.#after : first.#before).set(first.#writes[0] as ItemWrite, image.item);
    return reply;
  }

  /** For an attempt that may have been stored. With `readAfter` it is over, and so the items can be looked at. */
  async changesOf(writes: readonly ItemWrite[], readAfter: boolean): Promise<ItemChange[]> {
    const overtaken = (await this.#wasOvertaken?.()) ?? false;
    const unclear: ItemWrite[] = [];
    for (const write of readAfter ? this.#writes : []) {
      const readable = write.update && !this.#after.has(write);
      if (readable && !(await isNarrow(this.#shape, this.#changeOf(write, overtaken)))) unclear.push(write);
    }
    await this.#read(unclear, this.#after);
    return writes.map((write) => this.#changeOf(write, overtaken));
  }

  #changeOf(write: ItemWrite, overtaken: boolean): ItemChange {
    const { item, update, leftAlone } = write;
    const change = { key: item, leftAlone };
    const [before, after] = [this.#before.get(write), this.#after.get(write)];
    const knowsBefore = write.replacesNothing ? this.#before.has(write) : this.#before.has(write) && !overtaken;
    if (!update) return knowsBefore ? { ...change, images: present(before, write.put) } : change;
    const { set, remove, computed, touched } = effectsOf(update);
    // What the update did not touch was the same before it.
    if (after) return { ...change, images: present(before, after), uncertain: knowsBefore ? undefined : touched };
    if (!knowsBefore) return change;
    const images = present(before, applied(before ?? item, { kind: "update", set, remove }));
    return { ...change, images, uncertain: computed };
  }

  /** Three more round trips are worth it to spare every tag, but not to spare an index. */
  async #readBefore(): Promise<void> {
    const writes = this.#writes.filter((write) => !this.#before.has(write) && !write.leftAlone);
    if (!this.#shape.tagsInvalidatedBy || writes.length === 0) return;
    const { keys, name } = this.#change.table;
    const ids = writes.map(({ item }) => keys.idOfItem(item));
    this.#wasOvertaken = await expectNoWrites(this.#parts.shards, name, ids);
    await this.#read(writes, this.#before);
  }

  /** If DynamoDB refuses or fails, the items stay unknown. */
  async #read(writes: readonly ItemWrite[], into: Items): Promise<void> {
    if (writes.length === 0) return;
    const { dynamo, clock, settings } = this.#parts;
    const { table, address } = this.#change;
    const ids = writes.map(({ item }) => table.keys.idOfItem(item));
    const reading = new Store(dynamo, address, table.keys, this.#attempt).readMany(ids);
    const items = await clock.within(settings.tableTimeoutMs, reading).catch(() => []);
    for (const [i, item] of items.entries()) into.set(writes[i] as ItemWrite, item);
  }
}
