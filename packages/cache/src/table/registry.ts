import { check } from "../checks.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { namedTags } from "../read/policy.ts";
import { toDocument } from "./attributes.ts";
import type { TableShape } from "./changes.ts";
import type { Index } from "./indexes.ts";
import { Inspection } from "./inspection.ts";
import type { Keys } from "./keys.ts";
import type { Only } from "./only.ts";

/** A client may be attached for each request, with a new function of the same text each time. */
const MAX_ONLY_OF_ONE_TEXT = 8;

type Invalidates = (item: never) => unknown;

/** What one `cache.table` or `attach` call says of a table. */
export interface Declaration {
  readonly keys: Keys;
  readonly invalidates?: Invalidates | undefined;
  readonly filterRate?: number | undefined;
  readonly indexes?: readonly Index[] | undefined;
  /** Set by `attach`. */
  readonly attached?: { readonly only: Only | undefined } | undefined;
}

/** All that has been said of a table. A single-table app has a handle for each entity, and each adds to this. */
export interface RegisteredTable {
  readonly name: string;
  readonly keys: Keys;
  readonly invalidates: readonly Invalidates[];
  readonly filterRate: number | undefined;
  readonly indexes: readonly Index[];
  /** What its attached clients cache. By the function's text, under which closures may still differ. */
  readonly onlyByText: ReadonlyMap<string, readonly (Only | undefined)[]>;
}

async function tagsNamedBy(
  invalidates: readonly Invalidates[],
  item: Attributes,
  uncertain: ReadonlySet<string> | undefined,
): Promise<string[] | undefined> {
  const document = await toDocument(item);
  const tagsOfAll = (given: never): string[] => invalidates.flatMap((tagsOf) => namedTags(tagsOf(given)));
  if (!uncertain?.size) return tagsOfAll(document as never);
  const inspection = new Inspection();
  const tags = await inspection.run(document, tagsOfAll);
  return inspection.listed || [...uncertain].some((name) => inspection.names.has(name)) ? undefined : tags;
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

  declare(name: string, { keys, invalidates, filterRate, indexes = [], attached }: Declaration): void {
    const known = this.#byName.get(name);
    const rates = [filterRate, known?.filterRate].filter((rate) => rate !== undefined);
    const onlyByText = new Map(known?.onlyByText);
    if (attached) {
      const { only } = attached;
      const text = String(only?.decide);
      const others = (onlyByText.get(text) ?? []).filter((other) => other?.decide !== only?.decide);
      onlyByText.set(text, [...others, only].slice(-MAX_ONLY_OF_ONE_TEXT));
    }
    check(
      rates.length === 0 || [...onlyByText.values()].flat().every((only) => !only),
      `${name} has both \`filter\` and \`only\`, but a filter must hear of every item; remove one of them`,
    );
    this.#byName.set(name, {
      name,
      keys: known?.keys ?? keys,
      invalidates: [...new Set([...(known?.invalidates ?? []), ...(invalidates ? [invalidates] : [])])],
      filterRate: rates.length > 0 ? Math.min(...rates) : undefined,
      indexes: [...new Map([...(known?.indexes ?? []), ...indexes].map((index) => [index.digest, index])).values()],
      onlyByText,
    });
  }

  /** Whether the table is attached, and the `only` of every client leaves this item out. */
  leavesAlone(name: string, key: Attributes): boolean {
    const all = [...(this.#byName.get(name)?.onlyByText.values() ?? [])].flat();
    return all.length > 0 && all.every((only) => only?.includes(key) === false);
  }

  /** DynamoDB takes a key's attributes in any order, so unless it has said which is the partition key, either may be. */
  shapeOf(name: string, keyNames: readonly string[], partitionNames = keyNames): TableShape {
    const { invalidates = [], indexes = [] } = this.#byName.get(name) ?? {};
    return {
      name,
      keyNames,
      partitionNames,
      indexes,
      tagsInvalidatedBy:
        invalidates.length > 0 ? (item, uncertain) => tagsNamedBy(invalidates, item, uncertain) : undefined,
    };
  }
}
