import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { check, checkOptions, positiveInteger } from "../checks.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import { UnstaleError } from "../errors.ts";
import type { LimiterHost } from "./host.ts";
import type { CountShape, SharedCounts } from "./shared-counts.ts";
import { type Demand, Surveys, WINDOWS_PER_PERIOD } from "./survey.ts";

export interface LimiterOptions {
  /** Limiters with the same name, limit and window share their counts across containers. */
  readonly name: string;
  /** Tokens that each client may take in one window. */
  readonly limit: number;
  readonly window: Duration;
}

export interface Allowance {
  readonly allowed: boolean;
  readonly limit: number;
  /** The most that can be left in this window. Other containers may have given some of it out. */
  readonly remaining: number;
  /** How long from now the window ends. */
  readonly resetMs: number;
}

/** What one container knows of one client in one window. */
interface Usage {
  endsAt: number;
  /** When the count in Redis starts again, or 0 if Redis has not been asked. */
  sharedEndsAt: number;
  spent: number;
  remaining: number;
  /** Spent here and not yet charged to Redis. Below zero while waiting takes collect what was charged for them. */
  unreported: number;
  /** How far `unreported` may rise. */
  block: number;
  refused: boolean;
  /** The cost of the takes that are waiting for `report`. */
  wanted: number;
  /** The Redis call in flight. Resolves to whether Redis answered. */
  report: Promise<boolean> | undefined;
  readonly demand: Demand;
}

const BLOCKS_PER_LIMIT = 10;
const MAX_CLIENTS = 10_000;
const MAX_PLAIN_CLIENT_LENGTH = 128;

/** Whether a take may be allowed, but not from the container's own block. */
function needsCharge({ remaining, unreported, block }: Usage, cost: number): boolean {
  return cost > 0 && cost <= remaining && unreported + cost > block;
}

/**
 * A rate limit shared by all containers, which rarely asks Redis.
 *
 * A container gives out a block of tokens in each window, and charges Redis only when that is used up. So a quiet
 * client causes no charge, and an idle container holds nothing that another could use. The price is that each container
 * can be one block ahead of the shared count. A block starts as a tenth of the limit, and surveys then resize it so that
 * all blocks add up to about half. No container gives a client more than the limit, which is all that holds while Redis
 * is down.
 */
export class Limiter {
  readonly limit: number;
  readonly #host: LimiterHost;
  readonly #name: string;
  readonly #windowMs: number;
  readonly #usualBlock: number;
  readonly #shape: CountShape;
  readonly #surveys: Surveys;
  // Unlike `max`, `maxSize` allocates nothing in advance.
  readonly #clients = new LRUCache<string, Usage>({ maxSize: MAX_CLIENTS, sizeCalculation: () => 1 });
  #counts: Promise<SharedCounts> | undefined;

  constructor(options: LimiterOptions, host: LimiterHost) {
    checkOptions(options, { name: true, limit: true, window: true }, "a limiter");
    const { name, limit, window } = options;
    check(typeof name === "string" && name !== "", "a limiter needs a name");
    const windowMs = positiveDuration(window, `the window of "${name}"`);
    this.limit = positiveInteger(limit, `the limit of "${name}"`);
    const usualBlock = Math.floor(limit / BLOCKS_PER_LIMIT);
    this.#host = host;
    this.#name = name;
    this.#windowMs = windowMs;
    this.#usualBlock = usualBlock;
    // The charge that opens a shared window is for a block spent before it, so the window has room for one more.
    this.#shape = { name, capacity: limit + usualBlock, windowMs, periodMs: WINDOWS_PER_PERIOD * windowMs };
    this.#surveys = new Surveys(host, { limit, windowMs, usualBlock }, async (client, tokens) =>
      (await this.#sharedCounts()).addDemand(client, tokens),
    );
  }

