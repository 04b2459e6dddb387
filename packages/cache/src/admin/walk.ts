import { sourceHash } from "../coherence/digests.ts";
import type { Core } from "../core.ts";
import { lua } from "../redis/port.ts";
import { PAGE_TIMEOUT_MS } from "./peek.ts";

/** A script holds up all of Redis, so each call looks at few keys. */
const KEYS_A_STEP = 500;
const START = "0";

/** Without a cursor it starts from the noted one. Answers with the cursor that it used, the next one and some keys. */
const STEP = lua(`
  local from = ARGV[1] ~= '' and ARGV[1] or redis.call('GET', KEYS[1]) or '${START}'
  local page = redis.call('SCAN', from, 'MATCH', ARGV[2], 'COUNT', ${KEYS_A_STEP})
  if ARGV[3] == 'note' then redis.call('SET', KEYS[1], page[1], 'EX', 86400) end
  return {from, page[1], page[2]}`);

/**
 * Yields the ids under which Redis holds something for `source`, a page at a time. With `resume` it starts where the
 * last such walk was left, and comes round to the keys before that. An id too long to stand in a key's name is missed.
 */
export async function* walk(core: Core, source: string, resume: boolean): AsyncGenerator<string[]> {
  const prefix = core.names.entry(source, "");
  const noteKey = `${core.names.prefix}audit:${sourceHash(source)}`;
  let fromStart = false;
  for (let cursor = resume ? "" : START; !(fromStart && cursor === START); ) {
    const args = [cursor, `${prefix}*`, resume ? "note" : ""];
    const reply = await core.redis.eval(STEP, [noteKey], args, PAGE_TIMEOUT_MS);
    const [from, next, keys] = reply as [string, string, string[]];
    fromStart ||= from === START;
    cursor = next;
    yield keys.map((key) => key.slice(prefix.length));
  }
}
