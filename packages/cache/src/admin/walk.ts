import { DIGEST_CHARS } from "../coherence/digests.ts";
import type { Shard } from "../coherence/shard.ts";
import { PAGE_TIMEOUT_MS } from "./peek.ts";
import { adminScript } from "./scripts.ts";

const START = "0";

/**
 * Yields the digests under which one shard holds something for `source`, a page at a time. With `resume` it starts where
 * the last such walk was left, and comes round to the keys before that.
 */
export async function* walk(shard: Shard, source: string, resume: boolean): AsyncGenerator<string[]> {
  const noteKey = `${shard.prefix}audit:${source}`;
  let fromStart = false;
  for (let cursor = resume ? "" : START; !(fromStart && cursor === START); ) {
    const args = [cursor, `${shard.entryKey(source)}*`, resume ? "note" : ""];
    const reply = await shard.connection.eval(adminScript("walk"), [noteKey], args, { timeoutMs: PAGE_TIMEOUT_MS });
    const [from, next, keys] = reply as [string, string, string[]];
    fromStart ||= from === START;
    cursor = next;
    yield keys.map((key) => key.slice(-DIGEST_CHARS));
  }
}
