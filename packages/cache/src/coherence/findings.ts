import type { Lifetime } from "./entry.ts";

/** What Redis says of one key of a lookup. */
export type Finding =
  | Found
  | {
      /**
       * - `claimed`: this caller is to load it. `busy`: another is loading it.
       * - `filtered`: the Bloom filter says that there is no such item.
       * - `unstorable`: the last load gave a value that cannot be stored. `failed`: it failed, and so did the one before.
       * - `again`: the reply is full.
       */
      readonly kind: "claimed" | "busy" | "filtered" | "unstorable" | "failed" | "again";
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

/** `summary` is "word watchedUntil lifetime", as the scripts write it. */
function foundIn(kind: Found["kind"], summary: readonly string[], body: string): Found {
  const lifetime = {
    loadedAt: Number(summary[2]),
    freshUntil: Number(summary[3]),
    expiresAt: Number(summary[4]),
    extendBy: Number(summary[5]),
    maxAt: Number(summary[6]),
  };
  return { kind, watchedUntil: Number(summary[1]), lifetime, body };
}

export function findingsIn(results: readonly string[]): Finding[] {
  const findings: Finding[] = [];
  for (let at = 0; at < results.length; at += 2) {
    const summary = (results[at] as string).split(" ");
    const kind = summary[0] as Found["kind"];
    findings.push(summary.length === 1 ? ({ kind } as Finding) : foundIn(kind, summary, results[at + 1] as string));
  }
  return findings;
}

/** The entries that a reply brought unasked, by digest. */
export function giftsIn(sent: readonly string[]): Map<string, Found> {
  const gifts = new Map<string, Found>();
  for (let at = 0; at < sent.length; at += 2) {
    const summary = (sent[at] as string).split(" ");
    gifts.set(summary[0] as string, foundIn("hit", summary, sent[at + 1] as string));
  }
  return gifts;
}
