import { batches, groupBy } from "../batches.ts";
import { keyDigest, sourceHash, WHOLE_SOURCE } from "../coherence/digests.ts";
import { MAX_CALL_KEYS } from "../coherence/limits.ts";
import type { Shards } from "../coherence/shards.ts";
import { sourceOfTable } from "./changes.ts";

// A batch or a transaction does not return the items that it replaced, so they are read before it.
//
// Overtaken: A reads v1, B writes v2 and invalidates, a value is built from v2, and A writes v3. A would name the tags
// of v1 and v3, and that value would stay. So A asks Redis whether the items were invalidated since before its read.

/** To be called after the write, and before its invalidation. It also says yes if Redis cannot tell. */
export type WasOvertaken = () => Promise<boolean>;

/** Must be awaited before the items are read. */
export async function expectNoWrites(
  shards: Pick<Shards, "ownerOf">,
  tableName: string,
  ids: readonly string[],
): Promise<WasOvertaken> {
  const source = sourceHash(sourceOfTable(tableName));
  const digests = ids.map((id) => keyDigest(source, id));
  const shares = await Promise.all(
    [...groupBy(digests, (digest) => shards.ownerOf(digest))].map(async ([shard, share]) => ({
      shard,
      share,
      reply: await shard.ask("sync"),
    })),
  );

  async function isUnwritten({ shard, share, reply }: (typeof shares)[number]): Promise<boolean> {
    if (!reply) return false;
    const since = { epoch: reply.epoch, position: reply.position };
    for (const batch of batches([source + WHOLE_SOURCE, ...share], MAX_CALL_KEYS)) {
      const [verdict] = await shard.verify([{ digests: batch, since, watchMs: 0, neededUntil: 0 }]);
      if (!verdict?.right || !verdict.reply) return false;
    }
    return true;
  }

  return async () => (await Promise.all(shares.map(isUnwritten))).includes(false);
}
