import { batches } from "../batches.ts";
import type { Core } from "../core.ts";
import { invalidationOf, sourceOfTable, type TableShape } from "../table/changes.ts";
import { Keys } from "../table/keys.ts";
import { fingerprintItem } from "../table/payload.ts";
import { Store } from "../table/store.ts";
import { catchUp, fingerprintServed, peek } from "./peek.ts";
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

export interface AuditedTable {
  readonly shape: TableShape;
  /** For an attached table, whose client may reach another region or account than the cache's own. */
  readonly store?: Store;
}

interface AuditPlan {
  /** Infinity for every entry, which leaves the scheduled audit's place alone. */
  readonly sample: number;
  readonly samplingMs: number;
  readonly recheckMs: number;
  readonly onProgress?: (checked: number) => void;
  /** Told of the entries that differed, before the wait. */
  readonly onSuspects?: (count: number) => void;
  readonly onMismatch?: (id: string) => void;
}

/** The queries of an attached table are cached beside its items, under ids that are not keys. */
function isKey(keys: Keys, id: string): boolean {
  try {
    keys.check(id);
    return keys.idOfItem(keys.attributesOf(id)) === id;
  } catch {
    return false;
  }
}

/** Returns how many of `ids` have an entry that would be served, and for each one that differs, which fill stored it. */
async function compare(
  core: Core,
  source: string,
  store: Store,
  ids: Iterable<string>,
): Promise<{ checked: number; wrong: Map<string, string> }> {
  const wrong = new Map<string, string>();
  let checked = 0;
  for (const batch of batches(ids, KEYS_A_CALL)) {
    const served = [...(await peek(core, source, batch))].flatMap(([id, { entry }]) => {
      const fingerprint = fingerprintServed(entry);
      // Each fill draws its own `maxAt`, and reads leave it alone.
      return fingerprint ? [{ id, fingerprint, fill: `${fingerprint} ${entry?.maxAt}` }] : [];
    });
    const items = await store.readMany(served.map(({ id }) => id));
    checked += served.length;
    for (const [i, { id, fingerprint, fill }] of served.entries()) {
      if (fingerprint !== fingerprintItem(items[i])) wrong.set(id, fill);
    }
  }
  return { checked, wrong };
}

/**
 * Compares a table's cached entries with consistent reads, and invalidates those that stay wrong.
 *
 * A write in progress looks like a fault: the table has v2 and Redis still has v1. But its invalidation removes that
 * entry, so a difference counts only if the very same entry is still served, and still differs, after a wait. A key
 * that is written without pause may differ at both looks, but not by the same entry.
 */
export async function auditTable(core: Core, table: AuditedTable, plan: AuditPlan): Promise<AuditResult> {
  const { clock, invalidator, settings } = core;
  const { shape, store = new Store(core.dynamo, shape.name, new Keys(shape.keyNames)) } = table;
  const { keys } = store;
  const source = sourceOfTable(shape.name);
  const stopAt = clock.now() + plan.samplingMs;
  if (!(await catchUp(core))) return { checked: 0, mismatches: 0 };

  const seen = new Set<string>();
  const suspects = new Map<string, string>();
  let checked = 0;
  let pagesLeft = Math.max(MIN_PAGES, plan.sample / SAMPLED_PER_PAGE);
  for await (const page of walk(core, source, Number.isFinite(plan.sample))) {
    const ids = page.filter((id) => !seen.has(id) && isKey(keys, id));
    for (const id of ids) seen.add(id);
    const found = await compare(core, source, store, ids);
    checked += found.checked;
    for (const [id, fill] of found.wrong) suspects.set(id, fill);
    plan.onProgress?.(checked);
    if (checked >= plan.sample || --pagesLeft <= 0 || clock.now() >= stopAt) break;
  }

  const confirmed: string[] = [];
  if (suspects.size > 0) {
    plan.onSuspects?.(suspects.size);
    // A writer that could not reach Redis is covered only once the trust from before its write has run out.
    await clock.sleep(Math.max(plan.recheckMs, core.outbox ? core.log.terms.trustMs : 0));
    const { wrong } = await compare(core, source, store, (await catchUp(core)) ? suspects.keys() : []);
    for (const [id, fill] of wrong) if (suspects.get(id) === fill) confirmed.push(id);
  }

  // Counted first, so that a repair that fails does not hide what was found.
  settings.emit({ type: "audit", source, checked, mismatches: confirmed.length });
  for (const id of confirmed) plan.onMismatch?.(id);
  const changes = confirmed.map((id) => ({ key: keys.attributesOf(id) }));
  if (changes.length > 0) await invalidator.publish(await invalidationOf(shape, changes), {});
  return { checked, mismatches: confirmed.length };
}
