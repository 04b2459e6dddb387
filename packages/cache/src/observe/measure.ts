import type { Cache, Stats } from "../cache.ts";
import type { CacheEvent } from "../events.ts";
import type { MetricName } from "../metric-names.ts";
import type { Tier } from "../read/origin.ts";

export type Observed = Pick<Cache, "namespace" | "stats">;

/** Reads and writes raise no event, so that a hit costs nothing. They are taken from `cache.stats()`. */
export const statMetrics = {
  memory: "MemoryReads",
  redis: "RedisReads",
  origin: "OriginReads",
  filter: "FilterReads",
  withoutRoundTrip: "ReadsWithoutRoundTrip",
  confirmed: "ReadsConfirmed",
  writes: "Writes",
  writesWaited: "WritesWaited",
} as const satisfies Partial<Record<keyof Stats, MetricName>> & Record<Tier, MetricName>;

export type Stat = keyof typeof statMetrics;

export const statNames = Object.keys(statMetrics) as readonly Stat[];

/** The metrics that are sums over events. */
export type EventCount = Exclude<MetricName, (typeof statMetrics)[Stat] | "BreakerOpen" | "InvalidationLag">;

export interface Recorder {
  add(name: EventCount, amount: number): void;
  lag(ms: number): void;
}

/** What each event adds to the metrics, whichever system receives them. */
export function measure(event: CacheEvent, recorder: Recorder): void {
  switch (event.type) {
    case "load":
      recorder.add("Loads", event.keys);
      break;
    case "claim-wait":
      recorder.add("ClaimWaits", event.keys);
      break;
    case "redis":
      recorder.add("RedisCommands", event.commands);
      break;
    case "table":
      recorder.add(event.access === "read" ? "TableReadUnits" : "TableWriteUnits", event.units);
      break;
    case "outbox":
      recorder.add("OutboxWrites", 1);
      break;
    case "stream":
      recorder.lag(event.lagMs);
      break;
    case "audit":
      recorder.add("AuditChecked", event.checked);
      recorder.add("AuditMismatches", event.mismatches);
      break;
    case "error":
      recorder.add("Errors", 1);
      break;
  }
}
