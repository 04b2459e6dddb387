import type { Lifetime } from "./entry.ts";

/** What Redis says of one key of a lookup. */
export type Finding =
  | Found
  | {
      /**
       * - `claimed`: this caller is to load it. `busy`: another is loading it.
       * - `filtered`: the Bloom filter says that there is no such item.
       * - `unshared`: the last load gave a value that cannot be stored. `failed`: it failed, and so did the one before.
       * - `again`: the reply is full.
       */
      readonly kind: "claimed" | "busy" | "filtered" | "unshared" | "failed" | "again";
    };

export interface Found {
  /**
   * - `refresh`: a hit past its soft life, which this caller should load again.
   * - `offer`: a value that could not be stored, but is new enough for this waiter.
   */
  readonly kind: "hit" | "refresh" | "offer";
  /** In Redis's time. */
  readonly watchedUntil: number;
  readonly lifetime: Lifetime;
  /** Empty if the caller has it already. */
  readonly body: string;
}

/** One key of a lookup. */
export interface Question {
  readonly digest: string;
  /** For how long a watch is wanted, or 0. */
  readonly watchMs: number;
  /** An entry that was loaded up to this time is of no use to the caller. */
  readonly rejectedAt: number;
  /** Of the copy that the caller holds, or "". */
  readonly fingerprint: string;
}

export function formatQuestion({ watchMs, rejectedAt, fingerprint }: Question): string {
  return `${watchMs} ${rejectedAt} ${fingerprint}`;
}

export function findingsIn(results: readonly string[]): Finding[] {
  const findings: Finding[] = [];
  for (let at = 0; at < results.length; at += 2) {
    const [kind, watchedUntil, loadedAt, freshUntil, expiresAt, extendBy, maxAt] = (results[at] as string).split(" ");
    if (watchedUntil === undefined) {
      findings.push({ kind } as Finding);
      continue;
    }
    const lifetime = {
      loadedAt: Number(loadedAt),
      freshUntil: Number(freshUntil),
      expiresAt: Number(expiresAt),
      extendBy: Number(extendBy),
      maxAt: Number(maxAt),
    };
    const body = results[at + 1] as string;
    findings.push({ kind: kind as Found["kind"], watchedUntil: Number(watchedUntil), lifetime, body });
  }
  return findings;
}
