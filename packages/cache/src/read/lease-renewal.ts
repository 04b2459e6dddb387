import type { Clock } from "../clock.ts";
import type { Shards } from "../coherence/shards.ts";
import type { Gifts } from "./gifts.ts";

/** A read waits for a renewal that was started ahead of it for this share of a lease, and then asks for itself. */
const AHEAD_PATIENCE = 0.4;

/** Asks the home for its log, which is all that a watched copy needs. Reads that need it together share one call. */
export class LeaseRenewal {
  readonly #shards: Shards;
  readonly #clock: Clock;
  readonly #gifts: Gifts;
  #underWay: { readonly sentAt: number; readonly ended: Promise<void> } | undefined;

  constructor(parts: { readonly shards: Shards; readonly clock: Clock }, gifts: Gifts) {
    this.#shards = parts.shards;
    this.#clock = parts.clock;
    this.#gifts = gifts;
  }

  /** Never throws. The caller must look at the lease afterwards, since this may have failed or come too early. */
  run(now: number, leaseMs: number, busy: boolean): Promise<void> {
    return this.#share(now, leaseMs, () => this.#ask(now, busy, false));
  }

  /** Spares the next read its round trip. A freeze may cut it short, so its failure says nothing of Redis. */
  runAhead(now: number, leaseMs: number, busy: boolean): void {
    this.#share(now, leaseMs, () =>
      this.#clock.within(AHEAD_PATIENCE * leaseMs, this.#ask(now, busy, true)).catch(() => undefined),
    );
  }

  #share(now: number, leaseMs: number, renew: () => Promise<void>): Promise<void> {
    if (!this.#underWay || now >= this.#underWay.sentAt + leaseMs) {
      const ended = renew().then(() => {
        if (this.#underWay?.ended === ended) this.#underWay = undefined;
      });
      this.#underWay = { sentAt: now, ended };
    }
    return this.#underWay.ended;
  }

  async #ask(now: number, busy: boolean, inBackground: boolean): Promise<void> {
    const { home } = this.#shards;
    const sharing = busy ? this.#gifts.request(home, now) : undefined;
    const reply = await home.ask("sync", { sharing, asksForWatch: true, inBackground });
    if (reply && busy) this.#gifts.receive(home, reply);
  }
}
