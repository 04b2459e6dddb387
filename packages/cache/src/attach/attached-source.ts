import type { Core } from "../core.ts";
import { UnstaleError } from "../errors.ts";
import { keyDigest, sourceHash } from "../protocol/digests.ts";
import type { Encoded } from "../protocol/entry.ts";
import type { ReadOptions } from "../reading/policy.ts";
import { Source } from "../reading/source.ts";
import type { Attempt } from "./attempt.ts";
import { withoutPlace } from "./places.ts";

/** A table's items, or its queries' pages. Its ids say nothing of places. */
export interface AttachedOrigin<Value> {
  checkId(id: string): void;
  load(ids: readonly string[], attempt: Attempt): Promise<Encoded[]>;
  decode(payload: string): Value;
  /** The id that a write invalidates when it changes this entry. */
  changedWith(id: string): string;
}

/** The read path, for callers that bring their own way to DynamoDB: a miss is loaded by an attempt that waits for it. */
export class AttachedSource<Value> {
  readonly #source: Source<Value>;
  readonly #waiting = new Map<string, Set<Attempt>>();

  constructor(core: Core, name: string, origin: AttachedOrigin<Value>, lives: ReadOptions<string, Value>) {
    const hash = sourceHash(name);
    this.#source = new Source(
      core,
      {
        name,
        checkId: (id) => origin.checkId(withoutPlace(id)),
        load: (ids) => origin.load(ids.map(withoutPlace), this.#loaderOf(ids)),
        decode: origin.decode,
        dependsOn(id) {
          const changed = origin.changedWith(withoutPlace(id));
          return changed === id ? [] : [keyDigest(hash, changed)];
        },
      },
      lives,
    );
  }

  async read(attempt: Attempt, place: string, localIds: readonly string[]): Promise<(Value | undefined)[]> {
    const ids = localIds.map((id) => place + id);
    for (const id of ids) this.#waiting.set(id, (this.#waiting.get(id) ?? new Set<Attempt>()).add(attempt));
    try {
      return (await this.#source.readMany(ids)).map(({ value }) => value);
    } finally {
      for (const id of ids) {
        const attempts = this.#waiting.get(id);
        attempts?.delete(attempt);
        if (attempts?.size === 0) this.#waiting.delete(id);
      }
    }
  }

  /** Prefers one that has no load under way, since that may be a load that hangs. */
  #loaderOf(ids: readonly string[]): Attempt {
    const waitsForAll = (attempt: Attempt): boolean => ids.every((id) => this.#waiting.get(id)?.has(attempt));
    const able = [...(this.#waiting.get(ids[0] as string) ?? [])].filter(waitsForAll);
    const attempt = able.find(({ calling }) => calling === 0) ?? able[0];
    if (!attempt) throw new UnstaleError("UNAVAILABLE", "no call of an attached client waits for these keys");
    return attempt;
  }
}
