// `unstale/metrics`: CloudWatch's embedded metric format and structured logs, as lines on standard output. Powertools
// writes the same lines, but loading it takes much of a cold start, and a flush as long as a whole memory hit.
import type { Stats } from "../cache.ts";
import { check, checkOptions } from "../checks.ts";
import { type CacheEvent, troubleIn } from "../events.ts";
import { type MetricName, metricDimension, metricNamespace, metricUnits } from "../metric-names.ts";
import { measure, type Observed, type Recorder, statMetrics, statNames } from "./measure.ts";

/** CloudWatch drops a line that has more values than this for one metric. */
const MAX_VALUES = 100;

export interface MetricsOptions {
  /** Takes each line, newline included, and must have written it when it returns. Default: standard output. */
  write?: (line: string) => void;
}

/** Returns the same handler, which now writes its metrics before it replies or throws. */
export type Measured = <Args extends unknown[], Result>(
  handler: (...args: Args) => Result | Promise<Result>,
) => (...args: Args) => Promise<Result>;

export interface Metrics {
  /** For `createCache({ onEvent })`. */
  readonly onEvent: (event: CacheEvent) => void;
  /** Takes the cache that was given `onEvent`, and returns the wrapper for its handlers. */
  watch(cache: Observed): Measured;
}

/** What has happened since the last line. */
class Tally implements Recorder {
  readonly values = new Map<MetricName, number | number[]>();
  readonly #flush: () => void;

  constructor(flush: () => void) {
    this.#flush = flush;
  }

  add(name: MetricName, amount: number): void {
    if (amount > 0) this.values.set(name, Number(this.values.get(name) ?? 0) + amount);
  }

  lag(ms: number): void {
    const lags = [this.values.get("InvalidationLag") ?? [], ms].flat();
    this.values.set("InvalidationLag", lags);
    if (lags.length >= MAX_VALUES) this.#flush();
  }
}

/** Written as text, since this runs on every invocation. No name, unit or namespace has anything to escape. */
function metricLine(namespace: string, values: Tally["values"]): string {
  let definitions = "";
  let members = "";
  for (const [name, value] of values) {
    definitions += `${definitions && ","}{"Name":"${name}","Unit":"${metricUnits[name]}"}`;
    members += `,"${name}":${typeof value === "number" ? value : `[${value}]`}`;
  }
  const directive = `{"Namespace":"${metricNamespace}","Dimensions":[["${metricDimension}"]],"Metrics":[${definitions}]}`;
  return `{"_aws":{"Timestamp":${Date.now()},"CloudWatchMetrics":[${directive}]},"${metricDimension}":"${namespace}"${members}}\n`;
}

/** Make one for each cache. */
export function createMetrics(options: MetricsOptions = {}): Metrics {
  checkOptions(options, { write: true }, "createMetrics");
  const { write = (line) => process.stdout.write(line) } = options;
  const tally = new Tally(flush);
  let observed: Observed | undefined;
  let reported: Stats | undefined;
  let breakerOpened = false;
  let loggedAsOpen = false;

  function flush(): void {
    if (!observed) return;
    const stats = observed.stats();
    for (const stat of statNames) tally.add(statMetrics[stat], stats[stat] - (reported?.[stat] ?? 0));
    // On every line for as long as it lasts: an alarm takes silence for health.
    if (stats.breakerOpen || breakerOpened) tally.add("BreakerOpen", 1);
    reported = stats;
    breakerOpened = false;
    if (tally.values.size === 0) return;
    const line = metricLine(observed.namespace, tally.values);
    tally.values.clear();
    write(line);
  }

  function log(level: "INFO" | "WARN" | "ERROR", { type }: CacheEvent, message: string): void {
    const timestamp = new Date().toISOString();
    const entry = { level, timestamp, service: "unstale", namespace: observed?.namespace, event: type, message };
    write(`${JSON.stringify(entry)}\n`);
  }

  function onEvent(event: CacheEvent): void {
    measure(event, tally);
    const trouble = troubleIn(event);
    if (trouble) log(event.type === "settings-mismatch" ? "WARN" : "ERROR", event, trouble);
    if (event.type === "outbox") log("WARN", event, "an invalidation missed Redis and went to the outbox");
    if (event.type !== "breaker") return;
    breakerOpened ||= event.open;
    if (event.open && !loggedAsOpen) log("WARN", event, "the breaker is open: reads go to the origin");
    if (!event.open) log("INFO", event, "the breaker has closed: reads ask Redis again");
    loggedAsOpen = event.open;
  }

  const measured: Measured =
    (handler) =>
    async (...args) => {
      try {
        return await handler(...args);
      } finally {
        // Now or never: the container is frozen after its reply, and may not run again.
        flush();
      }
    };

  return {
    onEvent,
    watch(cache) {
      check(typeof cache?.stats === "function", "watch takes what createCache returned");
      check(!observed || observed === cache, "these metrics watch another cache; call createMetrics for each");
      observed = cache;
      return measured;
    },
  };
}
