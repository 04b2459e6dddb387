import { batches, groupBy } from "../batches.ts";
import type { Finding } from "../coherence/findings.ts";
import { MAX_CALL_KEYS } from "../coherence/limits.ts";
import type { Shards } from "../coherence/shards.ts";
import type { Hits } from "./hits.ts";
import type { Memory } from "./memory.ts";
import type { Answer, Miss } from "./miss.ts";
import type { Tier } from "./origin.ts";

interface Parts<Value> {
  readonly shards: Shards;
  readonly memory: Memory;
  readonly hits: Hits<Value>;
}

/** For keys whose load has failed: whatever memory or Redis still holds and does not know to be overwritten, by id. */
export async function staleAnswers<Value>(
  { shards, memory, hits }: Parts<Value>,
  failed: readonly Miss<Value>[],
): Promise<Map<string, Answer<Value>>> {
  const answers = new Map<string, Answer<Value>>();
  function answer({ id }: Miss<Value>, value: Value | undefined, tier: Tier): void {
    answers.set(id, { value, tier, stale: true, goodUntil: Number.POSITIVE_INFINITY, basis: undefined, expiresAt: 0 });
  }
  for (const miss of failed)
    if (miss.held && !memory.check(miss.held).dropped) answer(miss, miss.held.copy.value, "memory");

  const lacking = shards.control?.latest?.bypass ? [] : failed.filter(({ id }) => !answers.has(id));
  for (const [shard, share] of groupBy(lacking, (miss) => miss.shard)) {
    for (const batch of batches(share, MAX_CALL_KEYS)) {
      const lookup = await shard.peek(batch.map(({ digest }) => digest)).catch(() => undefined);
      if (!lookup) break;
      for (const [i, miss] of batch.entries()) {
        const found = lookup.findings[i] as Finding;
        const copy = found.kind === "hit" ? await hits.copyOf({ miss, found, reply: lookup.reply }) : undefined;
        if (copy) answer(miss, copy.value, "redis");
      }
    }
  }
  return answers;
}
