import { batches } from "../batches.ts";
import { sourceHash } from "../coherence/digests.ts";
import type { Invalidator } from "../coherence/invalidator.ts";
import { readable } from "../coherence/names.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import type { Attributes } from "../dynamo/ports.ts";
import type { Settings } from "../settings.ts";
import { invalidationOf, sourceOfTable } from "../table/changes.ts";
import type { Keys } from "../table/keys.ts";
import { fingerprintItem } from "../table/payload.ts";
import type { RegisteredTable, TableRegistry } from "../table/registry.ts";
import { Store } from "../table/store.ts";
import { catchUp, type PeekParts, peek, served } from "./peek.ts";
import { walk } from "./walk.ts";

/** One BatchGetItem, and 40 MB at the very most. */
const KEYS_A_CALL = 100;
/** In a Redis full of other keys most pages are empty, and each is billed. */
const SAMPLED_PER_PAGE = 10;
const MIN_PAGES = 100;

export interface AuditResult {
  /** How many entries were compared with the table. */
  readonly checked: number;
  /** How many of them were still wrong at the second look. They have been invalidated. */
  readonly mismatches: number;
}

export interface AuditParts extends PeekParts {
  readonly dynamo: Dynamo;
  readonly tables: TableRegistry;
  readonly invalidator: Pick<Invalidator, "publish">;
  readonly settings: Pick<Settings, "emit">;
}

export interface AuditPlan {
  /** Infinity for every entry, which leaves the scheduled audit's place alone. */
  readonly sample: number;
  readonly samplingMs: number;
  readonly recheckMs: number;
  readonly onProgress?: (checked: number) => void;
  /** Told of the entries that differed, before the wait. */
  readonly onSuspects?: (count: number) => void;
  readonly onMismatch?: (id: string) => void;
}

/** An entry that differs from the table. */
interface Difference {
  readonly id: string;
  /** Tells this entry from a later one of the same key. */
  readonly fill: string;
}

/**
 * The id of the item that an entry holds. Undefined for a query's page, and for an item of a table in another region or
 * account, whose ids are not keys. A long id is stored only as its hash, so there the item itself must say what it is.
 */
function itemIdOf(keys: Keys, storedId: string, item: Attributes | undefined): string | undefined {
  try {
    const id = keys.idOfItem(storedId.startsWith(":") ? keys.attributesOf(storedId.slice(1)) : (item ?? {}));
    keys.check(id);
    return readable(id) === storedId ? id : undefined;
  } catch {
    return undefined;
  }
}

/** One shard's share of an audit. */
class ShardAudit {
  checked = 0;
  /** By digest. */
  readonly suspects = new Map<string, Difference>();
  readonly #parts: AuditParts;
  readonly #shard: Shard;
  readonly #store: Store;

  constructor(parts: AuditParts, shard: Shard, store: Store) {
    this.#parts = parts;
    this.#shard = shard;
    this.#store = store;
  }

  /** Returns false if the cache is bypassed. */
  async firstLook(sample: number, stopAt: number, onPage: () => void): Promise<boolean> {
    if (!(await catchUp(this.#parts, this.#shard))) return false;
    const source = sourceHash(sourceOfTable(this.#store.tableName));
    const seen = new Set<string>();
    let pagesLeft = Math.max(MIN_PAGES, sample / SAMPLED_PER_PAGE);
    for await (const page of walk(this.#shard, source, Number.isFinite(sample))) {
      const digests = new Set(page.filter((digest) => !seen.has(digest)));
      for (const digest of digests) seen.add(digest);
      const { checked, differences } = await this.#compare(digests);
      this.checked += checked;
      for (const [digest, difference] of differences) this.suspects.set(digest, difference);
      onPage();
      if (this.checked >= sample || --pagesLeft <= 0 || this.#parts.clock.now() >= stopAt) break;
    }
    return true;
  }

  /** The ids of the suspects that are still served, and still differ. */
  async secondLook(): Promise<string[]> {
    if (this.suspects.size === 0 || !(await catchUp(this.#parts, this.#shard))) return [];
    const { differences } = await this.#compare(this.suspects.keys());
    return [...differences].flatMap(([digest, { id, fill }]) => (this.suspects.get(digest)?.fill === fill ? [id] : []));
  }

  async #compare(digests: Iterable<string>): Promise<{ checked: number; differences: Map<string, Difference> }> {
    const differences = new Map<string, Difference>();
    let checked = 0;
    for (const batch of batches(digests, KEYS_A_CALL)) {
      const cached = [...(await peek(this.#shard, batch))].flatMap(([digest, entry]) => {
        const answer = entry !== "filtered" && served(entry.body);
        if (!answer) return [];
        const id = itemIdOf(this.#store.keys, entry.body.id, answer.item);
        return id === undefined ? [] : [{ digest, id, fingerprint: fingerprintItem(answer.item), ...entry.lifetime }];
      });
      const items = await this.#store.readMany(cached.map(({ id }) => id));
      checked += cached.length;
      for (const [i, { digest, id, fingerprint, loadedAt, maxAt }] of cached.entries()) {
        if (fingerprint === fingerprintItem(items[i])) continue;
        differences.set(digest, { id, fill: `${fingerprint} ${loadedAt} ${maxAt}` });
      }
    }
    return { checked, differences };
  }
}

/**
 * Compares a table's cached entries with consistent reads, and invalidates those that stay wrong. If a shard fails, the
 * others are audited before that is thrown.
 *
 * A write in progress looks like a fault: the table has v2 and Redis still has v1. But its invalidation removes that
 * entry, so a difference counts only if the very same entry is still served, and still differs, after a wait. A key
 * that is written without pause may differ at both looks, but not by the same entry.
 */
export async function auditTable(
  parts: AuditParts,
  { name, keys }: Pick<RegisteredTable, "name" | "keys">,
  plan: AuditPlan,
): Promise<AuditResult> {
  const { shards, clock, dynamo, tables, invalidator, settings } = parts;
  const audits = shards.all.map((shard) => new ShardAudit(parts, shard, new Store(dynamo, name, keys)));
  const total = (count: (audit: ShardAudit) => number): number => audits.reduce((sum, one) => sum + count(one), 0);
  const failures: unknown[] = [];
  const noteFailure = (error: unknown): undefined => void failures.push(error);

  const stopAt = clock.now() + plan.samplingMs;
  const onPage = () => plan.onProgress?.(total(({ checked }) => checked));
  const looked = await Promise.all(
    audits.map((audit) => audit.firstLook(plan.sample / audits.length, stopAt, onPage).catch(noteFailure)),
  );
  const suspects = total(({ suspects }) => suspects.size);
  if (suspects > 0) {
    plan.onSuspects?.(suspects);
    await clock.sleep(plan.recheckMs);
  }
  const confirmed = await Promise.all(audits.map((audit) => audit.secondLook().catch(noteFailure)));
  const wrong = confirmed.flatMap((ids) => ids ?? []);

  const result = { checked: total(({ checked }) => checked), mismatches: wrong.length };
  // Counted first, so that a repair that fails does not hide what was found.
  if (looked.some(Boolean)) settings.emit({ type: "audit", source: sourceOfTable(name), ...result });
  for (const id of wrong) plan.onMismatch?.(id);
  const changes = wrong.map((id) => ({ key: keys.attributesOf(id) }));
  if (changes.length > 0) await invalidator.publish(await invalidationOf(tables.shapeOf(name, keys.names), changes));
  if (failures.length > 0) throw failures[0];
  return result;
}
