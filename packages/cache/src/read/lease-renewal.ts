import type { Shards } from "../coherence/shards.ts";
import type { Gifts } from "./gifts.ts";

/** Asks the home for its log, which is all that a watched copy needs. Reads that need it together share one call. */
export class LeaseRenewal {
  readonly #shards: Shards;
  readonly #gifts: Gifts;
  #underWay: { readonly sentAt: number; readonly ended: Promise<void> } | undefined;

  constructor(shards: Shards, gifts: Gifts) {
    this.#shards = shards;
    this.#gifts = gifts;
  }

  /** Never throws. The caller must look at the lease afterwards, since this may have failed or come too early. */
  run(now: number, leaseMs: number, busy: boolean): Promise<void> {
    if (!this.#underWay || now >= this.#underWay.sentAt + leaseMs) {
      const ended = this.#ask(now, busy).then(() => {
        if (this.#underWay?.ended === ended) this.#underWay = undefined;
      });
      this.#underWay = { sentAt: now, ended };
    }
    return this.#underWay.ended;
  }

  async #ask(now: number, busy: boolean): Promise<void> {
    const { home } = this.#shards;
    const sharing = busy ? this.#gifts.request(home, now) : undefined;
    const reply = await home.ask("sync", { sharing, asksForWatch: true });
    if (reply && busy) this.#gifts.receive(home, reply);
  }
}
