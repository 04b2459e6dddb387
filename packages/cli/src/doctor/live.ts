// Checks by effect. They use a loader of their own, whose origin is a variable here, so they touch nobody's items.
import { catchUp, peek } from "../../../cache/src/admin/peek.ts";
import { walk } from "../../../cache/src/admin/walk.ts";
import { sourceDigest, sourceHash } from "../../../cache/src/coherence/digests.ts";
import type { Core } from "../../../cache/src/core.ts";
import { INSPECT } from "../../../cache/src/filter/scripts.ts";
import { Loader, sourceOfLoader } from "../../../cache/src/loader/loader.ts";
import { PlaceInLine } from "../../../cache/src/locks/line.ts";
import { lua } from "../../../cache/src/redis/port.ts";
import type { Stage } from "../stage.ts";
import { type Finding, failed, ok, skipped } from "./finding.ts";

const NAME = "unstale-doctor";
const SOURCE = sourceOfLoader(NAME);
const ROUNDS = 5;
const POLL_MS = 200;
const LOCK_TTL_MS = 30_000;
const BYPASSED = "the cache is bypassed";

/** What the filter's scripts need of Redis beyond the others', tried on scratch keys. Answers "C". */
const BITMAPS = lua(`
  local a, b = KEYS[1], KEYS[1] .. ':b'
  redis.call('SET', a, 'A', 'PX', 60000)
  redis.call('BITFIELD', a, 'SET', 'u1', 6, 1)
  redis.call('BITOP', 'OR', b, a, a)
  redis.call('RENAME', b, a)
  local text = redis.call('GETRANGE', a, 0, 0)
  redis.call('DEL', a)
  return text`);

function probe(core: Core, load: () => number): Loader<string, number> {
  return new Loader(core, { name: NAME, ttl: "5m", load });
}

/** A lock must keep a rival out until it is released. This draws no fence, so it leaves nothing in the control table. */
async function locksWork(core: Core): Promise<boolean> {
  const keys = [core.names.entry(SOURCE, core.runtime.token())];
  const [holder, rival] = [
    new PlaceInLine(core, keys, "write", LOCK_TTL_MS),
    new PlaceInLine(core, keys, "write", LOCK_TTL_MS),
  ];
  const takes = async (place: PlaceInLine) => (await place.acquire("leave"))[0] === "granted";
  const excludes = (await takes(holder)) && !(await takes(rival)) && (await holder.renew());
  return excludes && (await holder.release()) && (await takes(rival)) && rival.release();
}

export async function checkScripts(stage: Stage): Promise<Finding> {
  const core = stage.container(await stage.terms());
  await core.log.run(INSPECT, { input: { source: sourceDigest(sourceHash(SOURCE)) } });
  await peek(core, SOURCE, ["none"]);
  await walk(core, SOURCE, false).next();
  const bits = await core.redis.eval(BITMAPS, [core.names.entry(SOURCE, core.runtime.token())], []);
  if (bits !== "C") return failed("Redis's bit commands gave a wrong result");
  if (!(await locksWork(core))) return failed("a lock did not pass from one holder to the next as it should");
  return ok("Redis runs the lookup, the audit's scan, the filter's bit commands and a lock");
}

/** One container holds a value, another changes it, and the first must see that at once. */
export async function checkPromise(stage: Stage): Promise<Finding> {
  const options = { ...(await stage.terms()), retryQueueUrl: false } as const;
  const [near, far] = [stage.container(options), stage.container(options)];
  if (!(await catchUp(near))) return skipped(BYPASSED);
  const key = near.runtime.token();
  let version = 0;
  const [reader, writer] = [probe(near, () => version), probe(far, () => version)];
  await reader.get(key);
  let heldRounds = 0;
  for (let round = 0; round < ROUNDS; round++) {
    if ((await reader.read(key)).tier !== "origin") heldRounds++;
    version++;
    await writer.invalidate(key);
    const { value, tier } = await reader.read(key);
    if (value !== version) return failed(`a read after a write got the old value, from ${tier}`);
  }
  const shared = (await writer.read(key)).tier === "redis";
  await writer.invalidate(key, { wait: false });
  // A cache that keeps nothing is never stale, which would prove nothing.
  if (heldRounds === 0 || !shared)
    return failed("Redis did not keep what was stored. Is it full, or the token read-only?");
  return ok(`a second container saw each of ${ROUNDS} writes at once`);
}

/** Proves that something reads the retry queue, under this namespace and with this Redis. */
export async function checkRetries(stage: Stage, waitMs: number): Promise<Finding> {
  const core = stage.container({ ...(await stage.terms()), secondInvalidation: "1s" });
  if (!core.queue) return skipped("there is no retry queue");
  if (!(await catchUp(core))) return skipped(BYPASSED);
  const id = core.runtime.token();
  const isCached = async () => (await peek(core, SOURCE, [id])).get(id)?.entry !== undefined;
  await probe(core, () => 0).get(id);
  if (!(await isCached())) return skipped("Redis did not keep the test entry");
  if (!(await core.queue.sendInvalidation({ keys: [{ source: SOURCE, id }] })))
    return failed("the queue refused a message");
  for (const giveUpAt = core.clock.now() + waitMs; core.clock.now() < giveUpAt; await core.clock.sleep(POLL_MS)) {
    if (!(await isCached())) return ok("a queued invalidation was applied");
  }
  return failed(`a queued invalidation was not applied within ${waitMs / 1000}s. Look at the retry function's log`);
}
