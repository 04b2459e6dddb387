import { batches, groupBy } from "../batches.ts";
import type { Basis } from "../coherence/entry.ts";
import { MAX_VALUES } from "../coherence/limits.ts";
import type { Check, Shard, Verdict } from "../coherence/shard.ts";
import type { Shards } from "../coherence/shards.ts";
import type { Confirmation } from "./copies.ts";

export interface Dependent {
  /** The shard that holds its entry. */
  readonly shard: Shard;
  readonly basis: Basis;
  readonly watchMs: number;
  readonly neededUntil: number;
}

const NOWHERE = { epoch: "", position: 0 };

/** Has the other shards check what these values depend on there, all at once. Gives each value's confirmations. */
export async function checkAtOtherShards(shards: Shards, values: readonly Dependent[]): Promise<Confirmation[][]> {
  const confirmations = values.map((): Confirmation[] => []);
  const asked: { readonly at: Shard; readonly check: Check; readonly into: Confirmation[] }[] = [];
  for (const [i, { shard, basis, watchMs, neededUntil }] of values.entries()) {
    for (const [at, digests] of basis.positions ? shards.placeDependencies(shard, basis.dependencies) : []) {
      const check = { digests, since: basis.positions?.[at.number] ?? NOWHERE, watchMs, neededUntil };
      if (at !== shard) asked.push({ at, check, into: confirmations[i] as Confirmation[] });
    }
  }
  await Promise.all(
    [...groupBy(asked, ({ at }) => at)].map(async ([shard, share]) => {
      for (const batch of batches(share, MAX_VALUES, ({ check }) => check.digests.length)) {
        const verdicts = await shard.verify(batch.map(({ check }) => check));
        for (const [i, { check, into }] of batch.entries())
          into.push({ ...(verdicts[i] as Verdict), shard, digests: check.digests });
      }
    }),
  );
  return confirmations;
}
