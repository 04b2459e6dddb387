// Upstash's Lua has a smaller stack than Redis's, and its requests a limit of their own. Only the largest calls show that.
import { keyDigest, sourceHash, WHOLE_SOURCE } from "../../coherence/digests.ts";
import { bodyOf, formatBody, NO_BASIS } from "../../coherence/entry.ts";
import { SharedFilter } from "../../coherence/filter.ts";
import { MAX_CALL_BYTES, MAX_CALL_KEYS, MAX_INVALIDATION_KEYS, MAX_VALUES } from "../../coherence/limits.ts";
import type { Fill, Lookup, Shard } from "../../coherence/shard.ts";
import { Bitmap, dimensionsFor } from "../../read/bitmap.ts";
import type { Container } from "../container.ts";
import { adminScript } from "../scripts.ts";

const LIFE_MS = 60_000;
const WATCH_MS = 10_000;
const RATE = 0.001;
/** The rest of a key's share of a call is for its id and fingerprint. */
const PAYLOAD = "x".repeat(MAX_CALL_BYTES / MAX_CALL_KEYS - 100);

function expect(right: unknown, step: string): asserts right {
  if (!right) throw new Error(`${step} of a full batch gave a wrong result`);
}

async function buildEmptyFilter(shard: Shard, source: string, token: string): Promise<boolean> {
  const filter = new SharedFilter(shard, source);
  const time = shard.redisClock.timeAt();
  const dimensions = dimensionsFor(MAX_CALL_KEYS, RATE);
  const sizes = { ...dimensions, capacity: MAX_CALL_KEYS, rate: RATE, count: 0 };
  const wanted = { ...sizes, token, position: 0, startedAt: time, cursors: "", busyUntil: 0 };
  const begun = await filter.begin(wanted, { force: true });
  return begun !== undefined && filter.checkpoint({ ...begun, finishedAt: time }, Bitmap.empty(dimensions).toText());
}

function fillOf(source: string, id: string, loadedAt: number): Fill {
  const neededUntil = loadedAt + LIFE_MS;
  const lifetime = { loadedAt, freshUntil: 0, expiresAt: neededUntil, extendBy: 0, maxAt: neededUntil };
  return {
    digest: keyDigest(source, id),
    watchMs: WATCH_MS,
    dependencies: Array.from({ length: MAX_VALUES / MAX_CALL_KEYS }, (_, n) => keyDigest(source, `${id} ${n}`)),
    entry: { ...lifetime, fingerprint: id, watchable: true },
    neededUntil,
    body: formatBody(bodyOf(id, { payload: PAYLOAD, fingerprint: id }, NO_BASIS)),
  };
}

/** Takes one batch of a filtered scratch source through its whole life, with the most keys, dependencies and bytes. */
export async function tryFullBatch({ shards, invalidator, runtime }: Container): Promise<string> {
  const shard = shards.first;
  const token = runtime.token();
  const name = `table/${token}`;
  const source = sourceHash(name);
  const written = Array.from({ length: MAX_INVALIDATION_KEYS }, (_, n) => String(n));
  const ids = written.slice(0, MAX_CALL_KEYS);

  async function lookUp(kind: "filtered" | "claimed" | "hit", watchMs = 0): Promise<Lookup> {
    const questions = ids.map((id) => ({ digest: keyDigest(source, id), watchMs, rejectedAt: 0, fingerprint: "" }));
    const lookup = await shard.lookup(questions, { claimant: token, filtered: true });
    expect(lookup, "a lookup");
    expect(
      lookup.findings.every((finding) => finding.kind === kind),
      "a lookup",
    );
    return lookup;
  }
  async function invalidate(): Promise<void> {
    const recorded = await invalidator.record({
      keys: written.map((id) => ({ source: name, id, fingerprint: "new" })),
    });
    expect(recorded.in === "redis", "an invalidation");
  }

  try {
    expect(await buildEmptyFilter(shard, source, token), "building a filter");
    await lookUp("filtered");
    await invalidate();
    const { reply } = await lookUp("claimed");
    const fills = ids.map((id) => fillOf(source, id, shard.redisClock.timeAt()));
    const verdicts = await shard.fill({ epoch: reply.epoch, position: reply.position, token }, fills);
    expect(
      verdicts.every(({ right }) => right),
      "a fill",
    );
    // Longer than the fill's, so that Redis has to grant every watch again.
    await lookUp("hit", 4 * WATCH_MS);
    await invalidate();
    await lookUp("claimed");
    return `${MAX_CALL_KEYS} keys of a filtered table, ${MAX_CALL_BYTES / 1e6} MB in all, were stored and read, and ${MAX_INVALIDATION_KEYS} invalidated`;
  } finally {
    await shard.connection.eval(adminScript("forget"), [`${shard.prefix}head`], [source + WHOLE_SOURCE]);
  }
}
