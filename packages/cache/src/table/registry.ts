import type { Attributes } from "../dynamo/ports.ts";
import { namedTags } from "../read/policy.ts";
import { toDocument } from "./attributes.ts";
import type { TableShape } from "./changes.ts";
import type { Keys } from "./keys.ts";

type Invalidates = (item: never) => unknown;

/** What one `cache.table` or `attach` call says of a table. */
export interface Declaration {
  readonly keys: Keys;
  readonly invalidates?: Invalidates | undefined;
  readonly filterRate?: number | undefined;
  /** The partition key of each global index whose queries are cached, by the index's name. */
  readonly indexes?: Readonly<Record<string, string>> | undefined;
}

/** All that has been said of a table. A single-table app has a handle for each entity, and each adds to this. */
export interface RegisteredTable {
  readonly name: string;
  readonly keys: Keys;
  readonly invalidates: readonly Invalidates[];
  readonly filterRate: number | undefined;
  readonly indexes: Readonly<Record<string, string>>;
}

/** The tables that one cache has been told of. Writes and handlers look here each time, so the order of calls is free. */
export class TableRegistry {
  readonly #byName = new Map<string, RegisteredTable>();

  get all(): RegisteredTable[] {
    return [...this.#byName.values()];
  }

  get(name: string): RegisteredTable | undefined {
    return this.#byName.get(name);
  }

  declare(name: string, { keys, invalidates, filterRate, indexes }: Declaration): void {
    const known = this.#byName.get(name);
    const rates = [filterRate, known?.filterRate].filter((rate) => rate !== undefined);
    this.#byName.set(name, {
      name,
      keys: known?.keys ?? keys,
      invalidates: [...new Set([...(known?.invalidates ?? []), ...(invalidates ? [invalidates] : [])])],
      filterRate: rates.length > 0 ? Math.min(...rates) : undefined,
      indexes: { ...known?.indexes, ...indexes },
    });
  }

  /** DynamoDB takes a key's attributes in any order, so unless it has said which is the partition key, either may be. */
  shapeOf(name: string, keyNames: readonly string[], partitionNames = keyNames): TableShape {
    const { invalidates = [], indexes = {} } = this.#byName.get(name) ?? {};
    async function tagsInvalidatedBy(item: Attributes): Promise<string[]> {
      const document = (await toDocument(item)) as never;
      return invalidates.flatMap((tagsOf) => namedTags(tagsOf(document)));
    }
    return {
      name,
      keyNames,
      partitionNames,
      indexes,
      tagsInvalidatedBy: invalidates.length > 0 ? tagsInvalidatedBy : undefined,
    };
  }
}
