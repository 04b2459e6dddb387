import type { Core } from "../core.ts";
import { UnstaleError } from "../errors.ts";
import { keyDigest, sourceDigest, sourceHash } from "../protocol/digests.ts";
import type { Reply } from "../protocol/log.ts";
import { sourceOfTable } from "../table/changes.ts";
import type { Store } from "../table/store.ts";
import { Bitmap, dimensionsFor } from "./bitmap.ts";
import {
  BEGIN,
  CHECKPOINT,
  CHUNK_CHARS,
  CHUNK_TIMEOUT_MS,
  type Generation,
  INSPECT,
  swapDigest,
  UPLOAD,
} from "./scripts.ts";

const MIN_CAPACITY = 50_000;
const ROOM_TO_GROW = 2;
/** Upstash's largest record is 100 MB. */
const MAX_BITS = 6 * 96_000_000;
/** Deleted keys stay in a filter until it is rebuilt. */
const MAX_AGE_MS = 24 * 3_600_000;
/** A degraded filter is still right for most keys, so outages may keep the table scanning a tenth of the time at most. */
const REST_PER_BUILD = 10;

const SEGMENTS = 4;
const READ_UNITS_PER_SECOND = 2000;
const SCAN_TIMEOUT_MS = 10_000;
const CHECKPOINT_EVERY_MS = 15_000;
const TAKEN_FOR_MS = 45_000;

export interface RebuildResult {
  /** `current`: nothing to do. `paused`: out of time, call again. `busy`: another rebuild has taken over. */
  readonly outcome: "current" | "rebuilt" | "paused" | "busy";
  /** How many keys the filter's scan has found. */
  readonly keys: number;
}

interface RebuildOptions {
  readonly rate: number;
  readonly force: boolean;
  readonly limitMs: number;
}

/** The id after which a segment's scan goes on; true before it starts, and false once it has ended. */
type Cursor = string | boolean;

export function rebuildFilter(core: Core, store: Store, options: RebuildOptions): Promise<RebuildResult> {
  return new Rebuild(core, store, options).run();
}

class Rebuild {
  readonly #core: Core;
  readonly #store: Store;
  readonly #options: RebuildOptions;
  readonly #hash: string;
  readonly #stopAt: number;

  constructor(core: Core, store: Store, options: RebuildOptions) {
    this.#core = core;
    this.#store = store;
    this.#options = options;
    this.#hash = sourceHash(sourceOfTable(store.tableName));
    this.#stopAt = core.clock.now() + options.limitMs;
  }