  /** Takes `cost` tokens from the client's allowance, or none if that many are not left. */
  async take(client: string, cost = 1): Promise<Allowance> {
    if (typeof client !== "string") {
      throw new UnstaleError("INVALID_KEY", `a client of "${this.#name}" must be a string; got ${typeof client}`);
    }
    if (!Number.isInteger(cost) || cost < 0) {
      throw new UnstaleError("INVALID_OPTION", `a cost must be a whole number, 0 or more; got ${cost}`);
    }
    let now = this.#host.now();
    const key = client.length > MAX_PLAIN_CLIENT_LENGTH ? hash("sha256", client) : client;
    const last = this.#clients.get(key);
    const usage = last && now < last.endsAt ? last : this.#openWindow(key, last, now);
    if (cost <= this.limit) {
      usage.demand.tokens += cost;
      usage.demand.surge += cost;
    }

    const survey = last && usage !== last ? this.#surveys.review(client, usage.demand, now) : undefined;
    if (survey) {
      await survey;
      usage.block = Math.min(usage.block, usage.demand.block);
      now = this.#host.now();
    }

    while (needsCharge(usage, cost) && this.#host.redisIsUp(client)) {
      usage.wanted += cost;
      usage.report ??= this.#report(client, usage, cost).finally(() => {
        usage.report = undefined;
      });
      const answered = await usage.report;
      usage.wanted -= cost;
      now = this.#host.now();
      if (!answered) break;
    }

    const allowed = cost <= usage.remaining;
    if (allowed) {
      usage.spent += cost;
      usage.unreported += cost;
      usage.remaining -= cost;
    } else {
      usage.refused = true;
      // A client that comes back when it is told to must find the shared count started again too.
      usage.endsAt = Math.max(usage.endsAt, usage.sharedEndsAt);
    }
    const resetMs = Math.max(0, Math.ceil(usage.endsAt - now));
    return { allowed, limit: this.limit, remaining: usage.remaining, resetMs };
  }

  #openWindow(key: string, last: Usage | undefined, now: number): Usage {
    const demand = last?.demand ?? this.#surveys.newDemand(now);
    // During a flood the blocks of all containers, however many, add up to a quarter of what they last allowed.
    const flooding = last?.refused && now < last.endsAt + this.#windowMs;
    const usage: Usage = {
      endsAt: now + this.#windowMs,
      sharedEndsAt: 0,
      spent: 0,
      remaining: this.limit,
      unreported: 0,
      block: flooding ? Math.min(demand.block, this.#usualBlock, Math.floor(last.spent / 4)) : demand.block,
      refused: false,
      wanted: 0,
      report: undefined,
      demand,
    };
    this.#clients.set(key, usage);
    return usage;
  }

  /** Loaded when first used, so that a cold start does not pay for @upstash/ratelimit. */
  #sharedCounts(): Promise<SharedCounts> {
    this.#counts ??= import("./shared-counts.ts").then(({ SharedCounts }) => new SharedCounts(this.#host, this.#shape));
    return this.#counts;
  }

  /** Charges Redis for what was spent here and for the takes that are waiting. */
  async #report(client: string, usage: Usage, cost: number): Promise<boolean> {
    const counts = await this.#sharedCounts();
    // The shared window has room for only a usual block that was spent before it opened.
    const block = Math.min(usage.block, this.#usualBlock);
    usage.unreported -= Math.max(0, Math.min(usage.unreported, usage.block) - block);
    usage.block = block;

    // Redis grants all or nothing, so after a refusal a crowd finds what is left by halving.
    const ceiling = usage.refused ? Math.floor(usage.remaining / 2) : usage.remaining;
    const asked = Math.max(cost, Math.min(usage.wanted, ceiling));
    const tokens = usage.unreported + asked;
    const reply = await counts.charge(client, tokens);

    // A call that failed may have run, and charging twice would refuse a client that is within its limit.
    if (!reply || reply.fits) usage.unreported -= tokens;
    if (!reply) return false;

    usage.sharedEndsAt = reply.endsAt;
    usage.endsAt = Math.min(usage.endsAt, reply.endsAt);
    if (reply.fits) {
      usage.remaining = Math.min(usage.remaining, Math.max(0, reply.left - usage.unreported));
      // Near the limit, a container keeps to half of its share of what is left.
      const share = Math.min(1, (usage.spent + asked) / (this.#shape.capacity - reply.left));
      usage.block = Math.min(usage.block, Math.floor((reply.left * share) / 2));
    } else {
      usage.remaining = Math.min(usage.remaining, asked - 1);
      usage.block = 0;
      usage.refused = true;
    }
    return true;
  }
}
