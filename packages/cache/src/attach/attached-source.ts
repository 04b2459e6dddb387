import { keyDigest, sourceHash } from "../coherence/digests.ts";
import type { LoadScope } from "../read/load-scope.ts";
import type { Load, Loaded } from "../read/origin.ts";
import type { ReadOptions } from "../read/policy.ts";
import type { Reader, Readers } from "../read/reader.ts";
import type { Attempt } from "./attempt.ts";
import { withoutPlace } from "./places.ts";

/** A table's items, or its queries' pages. Its ids say nothing of places. */
export interface AttachedOrigin<Value> {
  checkId(id: string): void;
  load(ids: readonly string[], attempt: Attempt, scopeFor: (id: string) => LoadScope): Promise<Loaded[]>;
  decode(payload: string): Value;
  nameIn(id: string): string;
  /** The digests whose writes change this entry. Missing where writes name the id itself. */
  dependsOn?(id: string): readonly string[];
}

export interface AttachedSourceParts {
  readonly readPaths: Pick<Readers, "open">;
  readonly settings: { readonly tableTimeoutMs: number };
}

/** The read path, for callers that bring their own way to DynamoDB: a miss is loaded by the attempt that met it. */
export class AttachedSource<Value> {
  readonly #path: Reader<Value>;
  readonly #origin: AttachedOrigin<Value>;

  constructor(
    { readPaths, settings }: AttachedSourceParts,
    name: string,
    origin: AttachedOrigin<Value>,
    options: ReadOptions<string, Value>,
  ) {
    const source = sourceHash(name);
    this.#origin = origin;
    this.#path = readPaths.open(
      {
        name,
        patienceMs: settings.tableTimeoutMs,
        checkId: (id) => origin.checkId(withoutPlace(id)),
        decode: origin.decode,
        nameIn: (id) => origin.nameIn(withoutPlace(id)),
        dependsOn(id) {
          const localId = withoutPlace(id);
          return origin.dependsOn?.(localId) ?? (localId === id ? [] : [keyDigest(source, localId)]);
        },
      },
      options,
    );
  }

  get leaseMs(): number {
    return this.#path.policy.leaseMs;
  }

  async read(attempt: Attempt, place: string, localIds: readonly string[]): Promise<(Value | undefined)[]> {
    const load: Load = (ids, scopeFor) =>
      this.#origin.load(ids.map(withoutPlace), attempt, (localId) => scopeFor([place + localId]));
    const readings = await this.#path.readMany(
      localIds.map((id) => place + id),
      { policy: this.#path.policy, load },
    );
    return readings.map(({ value }) => value);
  }
}
