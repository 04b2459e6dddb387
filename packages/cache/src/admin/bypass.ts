import { check } from "../checks.ts";
import { Clock } from "../clock.ts";
import { ControlItem } from "../coherence/control-item.ts";
import { longestLeaseOnRecord, longestOnRecord, TRUST } from "../coherence/terms.ts";
import { Dynamo } from "../dynamo/dynamo.ts";
import { awsPorts } from "../parts.ts";
import { systemRuntime as runtime } from "../runtime.ts";
import { type CacheOptions, resolveSettings, type Settings } from "../settings.ts";

/** The flag that sends every read to its origin. It needs only the control table: Redis may be what is broken. */
export class Bypass {
  readonly #control: ControlItem;
  readonly #clock = new Clock(runtime);
  readonly #settings: Settings;

  constructor(options: CacheOptions) {
    const settings = resolveSettings(options);
    const { controlTable: table, namespace } = settings;
    check(table, "The bypass is kept in the control table. Set UNSTALE_CONTROL_TABLE.");
    const dynamo = new Dynamo(awsPorts(options).dynamo, this.#clock, runtime, settings);
    // The number of shards plays no part in the flag.
    this.#control = new ControlItem({ table, namespace, shardCount: 1, dynamo, clock: this.#clock, runtime });
    this.#settings = settings;
  }

  async isOn(): Promise<boolean> {
    return (await this.#control.read()).bypass;
  }

  /** Returns once every container goes by it. */
  async set(on: boolean): Promise<void> {
    await this.#control.setBypass(on);
    const terms = this.#control.latest?.terms ?? {};
    // Trust that was granted just before the change lasts this long, and the last lease under it a little longer.
    const trustMs = longestOnRecord(terms, TRUST) || this.#settings.trustMs;
    await this.#clock.sleep(trustMs + (longestLeaseOnRecord(terms) || this.#settings.leaseMs));
  }
}
