import { hash } from "node:crypto";
import { Ratelimit, type RatelimitConfig } from "@upstash/ratelimit";
import type { LimiterHost } from "./host.ts";

/** A charge that does not fit takes nothing. `endsAt` is on the host's clock. */
interface Charge {
  readonly fits: boolean;
  readonly left: number;
  readonly endsAt: number;
}

export interface CountShape {
  readonly name: string;
  /** The tokens that one window holds. */
  readonly capacity: number;
  readonly windowMs: number;
  /** How far back demand is added up. */
  readonly periodMs: number;
}

type Answer = Awaited<ReturnType<Ratelimit["limit"]>>;

/** Upstash's published costs of its algorithms. A sliding window may cost one less, which its answer does not show. */
const COMMANDS = { charged: 4, refused: 2, slidingWindow: 5 };
/** Demand is only added up, so its limit is one that is never reached. */
const NO_LIMIT = 1e15;

/** What Redis counts of each client for all containers. Each method resolves to undefined if Redis gives no answer. */
export class SharedCounts {
  readonly #host: LimiterHost;
  readonly #shape: CountShape;

  constructor(host: LimiterHost, shape: CountShape) {
    this.#host = host;
    this.#shape = shape;
  }

  /**
   * Takes tokens from the client's window. A bucket that refills whole is a window that opens with the first charge.
   * Windows cut by the calendar would give twice the allowance to a burst that happens to cross an edge.
   */
  async charge(client: string, tokens: number): Promise<Charge | undefined> {
    const { capacity, windowMs } = this.#shape;
    const bucket = Ratelimit.tokenBucket(capacity, `${windowMs} ms`, capacity);
    const cost = ({ success }: Answer): number => (success ? COMMANDS.charged : COMMANDS.refused);
    const answer = await this.#count("limit", bucket, client, tokens, cost);
    if (!answer || !Number.isFinite(answer.reset)) return undefined;
    // A container whose clock runs ahead may have opened the window.
    const leftMs = Math.min(answer.reset - this.#host.wallMs(), windowMs);
    return { fits: answer.success, left: answer.remaining, endsAt: this.#host.now() + leftMs };
  }

  /** Adds to the client's demand, and returns all that was added in the last period. */
  async addDemand(client: string, tokens: number): Promise<number | undefined> {
    const period = Ratelimit.slidingWindow(NO_LIMIT, `${this.#shape.periodMs} ms`);
    const answer = await this.#count("demand", period, client, tokens, () => COMMANDS.slidingWindow);
    return answer && NO_LIMIT - answer.remaining;
  }

  #count(
    kind: "limit" | "demand",
    algorithm: RatelimitConfig["limiter"],
    client: string,
    tokens: number,
    commandsOf: (answer: Answer) => number,
  ): Promise<Answer | undefined> {
    const { name, capacity, windowMs } = this.#shape;
    const counting = this.#host.call(client, async (port, deadline) => {
      const redis = {
        evalsha: (sha: string, keys: string[], args: unknown[]) => port.evalSha(sha, keys, args.map(String), deadline),
        eval: (script: string, keys: string[], args: unknown[]) => port.eval(script, keys, args.map(String), deadline),
      };
      const ratelimit = new Ratelimit({
        // The type also asks for GET and SET, which `limit` never sends.
        redis: redis as unknown as RatelimitConfig["redis"],
        limiter: algorithm,
        prefix: `${this.#host.prefix}${kind}:${name}:${capacity}:${windowMs}`,
        // The library's own deadline lets every request through, and its own memory of refusals has no bound.
        timeout: 0,
        ephemeralCache: false,
        enableTelemetry: false,
      });
      const answer = await ratelimit.limit(hash("sha256", client, "base64url"), { rate: tokens });
      return [commandsOf(answer), answer];
    });
    return counting.catch(() => undefined);
  }
}