  async run(): Promise<RebuildResult> {
    const { force } = this.#options;
    let reply = await this.#call(INSPECT, {});
    // An outbox that was applied only afterwards would degrade the new filter at once.
    if (reply.role === "renew" && (await this.#core.trust.renewIfAsked(reply))) reply = await this.#call(INSPECT, {});
    const [described = "{}", liveState, nextState] = reply.results;
    const { live, next }: { live?: Generation; next?: Generation } = JSON.parse(described);
    const resume = nextState === "whole" && !force ? next?.token : undefined;
    if (live && !force && !resume && this.#willDo(live, liveState, reply.seq))
      return { outcome: "current", keys: live.count };

    let generation = await this.#begin(Math.max(live?.count ?? 0, next?.count ?? 0), { resume, force });
    while (generation) {
      const scanned = await this.#build(generation);
      if (!scanned) break;
      if (scanned.finishedAt) return { outcome: "rebuilt", keys: scanned.count };
      if (!isScanned(scanned)) return { outcome: "paused", keys: scanned.count };
      // The table holds more than was known, so this filter would let too much through.
      generation = await this.#begin(scanned.count, { force: true });
    }
    return { outcome: "busy", keys: 0 };
  }

  #willDo(live: Generation, state: string | undefined, seq: number): boolean {
    const finishedAt = live.finishedAt ?? 0;
    const age = this.#core.log.redisTime() - finishedAt;
    const rested = age > REST_PER_BUILD * (finishedAt - live.startedAt);
    // Each key added since is a record in the log.
    const mayBeFull = live.count + seq - live.seq > live.capacity;
    if (state === "missing" || live.rate !== this.#options.rate || age > MAX_AGE_MS) return false;
    return !rested || (state === "whole" && !mayBeFull);
  }

  async #begin(keys: number, how: { resume?: string | undefined; force: boolean }): Promise<Generation | undefined> {
    const { log, runtime } = this.#core;
    const { rate } = this.#options;
    const capacity = Math.max(MIN_CAPACITY, ROOM_TO_GROW * keys);
    const dimensions = dimensionsFor(capacity, rate);
    if (dimensions.bits > MAX_BITS) {
      throw new UnstaleError(
        "INVALID_OPTION",
        `a filter of ${keys} keys at a rate of ${rate} is over 96 MB; raise falsePositiveRate`,
      );
    }
    const generation: Generation = {
      ...dimensions,
      token: runtime.token(),
      seq: 0,
      capacity,
      rate,
      startedAt: log.redisTime(),
      count: 0,
      cursors: JSON.stringify(Array(SEGMENTS).fill(true)),
      busyUntil: log.redisTime() + TAKEN_FOR_MS,
    };
    const [begun] = (await this.#call(BEGIN, { generation, ...how })).results;
    return begun ? JSON.parse(begun) : undefined;
  }

  /** Scans until the table or the time ends. Returns what was last saved, or nothing if the generation was lost. */
  async #build(begun: Generation): Promise<Generation | undefined> {
    const { clock, log } = this.#core;
    const bitmap = new Bitmap(begun);
    const progress = { count: begun.count, cursors: JSON.parse(begun.cursors) as Cursor[] };
    for (;;) {
      const until = Math.min(this.#stopAt, clock.now() + CHECKPOINT_EVERY_MS);
      const scans = await Promise.allSettled(
        progress.cursors.map((_, segment) => this.#scan(segment, progress, bitmap, until)),
      );
      const failure = scans.find((scan) => scan.status === "rejected");
      const saved = { ...begun, count: progress.count, cursors: JSON.stringify(progress.cursors) };
      const stopping = failure !== undefined || isScanned(saved) || clock.now() >= this.#stopAt;
      const generation: Generation = {
        ...saved,
        busyUntil: stopping ? 0 : log.redisTime() + TAKEN_FOR_MS,
        ...(isScanned(saved) && saved.count <= saved.capacity && { finishedAt: log.redisTime() }),
      };
      if (!(await this.#checkpoint(generation, bitmap))) return undefined;
      if (failure) throw failure.reason;
      if (stopping) return generation;
    }
  }

  async #scan(
    segment: number,
    progress: { count: number; cursors: Cursor[] },
    bitmap: Bitmap,
    until: number,
  ): Promise<void> {
    const core = this.#core;
    const { keys, tableName } = this.#store;
    for (let cursor = progress.cursors[segment]; cursor !== false; ) {
      const startedAt = core.clock.now();
      const page = await core.dynamo.call(
        "Scan",
        {
          TableName: tableName,
          ConsistentRead: true,
          Segment: segment,
          TotalSegments: progress.cursors.length,
          ...keys.projection,
          ExclusiveStartKey: typeof cursor === "string" ? keys.attributesOf(cursor) : undefined,
        },
        SCAN_TIMEOUT_MS,
      );
      for (const item of page.Items ?? []) bitmap.add(keyDigest(this.#hash, keys.idOfItem(item)));
      cursor = page.LastEvaluatedKey ? keys.idOfItem(page.LastEvaluatedKey) : false;
      progress.count += page.Items?.length ?? 0;
      progress.cursors[segment] = cursor;
      if (cursor === false || core.clock.now() >= until) return;
      const paceMs = (1000 * SEGMENTS * (page.ConsumedCapacity?.CapacityUnits ?? 0)) / READ_UNITS_PER_SECOND;
      await core.clock.sleep(startedAt + paceMs - core.clock.now());
    }
  }

  async #checkpoint(generation: Generation, bitmap: Bitmap): Promise<boolean> {
    const text = bitmap.toText();
    for (let offset = 0; offset < text.length; offset += CHUNK_CHARS) {
      await this.#call(UPLOAD, { token: generation.token, offset }, text.slice(offset, offset + CHUNK_CHARS));
    }
    const { results } = await this.#call(CHECKPOINT, { generation, swap: swapDigest(sourceDigest(this.#hash)) });
    return results[0] === "saved";
  }

  #call(script: string, input: object, ...args: string[]): Promise<Reply> {
    return this.#core.log.run(script, {
      input: { ...input, source: sourceDigest(this.#hash) },
      args,
      timeoutMs: CHUNK_TIMEOUT_MS,
    });
  }
}

function isScanned({ cursors }: Pick<Generation, "cursors">): boolean {
  return (JSON.parse(cursors) as Cursor[]).every((cursor) => cursor === false);
}
