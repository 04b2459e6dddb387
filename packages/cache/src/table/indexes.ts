import { check, checkName, checkOptions } from "../checks.ts";
import { indexDigest } from "../coherence/digests.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { idOfAttributes, Keys } from "./keys.ts";

/** Secondary indexes by name, each with its partition key and then its sort key if there is one. */
export type IndexOptions = Readonly<Record<string, { readonly key: readonly string[] }>>;

/**
 * A secondary index, as someone has declared it.
 *
 * Wrong key: a reader and a writer disagree on the partition key. Its name is part of the digests, so to the writer the
 * reader's index is one that it was not told of, and is voided whole. If both name the same wrong attribute, only
 * queries with an equation on it are cached, and the writer voids those for the values that the item had.
 */
export class Index {
  readonly name: string;
  readonly keyNames: readonly string[];
  readonly partitionName: string;
  /** Every page depends on this. It is written when nobody knows which partitions have changed. */
  readonly digest: string;
  readonly #source: string;

  constructor(source: string, name: string, keyNames: readonly string[]) {
    this.name = name;
    this.keyNames = keyNames;
    this.partitionName = keyNames[0] as string;
    this.#source = source;
    this.digest = this.#digestOf("");
  }

  /** Undefined if `item` is in no partition. */
  partitionDigestOf(item: Attributes): string | undefined {
    const { S, N, B } = item[this.partitionName] ?? {};
    return (S ?? N ?? B) === undefined ? undefined : this.#digestOf(idOfAttributes(item, [this.partitionName]));
  }

  #digestOf(partition: string): string {
    return indexDigest(this.#source, JSON.stringify([this.name, this.partitionName]), partition);
  }
}

/** `source` is the hash of the table's. */
export function indexesOf(source: string, options: IndexOptions = {}): Index[] {
  check(
    typeof options === "object" && options !== null && !Array.isArray(options),
    'indexes must give each index by its name, such as { byCategory: { key: ["category", "price"] } }',
  );
  return Object.entries(options).map(([name, index]) => {
    checkOptions(index, { key: true }, `the index ${name}`);
    return new Index(source, checkName(name, "an index's name"), new Keys(index.key).names);
  });
}
