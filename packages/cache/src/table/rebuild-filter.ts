import type { Clock } from "../clock.ts";
import { keyDigest, sourceHash } from "../coherence/digests.ts";
import { type FilterState, type Generation, SharedFilter } from "../coherence/filter.ts";
import type { Shard } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import { UnstaleError } from "../errors.ts";
import { Bitmap, dimensionsFor } from "../read/bitmap.ts";
import type { Runtime } from "../runtime.ts";
import { sourceOfTable } from "./changes.ts";
import type { RegisteredTable } from "./registry.ts";

const MIN_CAPACITY = 50_000;
const ROOM_TO_GROW = 2;
/** Upstash's largest record is 100 MB. */
const MAX_BITS = 6 * 96_000_000;
/** Deleted keys stay in a filter until it is rebuilt. */
const MAX_AGE_MS = 24 * 3_600_000;
/** A full filter is still right, so it may keep the table scanning a tenth of the time at most. */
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

export interface RebuildParts {
  readonly shards: Shards;
  readonly dynamo: Pick<Dynamo, "call">;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "token">;
}

interface RebuildOptions {
  readonly rate: number;
  readonly force: boolean;
  readonly limitMs: number;
}

/** `rebuildFilter`, bound to a cache's parts. */
export type RebuildFilter = (
  table: Pick<RegisteredTable, "name" | "keys">,
  options: RebuildOptions,
) => Promise<RebuildResult>;

/** The id after which a segment's scan goes on; true before it starts, and false once it has ended. */
type Cursor = string | boolean;

/** One shard's share of a rebuild. */
interface Build {
  readonly filter: SharedFilter;
  readonly generation: Generation;
  readonly bitmap: Bitmap;
  count: number;
}

const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);

export function rebuildFilter(
  parts: RebuildParts,
  table: Pick<RegisteredTable, "name" | "keys">,
  options: RebuildOptions,
): Promise<RebuildResult> {
  return new Rebuild(parts, table, options).run();
}

/** Builds a table's filter at each shard that needs it, all from one scan. */
class Rebuild {
  readonly #parts: RebuildParts;
  readonly #table: Pick<RegisteredTable, "name" | "keys">;
  readonly #options: RebuildOptions;
  readonly #source: string;
  readonly #stopAt: number;

  constructor(parts: RebuildParts, table: Pick<RegisteredTable, "name" | "keys">, options: RebuildOptions) {
    this.#parts = parts;
    this.#table = table;
    this.#options = options;
    this.#source = sourceHash(sourceOfTable(table.name));
    this.#stopAt = parts.clock.now() + options.limitMs;
  }

  async run(): Promise<RebuildResult> {
    const { force } = this.#options;
    const states = await this.#inspect();
    const needy = states.filter(({ filter, state }) => force || !this.#willDo(filter.shard, state));
    const elsewhere = sum(states.filter((one) => !needy.includes(one)).map(({ state }) => state.live?.count ?? 0));
    if (needy.length === 0) return { outcome: "current", keys: elsewhere };

    // An outbox that was applied only afterwards could void the new filter at once.
    await Promise.all(needy.map(({ filter }) => filter.shard.ask("sync")));
    const resumes =
      !force && needy.every(({ state }) => state.next && state.next.cursors === needy[0]?.state.next?.cursors);
    let builds = await this.#begin(
      needy.map(({ filter, state: { live, latest, next } }) => ({
        filter,
        count: Math.max(live?.count ?? 0, latest?.count ?? 0),
        resume: resumes ? next?.token : undefined,
      })),
      force,
    );
    for (let keys = elsewhere; builds; ) {
      const end = await this.#build(builds);
      if (end === "lost") break;
      if (end === "paused") return { outcome: "paused", keys: keys + sum(builds.map(({ count }) => count)) };
      // Where the table holds more than was known, the filter would let too much through.
      const tooSmall = builds.filter(({ count, generation }) => count > generation.capacity);
      keys += sum(builds.filter((build) => !tooSmall.includes(build)).map(({ count }) => count));
      if (tooSmall.length === 0) return { outcome: "rebuilt", keys };
      builds = await this.#begin(tooSmall, true);
    }
    return { outcome: "busy", keys: 0 };
  }

