import { randomUUID } from "node:crypto";
import { createHistogram, type RecordableHistogram } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { Checker, type Value, type Write } from "./checker.ts";

export const tiers = ["memory", "redis", "table", "filter"] as const;
export type Tier = (typeof tiers)[number];

export interface Latency {
  count: number;
  medianMs: number;
  p99Ms: number;
}

export interface Report {
  reads: number;
  /** `share` is of all reads, from 0 to 1. */
  tiers: Record<Tier, Latency & { share: number }>;
  withoutRoundTrip: number;
  writes: Latency;
  /** Writes that waited for other containers. */
  waited: number;
  stale: number;
  failed: number;
  /** Requests that died with a container, after `expectDeath`. */
  killed: number;
  /** Replies of 429. Each such request was sent again when the API said that it could be. */
  throttled: number;
  /** The first few stale reads and failures, in words. */
  examples: string[];
}

export interface Answer {
  value: Value;
  tier: Tier;
  roundTrip: boolean;
  fresh: boolean;
  ms: number;
  headers: Headers;
}

export interface Written {
  name: string;
  /** Whether it waited for other containers. */
  waited: boolean;
}

export interface Request {
  /** Without it, the pool picks one. */
  container?: string | undefined;
  body?: object | undefined;
  headers?: Record<string, string>;
  /** Called before each try. */
  onSend?: () => void;
}

interface TrafficOptions {
  /** Once it is aborted, a throttled request is given up. */
  signal?: AbortSignal;
  /** Runs before an answer is called stale, and may tell the checker of writes that others have made. */
  beforeBlame?: () => Promise<void>;
}

interface Exchange {
  status: number;
  headers: Headers;
  body: string;
  ms: number;
}

const maxExamples = 5;

const emptyTally = () => ({
  latencies: new Map<Tier | "write", RecordableHistogram>(),
  counts: { withoutRoundTrip: 0, waited: 0, stale: 0, failed: 0, killed: 0, throttled: 0 },
  examples: [] as string[],
});

/**
 * A client of the product API that judges and times what it sends. Each write gives the product a new name, by which
 * reads are judged. So the checker must know of every write to these ids, and they must start out absent.
 */
export class Traffic {
  readonly checker = new Checker();
  readonly #url: string;
  readonly #apiKey: string;
  readonly #options: TrafficOptions;
  readonly #dying = new Set<string | undefined>();
  #tally = emptyTally();
  #throttledUntil = 0;

  constructor({ url, apiKey }: { url: string; apiKey: string }, options: TrafficOptions = {}) {
    this.#options = options;
    this.#url = url;
    this.#apiKey = apiKey;
  }

  /** Whether a request is waiting for the rate limit now. */
  get throttled(): boolean {
    return performance.now() < this.#throttledUntil;
  }

  /** Resolves with nothing if the request failed. Without `container`, the pool picks one. */
  async read(id: string, container?: string): Promise<Answer | undefined> {
    let allows: (answer: Value) => boolean = () => false;
    const onSend = () => {
      allows = this.checker.beginRead(id);
    };
    const reply = await this.#request("GET", id, { container, onSend });
    if (reply?.status !== 200 && reply?.status !== 404) return undefined;
    const value: Value = reply.status === 200 ? JSON.parse(reply.body).name : undefined;
    const tier = reply.headers.get("x-cache") as Tier;
    const roundTrip = reply.headers.get("x-round-trip") !== "false";
    if (!allows(value)) await this.#options.beforeBlame?.();
    const fresh = allows(value);
    if (!roundTrip) this.#tally.counts.withoutRoundTrip++;
    this.#time(tier, reply.ms);
    const source = `${reply.headers.get("x-container")} from ${tier}${roundTrip ? "" : ", alone"}`;
    if (!fresh) this.#note("stale", `${id} was read as ${value ?? "absent"} by ${source}`);
    return { value, tier, roundTrip, fresh, ms: reply.ms, headers: reply.headers };
  }

  /** Makes or replaces a product. Resolves with nothing if the request failed. */
  async write(id: string, container?: string, product = newProduct()): Promise<Written | undefined> {
    const write = this.checker.beginWrite(id, product.name);
    const reply = await this.#request("PUT", id, { container, body: product });
    return reply && this.#settle(write, reply) ? { name: product.name, waited: hasWaited(reply) } : undefined;
  }

