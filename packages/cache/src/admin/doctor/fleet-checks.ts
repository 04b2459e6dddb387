// Checks by effect, in the fleet's own namespace. They read a source of their own, whose origin is a variable here, so they
// touch nobody's items.
import { keyDigest, sourceHash } from "../../coherence/digests.ts";
import type { Shard } from "../../coherence/shard.ts";
import { sourceOfLoader } from "../../loader/loader.ts";
import type { ReadPath } from "../../read/read-path.ts";
import { type Container, closing, startContainer } from "../container.ts";
import type { Fleet } from "../fleet.ts";
import { catchUpAll, peek } from "../peek.ts";
import { type Diagnosis, failed, ok, skipped } from "./diagnosis.ts";

const SOURCE = sourceOfLoader("unstale-doctor");
const ROUNDS = 3;
const LONGEST_LEASE_MS = 100;
/** Enough to be taken for a busy container, even at an operator's distance. */
const READS_PER_LEASE = 4;
const WATCH_PATIENCE_MS = 10_000;
const POLL_MS = 200;
const BYPASSED = "the cache is bypassed";

const digestOf = (id: string): string => keyDigest(sourceHash(SOURCE), id);

function openProbe({ readPaths }: Container, leaseMs: number, load: (id: string) => number): ReadPath<number> {
  const encoded = (id: string) => ({ payload: String(load(id)), fingerprint: String(load(id)) });
  const origin = {
    name: SOURCE,
    patienceMs: 1000,
    checkId() {},
    decode: Number,
    load: async (ids: readonly string[]) => ids.map(encoded),
  };
  return readPaths.open(origin, { lease: `${leaseMs}ms` });
}

/** A new id that this shard owns. */
function idAt({ shards, runtime }: Container, { number }: Shard): string {
  for (;;) {
    const id = runtime.token();
    if (shards.ownerOf(digestOf(id)).number === number) return id;
  }
}

/** Reads as a busy container does, without waiting for replies, until the key is held under a watch. */
async function becomesWatched({ clock }: Container, reader: ReadPath<number>, id: string): Promise<boolean> {
  const reads: Promise<unknown>[] = [];
  for (const giveUpAt = clock.now() + WATCH_PATIENCE_MS; !reader.isWatched(id) && clock.now() < giveUpAt; ) {
    reads.push(reader.read(id));
    await clock.sleep(reader.policy.leaseMs / READS_PER_LEASE);
  }
  await Promise.all(reads);
  return reader.isWatched(id);
}

/** One container holds a watched copy from each shard, another changes them, and the first must see that at once. */
export function checkPromise(fleet: Fleet): Promise<Diagnosis> {
  const start = () => startContainer({ ...fleet.toolOptions, retryQueueUrl: false });
  const leaseMs = Math.min(LONGEST_LEASE_MS, fleet.longestLeaseMs ?? LONGEST_LEASE_MS);
  return closing(start(), (near) => closing(start(), (far) => tryPromise(near, far, leaseMs)));
}

async function tryPromise(near: Container, far: Container, leaseMs: number): Promise<Diagnosis> {
  if (!(await catchUpAll(near))) return skipped(BYPASSED);
  const versions = new Map<string, number>();
  const reader = openProbe(near, leaseMs, (id) => versions.get(id) ?? 0);

  async function faultAt(shard: Shard): Promise<string | undefined> {
    const id = idAt(near, shard);
    await reader.read(id);
    // A cache that keeps nothing is never stale, which would prove nothing.
    if (!(await peek(shard, [digestOf(id)])).size) return "Redis did not keep what was stored. Is it full?";
    for (let version = 1; version <= ROUNDS; version++) {
      if (!(await becomesWatched(near, reader, id))) return "a key that was read without pause was never watched";
      versions.set(id, version);
      await far.invalidator.publish({ keys: [{ source: SOURCE, id }] });
      const { value, tier } = await reader.read(id);
      if (value !== version) return `a read after a write got the old value, from ${tier}`;
    }
    return undefined;
  }

  const faults = await Promise.all(near.shards.all.map(faultAt));
  const at = faults.findIndex(Boolean);
  if (at >= 0) return failed(`${faults.length > 1 ? `shard ${at + 1}: ` : ""}${faults[at]}`);
  return ok(`a container that held a watched copy saw each of ${ROUNDS * faults.length} writes at once`);
}

/** Proves that something reads the retry queue, under this namespace and with these shards. */
export function checkRetries({ toolOptions }: Fleet, waitMs: number): Promise<Diagnosis> {
  return closing(startContainer({ ...toolOptions, secondInvalidation: "1s" }), async (container) => {
    const { queue, shards, clock } = container;
    if (!queue) return skipped("there is no retry queue");
    if (!(await catchUpAll(container))) return skipped(BYPASSED);
    const probes = shards.all.map((shard) => ({ shard, id: idAt(container, shard) }));
    async function countCached(): Promise<number> {
      const peeks = probes.map(({ shard, id }) => peek(shard, [digestOf(id)]));
      return (await Promise.all(peeks)).filter(({ size }) => size > 0).length;
    }

    await openProbe(container, 0, () => 0).reload(probes.map(({ id }) => id));
    if ((await countCached()) < probes.length) return skipped("Redis did not keep the test entry");
    const sent = await queue.sendInvalidation({ keys: probes.map(({ id }) => ({ source: SOURCE, id })) });
    if (!sent) return failed("the queue refused a message");
    for (const giveUpAt = clock.now() + waitMs; clock.now() < giveUpAt; await clock.sleep(POLL_MS)) {
      if ((await countCached()) === 0) return ok("a queued invalidation was applied");
    }
    return failed(`a queued invalidation was not applied within ${waitMs / 1000}s. Look at the retry function's log`);
  });
}
