import type { Reply } from "./channel.ts";
import { WHOLE_SOURCE } from "./digests.ts";
import type { Shard } from "./shard.ts";

/** A bitmap travels in pieces of this size, each well within a request's limit and deadline. */
export const CHUNK_CHARS = 500_000;
export const CHUNK_TIMEOUT_MS = 2000;

/** One generation of a table's filter at one shard, as lua/filter-build.lua keeps it. Times are Redis's. */
export interface Generation {
  /** The builder's. */
  readonly token: string;
  /** Set by Redis when the bitmap is made, so that a repeated call cannot pass a new bitmap off as the old one. */
  readonly stamp?: string;
  /** Where Redis stood when writers began to feed it. A clear since then voids it. */
  readonly position: number;
  readonly bits: number;
  readonly hashes: number;
  readonly capacity: number;
  readonly rate: number;
  readonly startedAt: number;
  /** While it is built: how many keys were found, where each segment's scan stands, and until when it is taken. */
  readonly count: number;
  readonly cursors: string;
  readonly busyUntil: number;
  readonly finishedAt?: number;
}

export interface FilterState {
  /** The generation that answers, and the one that is being built. Each is undefined unless its bitmap is whole. */
  readonly live: Generation | undefined;
  readonly next: Generation | undefined;
  /** The latest on record, whole or not. */
  readonly latest: Generation | undefined;
  readonly position: number;
}

/** One table's filter at one shard, for whoever builds it. Each call is safe to repeat, and throws `REDIS_UNAVAILABLE`. */
export class SharedFilter {
  readonly shard: Shard;
  readonly #source: string;

  constructor(shard: Shard, source: string) {
    this.shard = shard;
    this.#source = source + WHOLE_SOURCE;
  }

  async inspect(): Promise<FilterState> {
    const { results, position } = await this.#step("inspect", {});
    const [described = "{}", liveState, nextState] = results;
    const { live, next }: { live?: Generation; next?: Generation } = JSON.parse(described);
    return {
      live: liveState === "whole" ? live : undefined,
      next: nextState === "whole" ? next : undefined,
      latest: next ?? live,
      position,
    };
  }

  /**
   * `resume` is the token of the generation to go on with. Gives undefined if another builder is busy, or if the shard
   * serves containers with another list of shards.
   */
  async begin(
    generation: Generation,
    how: { resume?: string | undefined; force: boolean },
  ): Promise<Generation | undefined> {
    const [begun] = (await this.#step("begin", { generation, setUp: this.shard.trust.setUp, ...how })).results;
    return begun ? JSON.parse(begun) : undefined;
  }

  /** Adds the bits in `text`, and makes the generation live if it is finished. Gives false if it has been lost. */
  async checkpoint(generation: Generation, text: string): Promise<boolean> {
    for (let offset = 0; offset < text.length; offset += CHUNK_CHARS) {
      await this.#step("upload", { token: generation.token, offset }, text.slice(offset, offset + CHUNK_CHARS));
    }
    return (await this.#step("checkpoint", { generation })).results[0] === "saved";
  }

  #step(step: string, input: object, ...args: string[]): Promise<Reply> {
    const call = {
      input: { ...input, step, source: this.#source },
      args,
      timeoutMs: CHUNK_TIMEOUT_MS,
      tentative: true,
    };
    return this.shard.channel.run("filter-build", call);
  }
}
