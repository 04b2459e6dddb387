import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../cache/src/admin/index.ts";
import { UsageError } from "../outcome.ts";
import { isLoopback, type Target } from "../target.ts";
import { Latencies } from "./latencies.ts";

/** Over API Gateway's own limit, so that a write is over when it is given up. */
const TIMEOUT_MS = 35_000;
const MAX_TRIES = 4;
const LONGEST_PAUSE_SECONDS = 2;

export interface Answer {
  readonly status: number;
  readonly body: Record<string, unknown>;
  readonly container: string | null;
  /** For a read: who answered, and whether that needed no round trip. */
  readonly tier: string | null;
  readonly alone: boolean;
}

interface Call {
  /** What the table of latencies calls it, if it belongs there. */
  readonly kind?: "read" | "write" | "reservation";
  readonly body?: object;
  readonly headers?: Record<string, string>;
  /** The statuses that are an answer. Any other throws. */
  readonly expected: readonly number[];
}

function parseBody(text: string): Answer["body"] {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

function durationOf(name: string, timing: string): number {
  return Number(new RegExp(`${name};dur=([\\d.]+)`).exec(timing)?.[1] ?? 0);
}

function labelOf(kind: string, { tier, alone }: Answer, timing: string): string {
  if (kind === "write") return timing.includes("waited") ? "write that waited" : "write that did not wait";
  if (kind !== "read") return kind;
  return `read from ${tier}${alone ? ", no round trip" : tier === "memory" ? ", confirmed by Redis" : ""}`;
}

/** The catalog's HTTP API, as a client with a key sees it. */
export class Api {
  readonly url: string;
  readonly latencies = new Latencies();
  readonly containers = new Set<string>();
  /** Who has answered reads. */
  readonly tiers = new Set<Answer["tier"]>();
  /** The most that any container had left of its lease. */
  leaseMs = 0;
  readonly #key: string;

  constructor({ from, apiUrl, apiKey }: Target) {
    if (!apiUrl) throw new UsageError(`No API is named in ${from}. Set API_URL, or pass the catalog's --stack.`);
    if (!URL.canParse(apiUrl) || !(/^https:/i.test(apiUrl) || isLoopback(apiUrl))) {
      throw new UsageError("The API's URL must start with https://, because its key is sent there.");
    }
    // An error of `fetch` would quote a header that it cannot send.
    if (!apiKey || !/^[!-~]+$/.test(apiKey)) throw new UsageError("Set API_KEY to one of the stage's API keys.");
    this.url = apiUrl.replace(/\/+$/, "");
    this.#key = apiKey;
  }

  /** Throws unless the key may write. It deletes a product that is not there, which changes nothing. */
  async checkAccess(unusedId: string): Promise<void> {
    const { status, container } = await this.send("DELETE", unusedId, { expected: [401, 403, 404] });
    if (status !== 404) throw new UsageError(`${this.url} answered ${status}. Set API_KEY to a key that may write.`);
    if (!container) throw new UsageError(`${this.url} is not this version's catalog. Deploy it first.`);
  }

  /** `path` is what follows `/products/`. */
  async send(method: string, path: string, call: Call): Promise<Answer> {
    // A product's write that got a 503 may still land, and so undo a later one.
    const passing = method === "GET" || call.kind === "reservation" ? [429, 503] : [429];
    for (let tries = 1; ; tries++) {
      const startedAt = performance.now();
      const { answer, headers } = await this.#fetch(method, path, call);
      if (call.expected.includes(answer.status)) {
        this.#record(call, answer, headers.get("server-timing") ?? "", performance.now() - startedAt);
        return answer;
      }
      if (!passing.includes(answer.status) || tries === MAX_TRIES) {
        const { detail, message } = answer.body;
        throw new Error(`${method} /products/${path} answered ${answer.status}: ${detail ?? message ?? "no detail"}`);
      }
      await sleep(1000 * Math.min(Number(headers.get("retry-after")) || 1, LONGEST_PAUSE_SECONDS));
    }
  }

  async #fetch(method: string, path: string, call: Call): Promise<{ answer: Answer; headers: Headers }> {
    try {
      const response = await fetch(`${this.url}/products/${path}`, {
        method,
        headers: { authorization: `Bearer ${this.#key}`, "content-type": "application/json", ...call.headers },
        body: call.body && JSON.stringify(call.body),
        redirect: "manual",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const { status, headers } = response;
      const source = { tier: headers.get("x-cache"), alone: headers.get("x-round-trip") === "false" };
      const body = parseBody(await response.text());
      return { answer: { status, body, container: headers.get("x-container-id"), ...source }, headers };
    } catch (error) {
      throw new Error(`${this.url} did not answer: ${messageOf((error as Error).cause ?? error)}`);
    }
  }

  #record({ kind }: Call, answer: Answer, timing: string, hereMs: number): void {
    const { container } = answer;
    if (!container) return;
    const label = this.containers.has(container) ? kind && labelOf(kind, answer, timing) : "first call to a container";
    if (label) this.latencies.add(label, { functionMs: durationOf("total", timing), hereMs });
    this.containers.add(container);
    this.tiers.add(answer.tier);
    this.leaseMs = Math.max(this.leaseMs, durationOf("lease", timing));
  }
}
