import type { LimiterHost } from "./host.ts";

/** What one client asks of one container, allowed or not. It passes from each window to the next. */
export interface Demand {
  /** The tokens asked for since the last survey, and when that was. */
  tokens: number;
  since: number;
  /** The tokens by which it has lately outrun `SURGE_FACTOR` times the surveyed rate, and when that was worked out. */
  surge: number;
  reviewedAt: number;
  /** How many tokens the container may give out in each window before it charges Redis. */
  block: number;
  surveyed: Finding | undefined;
}

interface Finding {
  /** Tokens a window, in this container. */
  readonly rate: number;
  readonly tokens: number;
  /** Whether the client asks all containers together for over half of its limit. */
  readonly heavy: boolean;
}

interface Rules {
  readonly limit: number;
  readonly windowMs: number;
  /** The block of a client of which nothing is known. */
  readonly usualBlock: number;
}

/** Adds to a client's demand in Redis, and returns all that was added in the last period. */
type AddDemand = (client: string, tokens: number) => Promise<number | undefined>;

export const WINDOWS_PER_PERIOD = 10;
/** Under this part of the limit in each window, 500 containers together give out a quarter of it. */
const NEGLIGIBLE_PART = 1 / 2000;
/** A container surveys one small client this often, however many it sees: about $0.20 a month on Upstash. */
const TURN_EVERY_MS = 120_000;
/** So many tokens are worth a survey's five commands. */
const TOKENS_FOR_SURVEY = { first: 60, later: 250, surge: 5 };
/** A rate that was judged from a few tokens may be far too high, so it is judged again from this many times more. */
const SAMPLE_GROWTH = 4;
/** Containers that found a client light give it at most its limit, until it asks this many times as much of them. */
const SURGE_FACTOR = 2;
/** A block of this many windows' demand is rarely used up, and a larger one would only let more of a burst through. */
const WINDOWS_PER_BLOCK = 3;

/**
 * Finds floods that are spread too thinly for any container to use up its block.
 *
 * In a survey a container tells Redis what a client has asked of it, over however many windows, and learns what that
 * client asks of all containers. Its block then becomes its part of half the limit: large where it serves the client
 * alone, and nothing where it is one of hundreds. A survey refuses nobody, so a wrong estimate only costs Redis calls.
 */
export class Surveys {
  readonly #host: LimiterHost;
  readonly #rules: Rules;
  readonly #addDemand: AddDemand;
  #nextTurnAt = -Infinity;

  constructor(host: LimiterHost, rules: Rules, addDemand: AddDemand) {
    this.#host = host;
    this.#rules = rules;
    this.#addDemand = addDemand;
  }

  newDemand(now: number): Demand {
    return { tokens: 0, since: now, surge: 0, reviewedAt: now, block: this.#rules.usualBlock, surveyed: undefined };
  }

  /** Call it when a client comes back in a new window. Returns the survey, if one is due. */
  review(client: string, demand: Demand, now: number): Promise<void> | undefined {
    const { limit, windowMs, usualBlock } = this.#rules;
    // A limit too small for blocks is charged token by token anyway.
    if (usualBlock === 0) return undefined;
    const expected = ((demand.surveyed?.rate ?? 0) * (now - demand.reviewedAt)) / windowMs;
    demand.surge = Math.max(0, demand.surge - SURGE_FACTOR * expected);
    demand.reviewedAt = now;

    const windows = Math.max(1, (now - demand.since) / windowMs);
    if (demand.tokens / windows < NEGLIGIBLE_PART * limit) {
      if (windows >= WINDOWS_PER_PERIOD) Object.assign(demand, this.newDemand(now));
      return undefined;
    }
    if (!this.#isDue(demand, windows, now) || !this.#host.redisIsUp(client)) return undefined;
    return this.#survey(client, demand, windows, now);
  }

  #isDue({ tokens, surge, surveyed }: Demand, windows: number, now: number): boolean {
    const hasTurn = now >= this.#nextTurnAt;
    if (!surveyed) return hasTurn || tokens >= TOKENS_FOR_SURVEY.first;
    if (!surveyed.heavy && surge >= TOKENS_FOR_SURVEY.surge) return true;
    const enough = Math.min(TOKENS_FOR_SURVEY.later, SAMPLE_GROWTH * surveyed.tokens);
    return windows >= WINDOWS_PER_PERIOD && (surveyed.heavy || hasTurn || tokens >= enough);
  }

  async #survey(client: string, demand: Demand, windows: number, now: number): Promise<void> {
    const { limit, usualBlock } = this.#rules;
    const { tokens, surveyed } = demand;
    const turnBefore = this.#nextTurnAt;
    this.#nextTurnAt = now + TURN_EVERY_MS;
    Object.assign(demand, { tokens: 0, since: now, surge: 0 });
    const total = await this.#addDemand(client, tokens);
    if (total === undefined) return;

    // Redis's total fades over two periods, so it may still hold this container's last survey.
    const ownTokens = tokens + (surveyed && windows < 2 * WINDOWS_PER_PERIOD ? surveyed.tokens : 0);
    // A flood that is younger than the period has filled only that much of it.
    const rateElsewhere = Math.max(0, total - ownTokens) / Math.min(WINDOWS_PER_PERIOD, windows);
    const rate = tokens / windows;
    const heavy = rate + rateElsewhere > limit / 2;
    const part = Math.floor(Math.min(((limit / 2) * rate) / (rate + rateElsewhere), WINDOWS_PER_BLOCK * rate));
    demand.block = heavy ? part : Math.max(part, usualBlock);
    demand.surveyed = { rate, tokens, heavy };
    // A flood may come from many clients at once, so finding one leaves the turn to the next.
    if (heavy) this.#nextTurnAt = turnBefore;
  }
}
