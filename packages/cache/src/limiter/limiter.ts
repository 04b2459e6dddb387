import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { check, checkOptions, positiveInteger } from "../checks.ts";
import { type Duration, positiveDuration } from "../duration.ts";
import { UnstaleError } from "../errors.ts";
import type { LimiterHost, SharedCount } from "./shared-count.ts";

export type { LimiterHost };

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
}

const BLOCKS_PER_LIMIT = 10;
const MAX_CLIENTS = 10_000;
const MAX_PLAIN_CLIENT_LENGTH = 128;

const digest = (client: string): string => createHash("sha256").update(client).digest("base64url");

/**
 * A rate limit shared by all containers, which rarely asks Redis.
 *
 * A container gives out a block of tokens, at most a tenth of the limit, and charges Redis for it afterwards. So a
 * quiet client causes no call, and an idle container holds nothing that another could use. The price is that each
 * container can be one block ahead of the shared count: ten of them allow at most twice the limit. No container
 * gives a client more than the limit, which is all that holds while Redis is down.
 */
export class Limiter {
  readonly #host: LimiterHost;
  readonly #name: string;
  readonly #limit: number;
  readonly #windowMs: number;
  readonly #fullBlock: number;
  readonly #capacity: number;
  // Unlike `max`, `maxSize` allocates nothing in advance.
  readonly #clients = new LRUCache<string, Usage>({ maxSize: MAX_CLIENTS, sizeCalculation: () => 1 });
  #sharedCount: Promise<SharedCount> | undefined;

  constructor(options: LimiterOptions, host: LimiterHost) {
    checkOptions(options, { name: true, limit: true, window: true }, "a limiter");
    const { name, limit, window } = options;
    check(typeof name === "string" && name !== "", "a limiter needs a name");
    this.#windowMs = positiveDuration(window, `the window of "${name}"`);
    this.#host = host;
    this.#name = name;
    this.#limit = positiveInteger(limit, `the limit of "${name}"`);
    this.#fullBlock = Math.floor(limit / BLOCKS_PER_LIMIT);
    // The charge that opens a shared window is for a block spent before it, so the window has room for one more.
    this.#capacity = limit + this.#fullBlock;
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
    const usage = this.#usageOf(client, now);

    while (cost <= usage.remaining && usage.unreported + cost > usage.block && this.#host.redisIsUp()) {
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
    return { allowed, limit: this.#limit, remaining: usage.remaining, resetMs };
  }

  #usageOf(client: string, now: number): Usage {
    const key = client.length > MAX_PLAIN_CLIENT_LENGTH ? digest(client) : client;
    const last = this.#clients.get(key);
    if (last && now < last.endsAt) return last;

    // During a flood the blocks of all containers, however many, add up to a quarter of what they last allowed.
    const flooding = last?.refused && now < last.endsAt + this.#windowMs;
    const usage: Usage = {
      endsAt: now + this.#windowMs,
      sharedEndsAt: 0,
      spent: 0,
      remaining: this.#limit,
      unreported: 0,
      block: flooding ? Math.min(this.#fullBlock, Math.floor(last.spent / 4)) : this.#fullBlock,
      refused: false,
      wanted: 0,
      report: undefined,
    };
    this.#clients.set(key, usage);
    return usage;
  }

  /** Charges Redis for what was spent here and for the takes that are waiting. */
  async #report(client: string, usage: Usage, cost: number): Promise<boolean> {
    this.#sharedCount ??= import("./shared-count.ts").then(({ openSharedCount }) =>
      openSharedCount(this.#host, this.#name, this.#capacity, this.#windowMs),
    );
    const charge = await this.#sharedCount;

    // Redis grants all or nothing, so after a refusal a crowd finds what is left by halving.
    const ceiling = usage.refused ? Math.floor(usage.remaining / 2) : usage.remaining;
    const asked = Math.max(cost, Math.min(usage.wanted, ceiling));
    const tokens = usage.unreported + asked;
    const reply = await charge(digest(client), tokens);

    // A call that failed may have run, and charging twice would refuse a client that is within its limit.
    if (!reply || reply.fits) usage.unreported -= tokens;
    if (!reply) return false;

    usage.sharedEndsAt = reply.endsAt;
    usage.endsAt = Math.min(usage.endsAt, reply.endsAt);
    if (reply.fits) {
      usage.remaining = Math.min(usage.remaining, Math.max(0, reply.left - usage.unreported));
      // Near the limit, a container keeps to half of its share of what is left.
      const share = Math.min(1, (usage.spent + asked) / (this.#capacity - reply.left));
      usage.block = Math.min(usage.block, Math.floor((reply.left * share) / 2));
    } else {
      usage.remaining = Math.min(usage.remaining, asked - 1);
      usage.block = 0;
      usage.refused = true;
    }
    return true;
  }
}
