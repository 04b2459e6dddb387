import { batches } from "../batches.ts";
import type { Clock } from "../clock.ts";
import { UnstaleError } from "../errors.ts";
import type { Emit } from "../events.ts";
import type { Call, Reply } from "./channel.ts";
import type { ControlItem, ControlState } from "./control-item.ts";
import { sourceOf } from "./digests.ts";
import type { Targets } from "./invalidation.ts";
import { GRACE_MS, MAX_INVALIDATION_KEYS } from "./limits.ts";
import type { Shard } from "./shard.ts";
import { longestOnRecord, type OwnTerms, TRUST } from "./terms.ts";

/** What a writer knows once it has told one shard. */
export interface Told {
  readonly through: "redis" | "outbox";
  /** The digests that containers may hold under a watch, or under a lapse. */
  readonly watched: readonly string[];
  /** How long the shard may still answer as if it had not been told. */
  readonly trustMs: number;
  /** How long containers may then still answer alone. */
  readonly leaseMs: number;
}

export interface TellOptions {
  /** Another shard has voided the targets, and this one is only to log them for its followers. */
  readonly announce?: boolean;
  /** The write is older than any index's lag. */
  readonly late?: boolean | undefined;
}

interface Parts {
  readonly control: ControlItem | undefined;
  readonly terms: OwnTerms;
  readonly clock: Clock;
  readonly settings: { readonly redisTimeoutMs: number; readonly emit: Emit };
}

/** Redis was not waited for, so it may be back. */
class LapseError extends UnstaleError {
  constructor() {
    super("REDIS_UNAVAILABLE", "Redis is unavailable: nobody has reached it for a while");
  }
}

/** Tells one shard of a write: by a script or, failing that, through its outbox. It says how long the writer must wait. */
export class Teller {
  readonly #parts: Parts;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Throws if neither way works. */
  async tell(shard: Shard, targets: Targets, options: TellOptions): Promise<Told> {
    try {
      return await this.#unlessLapsed(shard, () => this.#throughRedis(shard, targets, options));
    } catch (redisError) {
      if (!shard.outbox) throw redisError;
      try {
        const state = await shard.outbox.raise([...targets.digests.keys()]);
        this.#parts.settings.emit({ type: "outbox" });
        const isBack = redisError instanceof LapseError && !state.shard(shard.number).lapsed;
        return (
          (isBack && (await this.#afterLapse(shard, targets, options))) || this.#throughOutbox(shard, targets, state)
        );
      } catch (outboxError) {
        return this.#throughRedis(shard, targets, options).catch(() => Promise.reject(outboxError));
      }
    }
  }

  /** A Redis that has lapsed is not waited for. A probe finds out whether it is back. */
  async #unlessLapsed(shard: Shard, tell: () => Promise<Told>): Promise<Told> {
    const { control, clock, terms } = this.#parts;
    const refuseIfLapsed = (state: ControlState | undefined): void => {
      if (!state?.shard(shard.number).lapsed || clock.now() - state.sentAt > terms.trustMs) return;
      shard.connection.breaker.suspect();
      shard.worthAsking();
      throw new LapseError();
    };
    const reading = shard.trust.anticipate();
    refuseIfLapsed(control?.latest);
    const telling = tell();
    return reading ? Promise.race([telling, reading.then(refuseIfLapsed).then(() => telling)]) : telling;
  }

  /**
   * For a lapse that ended before the raise, often by this write's own probe. The raise has left a new token, which the
   * renewal removes. Otherwise it would become the next lapse, and every write would wait out trust beside a sound Redis.
   */
  async #afterLapse(shard: Shard, targets: Targets, options: TellOptions): Promise<Told | undefined> {
    await shard.probe();
    if (shard.connection.breaker.isOpen) return undefined;
    return this.#throughRedis(shard, targets, options).catch(() => undefined);
  }

  async #throughRedis(shard: Shard, { digests, knownIndexes }: Targets, options: TellOptions): Promise<Told> {
    const input = { ...options, knownIndexes: Object.fromEntries(knownIndexes.map((index) => [index, true])) };
    const told: Told[] = [];
    for (const batch of batches(digests, MAX_INVALIDATION_KEYS)) {
      const args = batch.map(([digest, fingerprint]) => digest + fingerprint);
      const reply = await this.#run(shard, { input, args, size: args.length, asksForTime: true });
      const written = batch.map(([digest]) => digest);
      told.push(await this.#judge(shard, written, reply));
    }
    return {
      through: "redis",
      watched: told.flatMap(({ watched }) => watched),
      trustMs: Math.max(...told.map(({ trustMs }) => trustMs)),
      leaseMs: Math.max(...told.map(({ leaseMs }) => leaseMs)),
    };
  }

  /** A quick failure is tried once more, since the outbox costs far more than a call. */
  async #run(shard: Shard, call: Call): Promise<Reply> {
    const { clock, settings } = this.#parts;
    const sentAt = clock.now();
    try {
      return await shard.channel.run("invalidate", { ...call, tentative: true });
    } catch (error) {
      if (clock.now() - sentAt < settings.redisTimeoutMs / 2) return shard.channel.run("invalidate", call);
      throw error;
    }
  }

  /** Only a trusted Redis that has lately missed nothing knows all that containers hold. */
  async #judge(shard: Shard, written: readonly string[], reply: Reply): Promise<Told> {
    const { control, terms } = this.#parts;
    const sources = [...new Set(written.map(sourceOf))];
    const leaseMs = Math.max(...sources.map((source) => terms.waitFor(source, reply.facts.terms)));
    const trusted = shard.trust.covers(reply) ? reply : await shard.trust.restore(reply);
    if (trusted && trusted.sentAt >= reply.sentAt) {
      const { facts } = shard.believe(trusted);
      const longestMs = Math.max(leaseMs, ...sources.map((source) => longestOnRecord(facts.terms, source)));
      const graceUntil = Math.max(facts.lostAt + shard.lossGraceMs, (facts.lapseEndedAt ?? 0) + GRACE_MS) + longestMs;
      if (reply.time >= graceUntil) {
        const waits = reply.results.map((digest) => longestOnRecord(reply.facts.terms, sourceOf(digest)));
        return { through: "redis", watched: reply.results, trustMs: 0, leaseMs: Math.max(0, ...waits) };
      }
    }
    const state = control?.latest;
    return {
      through: "redis",
      watched: written,
      // Containers with another list of shards have not been told.
      trustMs: state?.takingOver && !trusted ? terms.waitFor(TRUST, state.terms) : 0,
      leaseMs: Math.max(leaseMs, ...sources.map((source) => terms.waitFor(source, state?.terms, trusted?.facts.terms))),
    };
  }

  #throughOutbox({ number }: Shard, { digests }: Targets, state: ControlState): Told {
    const { terms } = this.#parts;
    const watched = [...digests.keys()];
    return {
      through: "outbox",
      watched,
      trustMs: state.shard(number).lapsed && !state.takingOver ? 0 : terms.waitFor(TRUST, state.terms),
      leaseMs: Math.max(...[...new Set(watched.map(sourceOf))].map((source) => terms.waitFor(source, state.terms))),
    };
  }
}
