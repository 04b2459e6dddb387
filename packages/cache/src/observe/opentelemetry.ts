// `unstale/opentelemetry`: the cache's metrics as OpenTelemetry instruments. The SDK and its exporter are the user's.
import { type Attributes, type Meter, metrics } from "@opentelemetry/api";
import { check, checkOptions } from "../checks.ts";
import { type CacheEvent, warnOfTrouble } from "../events.ts";
import type { Tier } from "../read/origin.ts";
import { type EventCount, measure, type Observed, type Recorder, type Stat } from "./measure.ts";

type Instrument = readonly [name: string, unit: string];

/** These are one instrument, with the tier as an attribute. */
const tiers: readonly Tier[] = ["memory", "redis", "origin", "filter"];

const statInstruments: Record<Exclude<Stat, Tier>, Instrument> = {
  withoutRoundTrip: ["unstale.reads.without_round_trip", "{read}"],
  confirmed: ["unstale.reads.confirmed", "{read}"],
  writes: ["unstale.writes", "{write}"],
  writesWaited: ["unstale.writes.waited", "{write}"],
};

const eventInstruments: Record<EventCount, Instrument> = {
  Loads: ["unstale.loads", "{key}"],
  ClaimWaits: ["unstale.claim.waits", "{key}"],
  OutboxWrites: ["unstale.outbox.writes", "{write}"],
  RedisCommands: ["unstale.redis.commands", "{command}"],
  TableReadUnits: ["unstale.table.read_units", "{unit}"],
  TableWriteUnits: ["unstale.table.write_units", "{unit}"],
  AuditChecked: ["unstale.audit.checked", "{entry}"],
  AuditMismatches: ["unstale.audit.mismatches", "{entry}"],
  Errors: ["unstale.errors", "{error}"],
};

export interface TelemetryOptions {
  /** Default: the meter "unstale" of the global provider, which must be registered by now. */
  meter?: Meter;
}

export interface Telemetry {
  /** For `createCache({ onEvent })`. It also prints the warnings that the cache prints by default. */
  readonly onEvent: (event: CacheEvent) => void;
  /** Takes the cache that was given `onEvent`, and reports its reads, writes and breaker at each collection. */
  watch(cache: Observed): void;
}

/** Make one for each cache. */
export function createTelemetry(options: TelemetryOptions = {}): Telemetry {
  checkOptions(options, { meter: true }, "createTelemetry");
  const { meter = metrics.getMeter("unstale") } = options;
  const sums = new Map(
    Object.entries(eventInstruments).map(([metric, [name, unit]]) => [metric, meter.createCounter(name, { unit })]),
  );
  const lag = meter.createHistogram("unstale.invalidation.lag", { unit: "ms" });
  let attributes: Attributes | undefined;
  const recorder: Recorder = {
    add: (name, amount) => sums.get(name)?.add(amount, attributes),
    lag: (ms) => lag.record(ms, attributes),
  };

  return {
    onEvent(event) {
      measure(event, recorder);
      warnOfTrouble(event);
    },
    watch(cache) {
      check(typeof cache?.stats === "function", "watch takes what createCache returned");
      check(!attributes, "this telemetry watches a cache already; call createTelemetry for each");
      attributes = { "unstale.namespace": cache.namespace };
      meter.createObservableCounter("unstale.reads", { unit: "{read}" }).addCallback((result) => {
        const stats = cache.stats();
        for (const tier of tiers) result.observe(stats[tier], { ...attributes, "unstale.tier": tier });
      });
      for (const [stat, [name, unit]] of Object.entries(statInstruments)) {
        meter
          .createObservableCounter(name, { unit })
          .addCallback((result) => result.observe(cache.stats()[stat as Stat], attributes));
      }
      meter
        .createObservableGauge("unstale.breaker.open")
        .addCallback((result) => result.observe(Number(cache.stats().breakerOpen), attributes));
    },
  };
}
