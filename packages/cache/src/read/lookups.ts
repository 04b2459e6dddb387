import type { Clock } from "../clock.ts";
import type { Reply } from "../coherence/channel.ts";
import { sourceOf } from "../coherence/digests.ts";
import type { Claim } from "../coherence/entry.ts";
import type { Finding, Question } from "../coherence/findings.ts";
import { MAX_CALL_KEYS } from "../coherence/limits.ts";
import type { LookupOptions, Shard } from "../coherence/shard.ts";
import type { Runtime } from "../runtime.ts";
import type { Gifts } from "./gifts.ts";

/** What a shard said of one caller's keys. */
export interface Looked {
  readonly reply: Reply;
  readonly findings: readonly Finding[];
  /** On those keys that the findings leave to this caller. */
  readonly claim: Claim;
}

/** A call that has not been sent yet. */
interface Gathering {
  readonly questions: Map<string, Question>;
  /** Only a busy container has a use for the hot set. */
  busy: boolean;
  readonly looked: Promise<Looked | undefined>;
}

interface Parts {
  readonly gifts: Gifts;
  readonly clock: Clock;
  readonly runtime: Pick<Runtime, "token">;
}

/** Asks Redis about one table's or loader's keys. Reads that are made in one go, as by `Promise.all`, share a call. */
export class Lookups {
  readonly #parts: Parts;
  readonly #options: Pick<LookupOptions, "filtered" | "refreshMs">;
  readonly #gathering = new Map<Shard, Gathering>();

  constructor(parts: Parts, options: Pick<LookupOptions, "filtered" | "refreshMs">) {
    this.#parts = parts;
    this.#options = options;
  }

  /** At most `MAX_CALL_KEYS` different keys. Gives undefined if Redis cannot or may not answer. */
  async ask(
    shard: Shard,
    questions: readonly Question[],
    busy: boolean,
    waiting: LookupOptions["waiting"],
  ): Promise<Looked | undefined> {
    if (waiting) return this.#send(shard, questions, busy, waiting);
    const gathering = this.#joinable(shard, questions) ?? this.#gather(shard);
    const first = gathering.questions.size;
    for (const question of questions) gathering.questions.set(question.digest, question);
    gathering.busy ||= busy;
    const looked = await gathering.looked;
    return looked && { ...looked, findings: looked.findings.slice(first, first + questions.length) };
  }

  /** Two readers of one key ask apart, so that only one of them gets its claim. */
  #joinable(shard: Shard, questions: readonly Question[]): Gathering | undefined {
    const gathering = this.#gathering.get(shard);
    if (!gathering || gathering.questions.size + questions.length > MAX_CALL_KEYS) return undefined;
    return questions.some(({ digest }) => gathering.questions.has(digest)) ? undefined : gathering;
  }

  #gather(shard: Shard): Gathering {
    const send = (): Promise<Looked | undefined> => {
      this.#gathering.delete(shard);
      return this.#send(shard, [...gathering.questions.values()], gathering.busy);
    };
    const gathering: Gathering = { questions: new Map(), busy: false, looked: Promise.resolve().then(send) };
    this.#gathering.set(shard, gathering);
    return gathering;
  }

  async #send(
    shard: Shard,
    questions: readonly Question[],
    busy: boolean,
    waiting?: LookupOptions["waiting"],
  ): Promise<Looked | undefined> {
    const { gifts, clock, runtime } = this.#parts;
    const claimant = runtime.token();
    const sharing = busy ? gifts.request(shard, clock.now()) : undefined;
    const lookup = await shard.lookup(questions, { claimant, ...this.#options, waiting }, sharing);
    if (!lookup) return undefined;
    const { reply, findings } = lookup;
    if (busy) {
      gifts.noteNeed(sourceOf((questions[0] as Question).digest), questions.length);
      gifts.receive(shard, reply);
    }
    return { reply, findings, claim: { epoch: reply.epoch, position: reply.position, token: claimant } };
  }
}
