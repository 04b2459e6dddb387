import type { Clock } from "../clock.ts";
import { ABSENT, type Body, type Lifetime, parseBody } from "../coherence/entry.ts";
import type { Finding } from "../coherence/findings.ts";
import { GRACE_MS } from "../coherence/limits.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import { longestLeaseOnRecord, TRUST } from "../coherence/terms.ts";
import type { Attributes } from "../dynamo/ports.ts";
import { UnstaleError } from "../errors.ts";
import { decodeItem } from "../table/payload.ts";

/** A page of values is larger than a reader's call, and nobody is waiting for it. */
export const PAGE_TIMEOUT_MS = 5000;

const TRUST_POLL_MS = 200;

export interface PeekParts {
  readonly shards: Shards;
  readonly clock: Clock;
}

export interface Entry {
  readonly body: Body;
  readonly lifetime: Lifetime;
}

/**
 * Renews trust in one shard, and so has its outbox applied: a peek then shows no entry that no reader could get. It
 * waits for a takeover to end. Returns false if the cache is bypassed.
 */
export async function catchUp({ shards, clock }: PeekParts, shard: Shard): Promise<boolean> {
  const startedAt = clock.now();
  for (;;) {
    const reply = await shard.trust.renew("sync");
    const { bypass, takingOver, terms = {} } = shards.control?.latest ?? {};
    if (bypass) return false;
    if (!takingOver && shard.trust.covers(reply)) return true;
    if (clock.now() - startedAt > shards.terms.waitFor(TRUST, terms) + longestLeaseOnRecord(terms) + GRACE_MS) {
      const cause = takingOver
        ? "containers disagree on the list of shards"
        : "trust in it could not be renewed in time";
      throw new UnstaleError("UNAVAILABLE", `Redis may not answer, because ${cause}`);
    }
    await clock.sleep(TRUST_POLL_MS);
  }
}

/** The same for every shard. */
export async function catchUpAll(parts: PeekParts): Promise<boolean> {
  return (await Promise.all(parts.shards.all.map((shard) => catchUp(parts, shard)))).every(Boolean);
}

/**
 * What a shard would answer for at most `MAX_CALL_KEYS` digests of one source. It claims none of them. A digest is left
 * out if there is nothing to serve, or its entry is damaged.
 */
export async function peek(shard: Shard, digests: readonly string[]): Promise<Map<string, Entry | "filtered">> {
  const seen = new Map<string, Entry | "filtered">();
  for (let pending = digests; pending.length > 0; ) {
    const { findings } = await shard.peek(pending, PAGE_TIMEOUT_MS);
    for (const [i, digest] of pending.entries()) {
      const found = findings[i] as Finding;
      if (found.kind === "filtered") seen.set(digest, "filtered");
      if (found.kind !== "hit") continue;
      const body = parseBody(found.body);
      if (body) seen.set(digest, { body, lifetime: found.lifetime });
    }
    pending = pending.filter((_, i) => findings[i]?.kind === "again");
  }
  return seen;
}

/** What a reader would get, whatever the entry's fingerprint claims. Undefined if no reader could decode it. */
export function served({ payload }: Body): { item: Attributes | undefined } | undefined {
  try {
    return { item: payload === ABSENT.payload ? undefined : decodeItem(payload) };
  } catch {
    return undefined;
  }
}
