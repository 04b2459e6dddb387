import type { Clock } from "../clock.ts";
import type { Emit } from "../events.ts";
import type { RedisConnection } from "../redis/connection.ts";
import type { Runtime } from "../runtime.ts";
import { type Call, Channel, type Reply } from "./channel.ts";
import type { ControlItem } from "./control-item.ts";
import { sourceOf } from "./digests.ts";
import type { Claim, Lifetime, Position } from "./entry.ts";
import { type Finding, findingsIn, formatQuestion, type Question } from "./findings.ts";
import type { Lease } from "./lease.ts";
import { GRACE_MS, WATCH_MS } from "./limits.ts";
import { Outbox } from "./outbox.ts";
import { RedisClock } from "./redis-clock.ts";
import type { ScriptName } from "./scripts.ts";
import { type OwnTerms, usable } from "./terms.ts";
import { Trust } from "./trust.ts";

/** A call is repeated when trust had to be renewed first. Others may undo that meanwhile. */
const MAX_TRIES = 3;

export interface ShardParts {
  readonly number: number;
  readonly prefix: string;
  readonly address: string;
  readonly connection: RedisConnection;
  readonly control: ControlItem | undefined;
  readonly lease: Lease;
  readonly terms: OwnTerms;
  readonly clock: Clock;
  readonly runtime: Runtime;
  readonly settings: { readonly redisTimeoutMs: number; readonly emit: Emit };
}

export interface LookupOptions {
  /** Names the caller in the claims that it takes. */
  readonly claimant: string;
  /** Whether to consult the Bloom filter. */
  readonly filtered?: boolean | undefined;
  /** How long a refresh is left to this caller. */
  readonly refreshMs?: number | undefined;
  /** Where Redis and its clock stood when this caller began to wait for another's load. */
  readonly waiting?: (Position & { readonly time: number }) | undefined;
}

export interface Lookup {
  readonly reply: Reply;
  readonly findings: readonly Finding[];
}

/** Why a claim ends without a value. Waiters are told `failed` and `unstorable`; after `released` one of them tries. */
export type Surrender = "released" | "failed" | "unstorable";

/** What became of one claimed key. */
export interface Fill {
  readonly digest: string;
  readonly watchMs: number;
  /** Those that this shard checks. */
  readonly dependencies: readonly string[];
  /** Its last version was in the hot set, so the others will want this one. */
  readonly wasListed?: boolean;
  readonly surrender?: Surrender;
  readonly entry?: Lifetime & { readonly fingerprint: string; readonly watchable: boolean };
  readonly neededUntil?: number;
  readonly body?: string;
}

/** Asks whether some digests have been written since a position. Their marks are kept until `neededUntil`. */
export interface Check {
  readonly digests: readonly string[];
  readonly since: Position;
  readonly watchMs: number;
  readonly neededUntil: number;
}

/** Whether a fill was stored or a check has passed, and until when its digests are watched. */
export interface Verdict {
  readonly right: boolean;
  readonly watchedUntil: number;
  /** Undefined if it may not be believed. */
  readonly reply: Reply | undefined;
}

/** Times are the container's. */
export interface Watch {
  readonly until: number;
  /** Writers are sure to wait this long. */
  readonly leaseMs: number;
}

/** One Redis, as the read path sees it. Methods that give undefined do so when Redis cannot or may not answer. */
export class Shard {
  readonly number: number;
  readonly prefix: string;
  readonly address: string;
  readonly connection: RedisConnection;
  readonly redisClock: RedisClock;
  readonly channel: Channel;
  readonly trust: Trust;
  readonly outbox: Outbox | undefined;
  readonly #parts: ShardParts;
  #lastTrustedAt = Number.NEGATIVE_INFINITY;
  #comparedTerms: object | undefined;

  constructor(parts: ShardParts) {
    const { number, prefix, connection, control, clock, runtime, settings } = parts;
    const redisClock = new RedisClock(clock, runtime, settings.redisTimeoutMs);
    const channel = new Channel({ ...parts, redisClock });
    this.number = number;
    this.prefix = prefix;
    this.address = parts.address;
    this.connection = connection;
    this.redisClock = redisClock;
    this.channel = channel;
    this.trust = new Trust({ ...parts, channel, redisClock, breaker: connection.breaker, emit: settings.emit });
    this.outbox = control && new Outbox({ ...parts, control, redisClock });
    this.#parts = parts;
  }

  /**
   * How long after a loss of watches everything counts as watched. A lone shard tells its followers of the loss, or they
   * see a lapse. Without a control table, or where they follow another shard, the watches must run out.
   */
  get lossGraceMs(): number {
    return this.#parts.control?.shardCount === 1 ? GRACE_MS : GRACE_MS + WATCH_MS;
  }

  /** Whether a read should ask Redis. It may start a probe, which no read waits for. */
  worthAsking(): boolean {
    const { breaker } = this.connection;
    if (breaker.takeProbe()) this.probe();
    return !breaker.isOpen && !this.trust.suspended;
  }

  /** Finds out whether Redis is back. Never throws. */
  async probe(): Promise<void> {
    try {
      await this.trust.renew("probe");
      this.connection.breaker.close();
    } catch (error) {
      this.#failed(error);
    }
  }

