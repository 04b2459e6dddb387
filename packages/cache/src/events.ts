import { messageOf } from "./errors.ts";

/** What the cache does besides answering from memory. Reads are counted by `cache.stats()`, so a hit costs nothing. */
export type CacheEvent =
  | { type: "load"; source: string; keys: number; ms: number }
  | { type: "claim-wait"; source: string; keys: number }
  | { type: "redis"; commands: number }
  | { type: "table"; access: "read" | "write"; units: number }
  | { type: "breaker"; open: boolean }
  | { type: "outbox" }
  | { type: "stream"; records: number; lagMs: number }
  | { type: "audit"; source: string; checked: number; mismatches: number }
  | { type: "settings-mismatch"; leaseMs: number; trustMs: number }
  | { type: "foreign-credentials"; table: string }
  | { type: "error"; during: string; error: unknown };

export type Emit = (event: CacheEvent) => void;

/** One sentence for an event that a person should hear of. It holds no key and no value. */
export function troubleIn(event: CacheEvent): string | undefined {
  if (event.type === "error") return `${event.during} failed: ${messageOf(event.error)}`;
  if (event.type === "settings-mismatch") {
    return `other containers use lease ${event.leaseMs}ms and trust ${event.trustMs}ms; writes wait by those`;
  }
  if (event.type === "foreign-credentials") {
    return `reads of ${event.table} are not cached for a client whose credentials are neither the process's nor the cache's own; to cache them, attach it with \`anyCredentials: true\``;
  }
  if (event.type === "audit" && event.mismatches > 0) {
    return `${event.mismatches} of ${event.checked} audited entries of ${event.source} differed from the table`;
  }
  return undefined;
}

/** The default listener: a cache that has lost Redis keeps answering, so nothing else would show it. */
export function warnOfTrouble(event: CacheEvent): void {
  const trouble = troubleIn(event);
  if (trouble) console.warn(`unstale: ${trouble}`);
}
