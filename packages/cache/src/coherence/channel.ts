import type { Clock } from "../clock.ts";
import type { CallOptions, RedisConnection } from "../redis/connection.ts";
import type { Runtime } from "../runtime.ts";
import { DIGEST_CHARS, splitDigests } from "./digests.ts";
import type { Position } from "./entry.ts";
import type { Holding, Lease } from "./lease.ts";
import type { RedisClock } from "./redis-clock.ts";
import { type ScriptName, scriptNamed } from "./scripts.ts";
import type { TermList } from "./terms.ts";

/** What a shard knows that changes seldom. It is sent only to a container that lacks it. Times are Redis's. */
export interface Facts {
  /** When this epoch began, and the watches of the one before were lost. 0 if there were none. */
  readonly lostAt: number;
  readonly lapseEndedAt?: number;
  readonly terms: TermList;
  /** Of the control item, as last applied. See control-item.ts. */
  readonly generation?: string;
  readonly version?: number;
  /** Which control table that was, and how many shards its renewer had. */
  readonly setUp?: string;
}

/** The control table through which a shard's trust was last renewed, if any. */
export function controlTableOf({ setUp }: Facts): string | undefined {
  return setUp?.split(" ")[0];
}

export interface Call extends CallOptions {
  readonly input?: object;
  /** The script finds these from KEYS[2] on, and `args` from ARGV[7] on. */
  readonly keys?: readonly string[];
  readonly args?: readonly string[];
  readonly asksForWatch?: boolean;
  readonly asksForTime?: boolean;
  /** What the container wants of the hot set. */
  readonly sharing?: string | undefined;
}

export interface Reply extends Position {
  readonly results: string[];
  readonly facts: Facts;
  /** The answer to `sharing`, if there is any news. */
  readonly hotSet: readonly string[] | undefined;
  /** Until when this Redis may answer for everyone, or 0 if it may not. */
  readonly trustedUntil: number;
  /** Redis's own time, or 0 if the script did not read it. */
  readonly time: number;
  readonly sentAt: number;
  readonly receivedAt: number;
  /** The results take account of the container's drops up to this count. */
  readonly drops: number;
  /** Whether the container has now heard of every watched write that Redis had when it answered. */
  readonly synced: boolean;
}

/** See lua/head.lua. */
interface Cursor extends Position {
  readonly text: string;
  readonly logCount: number;
  readonly proofCount: number;
  readonly facts: Facts;
}

type RawReply = [
  results: string[],
  trustedUntil: string,
  time: number,
  hotSet: string[] | "",
  cursor?: string,
  log?: string,
  facts?: string,
];

function cursorOf(text: string, facts: Facts): Cursor {
  const [epoch = "", position, logCount, proofCount] = text.split(" ");
  return { text, epoch, position: Number(position), logCount: Number(logCount), proofCount: Number(proofCount), facts };
}

interface Parts {
  readonly number: number;
  readonly prefix: string;
  readonly connection: RedisConnection;
  readonly redisClock: RedisClock;
  readonly lease: Lease;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "token">;
}

/** Runs the protocol's scripts on one shard. Each call carries the container's cursor, and each reply moves it on. */
export class Channel {
  readonly #parts: Parts;
  readonly #headKey: string;
  #cursor: Cursor | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#headKey = `${parts.prefix}head`;
  }

  /** Throws `REDIS_UNAVAILABLE`. */
  async run(script: ScriptName, call: Call = {}): Promise<Reply> {
    const { number, connection, redisClock, lease, clock, runtime } = this.#parts;
    const sentAt = clock.now();
    const sent = this.#cursor;
    const { drops, ownWrites } = lease;
    const holding = lease.holdingAt(number, sentAt, call.asksForWatch === true);
    const now = redisClock.isKnownAt(sentAt) && !call.asksForTime ? String(redisClock.timeAt(sentAt)) : "";
    const args = [
      sent?.text ?? "",
      holding,
      now,
      runtime.token(),
      call.input ? JSON.stringify(call.input) : "",
      call.sharing ?? "",
    ];
    const keys = [this.#headKey].concat(call.keys ?? []);
    const raw = await connection.eval(scriptNamed(script), keys, args.concat(call.args ?? []), call);

    const [results, trustedUntil, time, hotSet, cursorText, log = "", factsText] = raw as RawReply;
    const cursor = cursorText
      ? cursorOf(cursorText, factsText ? JSON.parse(factsText) : sent?.facts)
      : (sent as Cursor);
    if (time) redisClock.note(time, sentAt);
    const newest = this.#advance(cursor, sent, holding, log);
    const synced = number === lease.home && cursor.epoch === this.#cursor?.epoch;
    return {
      epoch: cursor.epoch,
      position: cursor.position,
      results,
      hotSet: hotSet || undefined,
      facts: cursor.facts,
      trustedUntil: Number(trustedUntil),
      time,
      sentAt,
      receivedAt: clock.now(),
      drops: synced && newest && ownWrites === lease.ownWrites ? lease.drops : drops,
      synced,
    };
  }

  /** Returns false for a late reply, which changes nothing. `log` has the records after `sent`, or is "gap". */
  #advance(cursor: Cursor, sent: Cursor | undefined, holding: Holding, log: string): boolean {
    const { number, lease } = this.#parts;
    const current = this.#cursor;
    if (cursor.text === current?.text) return true;
    const sameEpoch = cursor.epoch === current?.epoch;
    const late = sameEpoch ? cursor.proofCount < current.proofCount : sent?.epoch !== current?.epoch;
    if (late) return false;
    this.#cursor = cursor;
    const continuous = sameEpoch && log !== "gap";
    if (number !== lease.home) {
      if (current && !continuous) lease.dropWatches();
    } else if (!continuous || (holding !== "log" && cursor.logCount > current.logCount)) {
      lease.dropWatches();
    } else {
      const unseen = log.slice(log.length - (cursor.logCount - current.logCount) * DIGEST_CHARS);
      for (const digest of splitDigests(unseen)) lease.drop(digest);
    }
    return true;
  }
}