  /** At most `MAX_CALL_KEYS` keys of one source. It claims those that nobody holds. */
  async lookup(questions: readonly Question[], options: LookupOptions, sharing?: string): Promise<Lookup | undefined> {
    const reply = await this.ask("lookup", this.#lookupCall(questions, options, sharing));
    return reply && { reply, findings: findingsIn(reply.results) };
  }

  /** What Redis holds, trusted or not. It claims nothing. Throws `REDIS_UNAVAILABLE`. */
  async peek(digests: readonly string[], timeoutMs?: number): Promise<Lookup> {
    const questions = digests.map((digest) => ({ digest, watchMs: 0, rejectedAt: 0, fingerprint: "" }));
    const call = { ...this.#lookupCall(questions, { claimant: "" }), input: { peek: true, filtered: true }, timeoutMs };
    const reply = await this.channel.run("lookup", call);
    return { reply, findings: findingsIn(reply.results) };
  }

  /** Ends a claim. The keys are of one source. */
  async fill(claim: Claim, fills: readonly Fill[]): Promise<Verdict[]> {
    const call: Call = {
      input: { claim, loads: fills.map(({ digest, body, ...load }) => load) },
      keys: fills.map(({ digest }) => this.entryKey(digest)),
      args: fills.map(({ body = "" }) => body),
      asksForWatch: fills.some(({ watchMs }) => watchMs > 0),
      size: fills.reduce((size, { dependencies, body = "" }) => size + 1 + dependencies.length + body.length / 2000, 0),
    };
    return this.#verdicts(fills, await this.#tryRun("fill", call));
  }

  keepClaim(claim: Claim, digests: readonly string[]): void {
    const keys = digests.map((digest) => this.entryKey(digest));
    this.#tryRun("keep-claim", { input: { claim }, keys, size: keys.length });
  }

  async verify(checks: readonly Check[]): Promise<Verdict[]> {
    const size = checks.reduce((sum, { digests }) => sum + digests.length, 0);
    const asksForWatch = checks.some(({ watchMs }) => watchMs > 0);
    return this.#verdicts(checks, await this.ask("verify", { input: { checks }, asksForWatch, size }));
  }

  /** A call whose reply may be believed. At the container's home it renews the lease. */
  async ask(script: ScriptName, call: Call = {}): Promise<Reply | undefined> {
    for (let tries = 0; tries < MAX_TRIES && this.worthAsking(); tries++) {
      this.trust.anticipate();
      const reply = await this.#tryRun(script, call);
      if (!reply) return undefined;
      const vouched = this.trust.covers(reply) ? reply : await this.trust.restore(reply);
      if (vouched === reply) return this.believe(reply);
      if (!vouched) return undefined;
    }
    return undefined;
  }

  /** Takes note of a reply that trust covers. */
  believe(reply: Reply): Reply {
    const { lease, terms } = this.#parts;
    this.#lastTrustedAt = Math.max(this.#lastTrustedAt, reply.sentAt);
    if (reply.synced && lease.home === this.number) lease.extend(reply.sentAt);
    if (this.#comparedTerms !== reply.facts.terms) terms.compare(reply.facts.terms);
    this.#comparedTerms = reply.facts.terms;
    return reply;
  }

  /** How much of `leaseMs` writers of `source` are sure to wait. It has the rest put on record. */
  leaseOnRecord({ facts, sentAt }: Reply, source: string, leaseMs: number): number {
    const { terms } = this.#parts;
    const time = this.redisClock.timeAt(sentAt);
    terms.use(source, leaseMs);
    if (terms.isDue(facts.terms, source, time)) this.trust.renewSoon();
    return usable(facts.terms, source, leaseMs, time);
  }

  /** The watch that a reply gave on some digests of these sources. It is counted from when the question was sent. */
  watchFrom(reply: Reply, watchedUntil: number, digests: readonly string[], wantedLeaseMs: number): Watch | undefined {
    const until = Math.min(this.redisClock.localTimeOf(watchedUntil), reply.sentAt + WATCH_MS);
    if (until <= reply.sentAt) return undefined;
    let leaseMs = wantedLeaseMs;
    for (const digest of digests)
      leaseMs = Math.min(leaseMs, this.leaseOnRecord(reply, sourceOf(digest), wantedLeaseMs));
    return leaseMs > 0 ? { until, leaseMs } : undefined;
  }

  /** Until when a watch still holds for a container that hears nothing from Redis, which may have lost it. */
  get watchesHoldUntil(): number {
    return this.#lastTrustedAt + this.lossGraceMs;
  }

  entryKey(digest: string): string {
    return `${this.prefix}entry:${digest}`;
  }

  #lookupCall(questions: readonly Question[], input: LookupOptions, sharing?: string): Call {
    return {
      input,
      keys: questions.map(({ digest }) => this.entryKey(digest)),
      args: questions.map(formatQuestion),
      sharing,
      asksForWatch: sharing !== undefined || questions.some(({ watchMs }) => watchMs > 0),
      size: questions.length,
    };
  }

  #verdicts(asked: readonly unknown[], reply: Reply | undefined): Verdict[] {
    const believed = reply && this.trust.covers(reply) ? this.believe(reply) : undefined;
    return asked.map((_, i) => {
      const [word, watchedUntil] = reply?.results[i]?.split(" ") ?? [];
      return { right: word === "stored" || word === "right", watchedUntil: Number(watchedUntil ?? 0), reply: believed };
    });
  }

  /** For callers that carry on without Redis. The connection has reported the failure. */
  async #tryRun(script: ScriptName, call: Call): Promise<Reply | undefined> {
    if (this.connection.breaker.isOpen) return undefined;
    try {
      return await this.channel.run(script, call);
    } catch (error) {
      this.#failed(error);
      return undefined;
    }
  }

  #failed(error: unknown): void {
    const { emit } = this.#parts.settings;
    if ((error as { code?: string }).code !== "REDIS_UNAVAILABLE") {
      emit({ type: "error", during: "renewing trust in Redis", error });
    } else if (this.connection.breaker.isOpen) {
      // The next probe tries again.
      this.outbox?.noteOutage().catch(() => undefined);
    }
  }
}
