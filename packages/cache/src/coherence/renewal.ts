import { UnstaleError } from "../errors.ts";
import type { Runtime } from "../runtime.ts";
import type { Channel, Reply } from "./channel.ts";
import { type ControlItem, type ControlState, type Edit, termAttributes } from "./control-item.ts";
import { sourceOf, WHOLE_SOURCE } from "./digests.ts";
import { MAX_NAMED_KEYS } from "./outbox.ts";
import type { RedisClock } from "./redis-clock.ts";
import { longestLeaseOnRecord, type OwnTerms, renewed, TRUST } from "./terms.ts";

const MAX_EDITS = 5;
/** Keeps an edit within DynamoDB's 4 KB of expression. */
const MAX_TIDIED_TERMS = 100;

export interface RenewalParts {
  readonly number: number;
  /** A hash of where this container finds the shard. */
  readonly address: string;
  readonly channel: Channel;
  readonly redisClock: RedisClock;
  readonly control: ControlItem | undefined;
  readonly terms: OwnTerms;
  readonly runtime: Pick<Runtime, "token">;
}

/** Brings one shard and the control item into line with each other, and so renews trust in that shard for everyone. */
export class Renewal {
  /** Containers share trust only if they have one control table, and one number of shards. */
  readonly setUp: string | undefined;
  readonly #parts: RenewalParts;
  #takingOver: { readonly generation: string | undefined; readonly since: number } | undefined;

  constructor(parts: RenewalParts) {
    this.#parts = parts;
    this.setUp = parts.control && `${parts.control.table} ${parts.control.shardCount}`;
  }

  /** `first` is the reply to a call that read Redis's time. Returns the latest reply. */
  async run(first: Reply, read: ControlState | undefined, inBackground: boolean): Promise<Reply> {
    const { number, channel, control, terms } = this.#parts;
    if (!control || !read) {
      const input = { epoch: first.epoch, terms: terms.due(first.facts.terms, first.time) };
      return Object.keys(input.terms).length > 0 ? channel.run("renew", { input, inBackground }) : first;
    }
    const state = await this.#enrol(control, read, first);
    if (state.bypass || state.takingOver) return first;

    const { keys, sources, version, tidied, lapses, firstEpoch } = state.shard(number);
    const { generation } = state;
    // A time on Redis's clock that is surely before the item was asked for.
    const askedAt = Math.floor(first.time - Math.max(0, first.receivedAt - state.sentAt));
    const input = {
      epoch: first.epoch,
      trustedUntil: askedAt + terms.trustMs,
      terms: state.terms,
      control: { generation, setUp: this.setUp, version, tidied, lapses, firstEpoch: firstEpoch === first.epoch },
    };
    // Writers that raced each other can leave more keys than any one of them would have.
    const named = keys.length > 2 * MAX_NAMED_KEYS ? keys.map((key) => sourceOf(key) + WHOLE_SOURCE) : keys;
    const args = [...new Set([...named, ...sources])];
    const reply = await channel.run("renew", { input, args, size: args.length, inBackground });
    if (reply.facts.generation === generation && (reply.facts.version ?? 0) >= version) {
      await this.#tidy(control, state, reply.time);
    }
    return reply;
  }

  /** Gives a state that has this shard's epoch and this container's terms, and has no token. */
  async #enrol(control: ControlItem, read: ControlState, first: Reply): Promise<ControlState> {
    let state = read;
    for (let edits = 0; edits < MAX_EDITS; edits++) {
      const edit = state.bypass ? undefined : this.#editFor(control, state, first);
      if (!edit) return state;
      state = (await control.edit(edit)) ?? (await control.read());
    }
    throw new UnstaleError("CONTENDED", "others kept changing the control item");
  }

  #editFor(control: ControlItem, state: ControlState, { epoch, time }: Reply): Edit | undefined {
    const { number: n, address, terms, runtime } = this.#parts;
    const record = state.shard(n);
    // A new epoch at the same address is a flush. At another address it is another Redis, which others may not know of.
    const moved = record.epoch !== epoch && (record.address ?? address) !== address;
    const foreign = moved || (state.shardCount ?? control.shardCount) !== control.shardCount;
    const takenOver = state.takingOver && !foreign && this.#hasTakenOver(state, time);
    // Containers may have read by any term during a lapse, however old that term is by now.
    const due = { ...(record.lapsed && renewed(Object.keys(state.terms), time)), ...terms.due(state.terms, time) };
    const enrolled = record.epoch === epoch && state.generation !== undefined;
    if (enrolled && !foreign && !takenOver && !record.token && Object.keys(due).length === 0) return undefined;
    return {
      set: {
        generation: state.generation ?? runtime.token(),
        shards: control.shardCount,
        ...(foreign && control.takeover()),
        ...(!enrolled && { [`epoch${n}`]: epoch, [`address${n}`]: address }),
        ...termAttributes(due),
      },
      setIfMissing: { [`firstEpoch${n}`]: epoch },
      add: record.lapsed ? { [`lapses${n}`]: 1 } : {},
      remove: [`token${n}`, `lapsed${n}`, ...(takenOver ? ["takingOver"] : [])],
      expect: {
        generation: state.generation,
        shards: state.shardCount,
        [`address${n}`]: record.address,
        ...(!record.lapsed && { [`lapsed${n}`]: undefined }),
      },
    };
  }

  /** Whether the containers from before a takeover have run out of trust, and out of their last lease. */
  #hasTakenOver({ generation, terms: list }: ControlState, time: number): boolean {
    const { redisClock, terms } = this.#parts;
    if (!this.#takingOver || this.#takingOver.generation !== generation) {
      this.#takingOver = { generation, since: redisClock.timeAt() };
    }
    return time > this.#takingOver.since + terms.waitFor(TRUST, list) + longestLeaseOnRecord(list);
  }

  /** Removes what Redis has applied, and terms that have ended, unless anything has changed since they were read. */
  async #tidy(control: ControlItem, state: ControlState, time: number): Promise<void> {
    const { number: n } = this.#parts;
    const { keys, sources, version } = state.shard(n);
    const calm = Array.from({ length: control.shardCount }).every((_, number) => !state.shard(number).token);
    const ended = Object.entries(termAttributes(state.terms)).filter(([, endsAt]) => calm && endsAt < time);
    if (keys.length + sources.length + ended.length === 0) return;
    const remove = [`keys${n}`, `sources${n}`, ...ended.slice(0, MAX_TIDIED_TERMS).map(([name]) => name)];
    // Trust does not depend on this, and the next renewal tries again.
    await control
      .edit({ set: { [`tidied${n}`]: version }, remove, expect: { revision: state.revision } })
      .catch(() => undefined);
  }
}
