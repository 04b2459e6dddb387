import { hash } from "node:crypto";
import { groupBy } from "../batches.ts";
import { check } from "../checks.ts";
import type { Clock } from "../clock.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import { RedisConnection } from "../redis/connection.ts";
import type { RedisPort } from "../redis/port.ts";
import type { Runtime } from "../runtime.ts";
import type { Settings } from "../settings.ts";
import { ControlItem } from "./control-item.ts";
import { shardNumberOf, sourceOf, WHOLE_SOURCE, writtenAt } from "./digests.ts";
import { Lease } from "./lease.ts";
import { prefixOf } from "./names.ts";
import { Shard } from "./shard.ts";
import { OwnTerms } from "./terms.ts";

interface Parts {
  readonly ports: readonly RedisPort[];
  readonly dynamo: Pick<Dynamo, "call">;
  readonly clock: Clock;
  readonly runtime: Runtime;
  readonly settings: Pick<Settings, "namespace" | "controlTable" | "leaseMs" | "trustMs" | "redisTimeoutMs" | "emit">;
}

/** The shards of one cache, and what they have in common. Each key has one owner, and the container follows one home. */
export class Shards {
  readonly all: readonly Shard[];
  readonly lease: Lease;
  readonly terms: OwnTerms;
  readonly control: ControlItem | undefined;
  readonly #runtime: Runtime;

  constructor({ ports, dynamo, clock, runtime, settings }: Parts) {
    const { namespace, controlTable: table } = settings;
    const shardCount = ports.length;
    check(
      table || shardCount === 1,
      "several shards need the control table, where containers agree on them; set UNSTALE_CONTROL_TABLE, or pass `controlTable`",
    );
    const lease = new Lease(Math.floor(runtime.random() * shardCount));
    const terms = new OwnTerms(settings);
    const control = table ? new ControlItem({ table, namespace, shardCount, dynamo, clock, runtime }) : undefined;
    this.all = ports.map((port, number) => {
      const connection = new RedisConnection(port, clock, settings);
      const [prefix, address] = [prefixOf(namespace, number), hash("sha256", port.address).slice(0, 12)];
      return new Shard({ number, prefix, address, connection, control, lease, terms, clock, runtime, settings });
    });
    this.lease = lease;
    this.terms = terms;
    this.control = control;
    this.#runtime = runtime;
  }

  get first(): Shard {
    return this.all[0] as Shard;
  }

  /** The shard whose log this container follows. It leaves one that has failed, if there is another to go to. */
  get home(): Shard {
    const home = this.all[this.lease.home] as Shard;
    if (!home.connection.breaker.isOpen) return home;
    const working = this.all.filter(({ connection }) => !connection.breaker.isOpen);
    const next = working[Math.floor(this.#runtime.random() * working.length)];
    if (next) this.lease.moveHome(next.number);
    return next ?? home;
  }

  ownerOf(digest: string): Shard {
    return this.all[shardNumberOf(digest, this.all.length)] as Shard;
  }

  /** The shard that keeps what is not an entry, such as a lock. */
  placeOf(name: string): Shard {
    return this.ownerOf(hash("sha256", name));
  }

  /**
   * Where each dependency of a value at `own` is checked, with the clear of its source. `own` is always among them.
   *
   * Late shard: a tag is voided at `own`, and a value is then built from one with that tag at a shard that has yet to hear
   * of it. So a tag is checked at every shard that the value was read from.
   */
  placeDependencies(own: Shard, dependencies: readonly string[]): Map<Shard, string[]> {
    const placed = new Map([[own, new Set<string>()]]);
    const place = (digest: string, shard: Shard): void => {
      placed.set(shard, (placed.get(shard) ?? new Set<string>()).add(digest).add(sourceOf(digest) + WHOLE_SOURCE));
    };
    const byPlace = groupBy(dependencies, writtenAt);
    for (const digest of byPlace.get("owner") ?? []) place(digest, this.ownerOf(digest));
    for (const digest of byPlace.get("any shard") ?? []) for (const shard of this.all) place(digest, shard);
    for (const tag of byPlace.get("every shard") ?? []) for (const shard of placed.keys()) place(tag, shard);
    return new Map([...placed].map(([shard, digests]) => [shard, [...digests]]));
  }
}