  async remove(id: string, container?: string): Promise<void> {
    const write = this.checker.beginWrite(id, undefined);
    this.#settle(write, await this.#request("DELETE", id, { container }));
  }

  /** Sends any request for a path under /products/, unjudged. After a 429 it tries again when the API allows that. */
  async send(method: string, path: string, { container, body, headers, onSend }: Request = {}): Promise<Exchange> {
    const sent = {
      authorization: `Bearer ${this.#apiKey}`,
      ...(container && { "x-container": container }),
      ...headers,
    };
    for (;;) {
      onSend?.();
      const reply = await exchange(`${this.#url}/products/${path}`, {
        method,
        headers: sent,
        body: JSON.stringify(body),
      });
      if (reply.status !== 429) return reply;
      this.#tally.counts.throttled++;
      const waitMs = Number(reply.headers.get("retry-after")) * 1000;
      this.#throttledUntil = Math.max(this.#throttledUntil, performance.now() + waitMs);
      if (!(await sleep(waitMs, true, { signal: this.#options.signal }).catch(() => false))) return reply;
    }
  }

  /** Call it before killing a busy container. The request sent to it by name then counts as killed, not as failed. */
  expectDeath(container: string): void {
    this.#dying.add(container);
  }

  /** The figures since the last call. */
  takeReport(): Report {
    const { latencies, counts, examples } = this.#tally;
    this.#tally = emptyTally();
    const reads = tiers.reduce((sum, tier) => sum + (latencies.get(tier)?.count ?? 0), 0);
    const byTier = tiers.map((tier) => {
      const latency = summarize(latencies.get(tier));
      return [tier, { ...latency, share: latency.count / (reads || 1) }];
    });
    return { reads, tiers: Object.fromEntries(byTier), writes: summarize(latencies.get("write")), ...counts, examples };
  }

  #settle(write: Write, reply: Exchange | undefined): boolean {
    if (!reply || reply.status >= 500) return false;
    if (reply.status >= 300) {
      write.refused();
      return false;
    }
    write.returned();
    this.#time("write", reply.ms);
    if (hasWaited(reply)) this.#tally.counts.waited++;
    return true;
  }

  async #request(method: string, id: string, request: Request): Promise<Exchange | undefined> {
    const fail = (why: string) => this.#note("failed", `${method} ${id} failed: ${why}`);
    const reply = await this.send(method, id, request).catch((error: Error) => fail(String(error.cause ?? error)));
    if (!reply) return undefined;
    const crashed = reply.status === 500 && !reply.headers.has("x-container");
    if (crashed && this.#dying.delete(request.container)) this.#tally.counts.killed++;
    else if (reply.status >= 300 && ![404, 429].includes(reply.status)) fail(`${reply.status} ${reply.body}`);
    return reply;
  }

  #time(what: Tier | "write", ms: number): void {
    const histogram = this.#tally.latencies.get(what) ?? createHistogram();
    this.#tally.latencies.set(what, histogram);
    histogram.record(Math.ceil(ms * 1000));
  }

  #note(what: "stale" | "failed", example: string): void {
    const { counts, examples } = this.#tally;
    counts[what]++;
    if (examples.length < maxExamples) examples.push(example);
  }
}

/** The fields of a product whose name no other write has. */
export const newProduct = () => ({ name: `Product ${randomUUID()}`, price: 19.9, stock: 100 });

const hasWaited = ({ headers }: Exchange): boolean => /\bwaited\b/.test(headers.get("server-timing") ?? "");

async function exchange(url: string, request: RequestInit): Promise<Exchange> {
  const startedMs = performance.now();
  const response = await fetch(url, request);
  const body = await response.text();
  return { status: response.status, headers: response.headers, body, ms: performance.now() - startedMs };
}

function summarize(microseconds: RecordableHistogram | undefined): Latency {
  const at = (percentile: number) => (microseconds?.percentile(percentile) ?? 0) / 1000;
  return { count: microseconds?.count ?? 0, medianMs: at(50), p99Ms: at(99) };
}
