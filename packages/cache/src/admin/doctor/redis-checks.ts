// What the library needs of a Redis, tried on each shard by itself. These run in a scratch namespace with no control table,
// so they work under the bypass, and a failure leaves nothing for the fleet to deal with.
import { hash } from "node:crypto";
import { sourceHash } from "../../coherence/digests.ts";
import { messageOf } from "../../errors.ts";
import type { CacheEvent } from "../../events.ts";
import { PlaceInLine } from "../../locks/line.ts";
import { connectRedis } from "../../redis/connect.ts";
import type { RedisPort } from "../../redis/port.ts";
import { type CacheOptions, resolveSettings } from "../../settings.ts";
import { type Container, closing, startContainer } from "../container.ts";
import { sight } from "../fleet.ts";
import { adminScript } from "../scripts.ts";
import { walk } from "../walk.ts";
import { type Diagnosis, failed, ok } from "./diagnosis.ts";
import { tryFullBatch } from "./full-batch.ts";

const LOCK_TTL_MS = 30_000;
const NOTES = 20;
/** What docs/promise.md assumes of the shards. */
const MAX_SKEW_SECONDS = 60;

/** Gives what to say of a shard that has passed, or throws. `start` makes a container that has only this shard. */
type ShardCheck = (start: () => Container) => Promise<string>;

async function onEachShard(options: CacheOptions, check: ShardCheck): Promise<Diagnosis> {
  const settings = resolveSettings({ ...options, controlTable: false, retryQueueUrl: false });
  const shardCount = connectRedis(options.redis, 1).length;

  async function diagnose(number: number): Promise<Diagnosis> {
    // The library carries on after most failures of Redis, and only reports them.
    let firstError: unknown;
    const emit = (event: CacheEvent): void => {
      if (event.type === "error") firstError ??= event.error;
    };
    const scratch = { ...settings, namespace: `${settings.namespace}:doctor`, emit };
    const start = () => startContainer(options, scratch, [connectRedis(options.redis, 1)[number] as RedisPort]);
    return check(start).then(ok, (error) => failed(messageOf(firstError ?? error)));
  }

  const all = await Promise.all(Array.from({ length: shardCount }, (_, number) => diagnose(number)));
  const status = all.some((one) => one.status === "failed") ? "failed" : "ok";
  const [{ detail }] = all as [Diagnosis];
  if (all.every((one) => one.detail === detail)) {
    return { status, detail: shardCount > 1 ? `each of ${shardCount} shards: ${detail}` : detail };
  }
  const named = all.flatMap((one, number) => (one.status === status ? `shard ${number + 1}: ${one.detail}` : []));
  return { status, detail: named.join("; ") };
}

export function checkAnswers(options: CacheOptions): Promise<Diagnosis> {
  return onEachShard(options, (start) =>
    closing(start(), async ({ shards, clock }) => {
      // The first call also opens the connection.
      await sight(shards.first);
      const startedAt = clock.now();
      await sight(shards.first);
      return `answers in ${Math.ceil(clock.now() - startedAt)} ms`;
    }),
  );
}

/** A lock must keep a rival out until it is released. This draws no fence, so it needs no control table. */
async function locksWork({ shards, runtime }: Container): Promise<boolean> {
  const { prefix, connection } = shards.first;
  const keys = [`${prefix}lock:${runtime.token()}`];
  const place = () => new PlaceInLine({ prefix, redisFor: () => connection, runtime }, keys, "write", LOCK_TTL_MS);
  const [holder, rival] = [place(), place()];
  const takes = async (one: PlaceInLine) => (await one.acquire("leave"))[0] === "granted";
  const excludes = (await takes(holder)) && !(await takes(rival)) && (await holder.renew());
  return excludes && (await holder.release()) && (await takes(rival)) && rival.release();
}

export function checkScripts(options: CacheOptions): Promise<Diagnosis> {
  return onEachShard(options, (start) =>
    closing(start(), async (container) => {
      await walk(container.shards.first, sourceHash("none"), false).next();
      if (!(await locksWork(container)))
        throw new Error("a lock did not pass from one holder to the next as it should");
      return "Redis runs the audit's scan and a lock";
    }),
  );
}

/** The library sends its scripts by hash, and a hit's script writes nothing. It must run on the primary all the same. */
async function readNotes(writer: Container, reader: Container): Promise<string> {
  const keys = [`${writer.shards.first.prefix}note:${writer.runtime.token()}`];
  const script = adminScript("read-note");
  const read = (command: "eval" | "evalSha", what: string) =>
    reader.shards.first.connection.call(async (port, deadline) => [2, await port[command](what, keys, [], deadline)]);
  await read("eval", script);
  for (let note = 1; note <= NOTES; note++) {
    await writer.shards.first.connection.eval(adminScript("write-note"), keys, [String(note)]);
    if ((await read("evalSha", hash("sha1", script))) === String(note)) continue;
    throw new Error("a read that was sent by hash missed the latest write. Does a replica answer EVALSHA?");
  }
  return `a second connection saw each of ${NOTES} writes at once`;
}

export function checkReadsByHash(options: CacheOptions): Promise<Diagnosis> {
  return onEachShard(options, (start) =>
    closing(start(), (writer) => closing(start(), (reader) => readNotes(writer, reader))),
  );
}

export async function checkClocks(options: CacheOptions): Promise<Diagnosis> {
  const times: number[] = [];
  const asked = await onEachShard(options, (start) =>
    closing(start(), async ({ shards: { first } }) => {
      times.push(Number(await first.connection.eval(adminScript("time"), [`${first.prefix}head`], [])));
      return "told its time";
    }),
  );
  if (asked.status === "failed") return asked;
  if (times.length === 1) return ok("there is one shard, and so one clock");
  const skew = Math.max(...times) - Math.min(...times);
  if (skew < MAX_SKEW_SECONDS) return ok(`the ${times.length} shards are within ${skew + 1}s of each other`);
  return failed(`the shards' clocks differ by ${skew}s, and must agree within a minute`);
}

export function checkFullBatch(options: CacheOptions): Promise<Diagnosis> {
  return onEachShard(options, (start) => closing(start(), tryFullBatch));
}
