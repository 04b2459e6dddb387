import { keyDigest, sourceDigest, sourceHash } from "../coherence/digests.ts";
import { ABSENT, type Entry, parseEntry } from "../coherence/entry.ts";
import { SYNC } from "../coherence/trust.ts";
import type { Core } from "../core.ts";
import { UnstaleError } from "../errors.ts";
import { type Finding, LOOKUP, type LookupInput } from "../protocol/lookup.ts";
import { decodeItem, fingerprintItem } from "../table/payload.ts";

/** A page of values is larger than a reader's call, and nobody is waiting for it. */
export const PAGE_TIMEOUT_MS = 5000;

const TRUST_TRIES = 20;
const TRUST_POLL_MS = 100;

interface Sighting {
  /** `hit`, `filtered`, or `busy` when Redis has nothing to serve. */
  readonly finding: Finding;
  /** Set on a hit, unless the entry is damaged, which makes it a miss. */
  readonly entry: Entry | undefined;
}

/**
 * Has the outbox applied, as a reader would, so that a peek does not show entries that no reader could get. Returns
 * false if the cache is bypassed.
 */
export async function catchUp({ log, trust, clock }: Core): Promise<boolean> {
  for (let tries = 0; tries < TRUST_TRIES; tries++) {
    const reply = await log.run(SYNC, { timeoutMs: PAGE_TIMEOUT_MS });
    if (reply.role === "bypass") return false;
    const renewed = reply.role === "renew" && (await trust.renewIfAsked(reply));
    if (renewed) continue;
    if (reply.trusted) return true;
    await clock.sleep(TRUST_POLL_MS);
  }
  throw new UnstaleError("UNAVAILABLE", "Redis is not trusted, because the control table cannot be read in time");
}

/** What Redis would answer for each of at most 1,000 keys. It claims none of them. */
export async function peek(core: Core, source: string, ids: readonly string[]): Promise<Map<string, Sighting>> {
  const hash = sourceHash(source);
  const input: LookupInput = { source: sourceDigest(hash), filter: true, peek: true, refreshMs: 0, waiting: undefined };
  const sightings = new Map<string, Sighting>();
  for (let pending = ids; pending.length > 0; pending = pending.filter((id) => !sightings.has(id))) {
    const { results } = await core.log.run(LOOKUP, {
      input,
      keys: pending.map((id) => core.names.entry(source, id)),
      args: pending.map((id) => keyDigest(hash, id)),
      timeoutMs: PAGE_TIMEOUT_MS,
    });
    for (const [i, id] of pending.entries()) {
      const finding = results[2 * i] as Finding;
      if (finding !== "again") sightings.set(id, { finding, entry: parseEntry(results[2 * i + 1] ?? "") });
    }
  }
  return sightings;
}

/** Of the item that a reader would get, whatever the entry's header claims. Undefined if no reader could decode it. */
export function fingerprintServed(entry: Entry | undefined): string | undefined {
  if (entry?.payload === undefined) return undefined;
  try {
    return fingerprintItem(entry.payload === ABSENT.payload ? undefined : decodeItem(entry.payload));
  } catch {
    return undefined;
  }
}