  /** A shard that is down is left for a later run. */
  async #inspect(): Promise<{ filter: SharedFilter; state: FilterState }[]> {
    const looks = this.#parts.shards.all.map(async (shard) => {
      const filter = new SharedFilter(shard, this.#source);
      return { filter, state: await filter.inspect() };
    });
    const states = (await Promise.allSettled(looks)).flatMap((look) =>
      look.status === "fulfilled" ? [look.value] : [],
    );
    return states.length > 0 ? states : Promise.all(looks);
  }

  #willDo({ redisClock }: Shard, { live, next, position }: FilterState): boolean {
    const finishedAt = live?.finishedAt ?? 0;
    const age = redisClock.timeAt() - finishedAt;
    if (!live || next || live.rate !== this.#options.rate || age > MAX_AGE_MS) return false;
    // Each key added since has moved the position on.
    const mayBeFull = live.count + position - live.position > live.capacity;
    return !mayBeFull || age <= REST_PER_BUILD * (finishedAt - live.startedAt);
  }

  /** Gives undefined unless every shard's generation is this builder's, and all stand at one place in the scan. */
  async #begin(
    shares: readonly { filter: SharedFilter; count: number; resume?: string | undefined }[],
    force: boolean,
  ): Promise<Build[] | undefined> {
    const builds: Build[] = [];
    for (const { filter, count, resume } of shares) {
      const generation = await filter.begin(this.#newGeneration(filter.shard, count), { resume, force });
      if (!generation || generation.cursors !== (builds[0]?.generation ?? generation).cursors) return undefined;
      builds.push({ filter, generation, bitmap: Bitmap.empty(generation), count: generation.count });
    }
    return builds;
  }

  #newGeneration({ redisClock }: Shard, keys: number): Generation {
    const { rate } = this.#options;
    const capacity = Math.max(MIN_CAPACITY, ROOM_TO_GROW * keys);
    const dimensions = dimensionsFor(capacity, rate);
    if (dimensions.bits > MAX_BITS) {
      throw new UnstaleError(
        "INVALID_OPTION",
        `a filter of ${keys} keys at a rate of ${rate} is over 96 MB; raise falsePositiveRate`,
      );
    }
    return {
      ...dimensions,
      token: this.#parts.runtime.token(),
      position: 0,
      capacity,
      rate,
      startedAt: redisClock.timeAt(),
      count: 0,
      cursors: JSON.stringify(Array(SEGMENTS).fill(true)),
      busyUntil: redisClock.timeAt() + TAKEN_FOR_MS,
    };
  }

  /** Scans until the table or the time ends, and saves the progress now and then. */
  async #build(builds: readonly Build[]): Promise<"scanned" | "paused" | "lost"> {
    const { clock } = this.#parts;
    const cursors: Cursor[] = JSON.parse((builds[0] as Build).generation.cursors);
    const byShard = new Map(builds.map((build) => [build.filter.shard, build]));
    for (;;) {
      const until = Math.min(this.#stopAt, clock.now() + CHECKPOINT_EVERY_MS);
      const scans = await Promise.allSettled(cursors.map((_, segment) => this.#scan(segment, cursors, byShard, until)));
      const failure = scans.find((scan) => scan.status === "rejected");
      const scanned = cursors.every((cursor) => cursor === false);
      const stopping = failure !== undefined || scanned || clock.now() >= this.#stopAt;
      for (const { filter, generation, bitmap, count } of builds) {
        const time = filter.shard.redisClock.timeAt();
        const progress = { count, cursors: JSON.stringify(cursors), busyUntil: stopping ? 0 : time + TAKEN_FOR_MS };
        const finished = scanned && count <= generation.capacity && { finishedAt: time };
        if (!(await filter.checkpoint({ ...generation, ...progress, ...finished }, bitmap.toText()))) return "lost";
      }
      if (failure) throw failure.reason;
      if (stopping) return scanned ? "scanned" : "paused";
    }
  }

  async #scan(segment: number, cursors: Cursor[], builds: ReadonlyMap<Shard, Build>, until: number): Promise<void> {
    const { shards, clock, dynamo } = this.#parts;
    const { keys, name } = this.#table;
    for (let cursor = cursors[segment]; cursor !== false; ) {
      const startedAt = clock.now();
      const page = await dynamo.call(
        "Scan",
        {
          TableName: name,
          ConsistentRead: true,
          Segment: segment,
          TotalSegments: cursors.length,
          ...keys.projection,
          ExclusiveStartKey: typeof cursor === "string" ? keys.attributesOf(cursor) : undefined,
        },
        SCAN_TIMEOUT_MS,
      );
      for (const item of page.Items ?? []) {
        const digest = keyDigest(this.#source, keys.idOfItem(item));
        const build = builds.get(shards.ownerOf(digest));
        if (!build) continue;
        build.bitmap.add(digest);
        build.count++;
      }
      cursor = page.LastEvaluatedKey ? keys.idOfItem(page.LastEvaluatedKey) : false;
      cursors[segment] = cursor;
      if (cursor === false || clock.now() >= until) return;
      const paceMs = (1000 * SEGMENTS * (page.ConsumedCapacity?.CapacityUnits ?? 0)) / READ_UNITS_PER_SECOND;
      await clock.sleep(startedAt + paceMs - clock.now());
    }
  }
}
