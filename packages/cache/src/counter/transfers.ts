import type { Put, TransactWriteItem } from "@aws-sdk/client-dynamodb";
import { meets } from "./checks.ts";
import type { CounterContext } from "./context.ts";
import { isShort, levelOf, type Segments, type Snapshot } from "./segments.ts";
import { type Share, sharesOf } from "./shares.ts";
import type { Snapshots } from "./snapshots.ts";
import { TRANSACTION_ITEMS, type Tries } from "./tries.ts";
import type { ConditionOptions, Level } from "./types.ts";

export interface Transfer extends ConditionOptions<Level> {
  readonly name: string;
  /** What the segments gain, or lose if it is negative. */
  readonly units: number;
  /** Conditional writes that can succeed once only. */
  readonly records: readonly Put[];
}

type Result =
  | { readonly kind: "done" | "short" | "condition-failed" }
  /** The positions of the records that were not as expected. */
  | { readonly kind: "records-differ"; readonly positions: readonly number[] };

/** The one way in which units enter or leave a counter, apart from `set`: in a transaction with their records. */
export class Transfers {
  readonly #context: CounterContext;
  readonly #segments: Segments;
  readonly #snapshots: Snapshots;

  constructor(context: CounterContext, segments: Segments, snapshots: Snapshots) {
    this.#context = context;
    this.#segments = segments;
    this.#snapshots = snapshots;
  }

  /** `snapshot` suggests the segments to try first. It must be fresh if the transfer has a condition. */
  async run(tries: Tries, transfer: Transfer, snapshot: Snapshot): Promise<Result> {
    for (;;) {
      if (!meets(transfer, levelOf(snapshot))) return { kind: "condition-failed" };
      if (isShort(snapshot, -transfer.units)) return { kind: "short" };
      const result = await this.#try(tries, transfer, snapshot);
      if (result) return result;
      await tries.backOff();
      snapshot = await this.#snapshots.fresh(tries, transfer.name, snapshot);
    }
  }

  /** Undefined if the segments must be read again. */
  async #try(tries: Tries, transfer: Transfer, snapshot: Snapshot): Promise<Result | undefined> {
    const { name, units, records } = transfer;
    const { runtime } = this.#context;
    if (snapshot.left + units < 0 || snapshot.pausedUntil > runtime.wallMs()) return undefined;

    const room = TRANSACTION_ITEMS - records.length;
    for (;;) {
      const shares = sharesOf(snapshot.parts, units, runtime.random());
      if (shares.length > room) return this.#merge(tries, name, shares);
      const changes = transfer.if
        ? withEverySegment(shares, snapshot, room).map((share) => this.#segments.change(name, share, snapshot))
        : shares.map((share) => this.#segments.change(name, share));
      const result = await tries.transact([...records.map((Put): TransactWriteItem => ({ Put })), ...changes]);
      if (result.kind === "done") return { kind: "done" };
      if (result.kind === "again") continue;
      const positions = result.positions.filter((position) => position < records.length);
      return positions.length > 0 ? { kind: "records-differ", positions } : undefined;
    }
  }

  /** Empties one segment into another, so that the next try needs one fewer. */
  async #merge(tries: Tries, name: string, shares: readonly Share[]): Promise<undefined> {
    const [into, from] = shares as [Share, Share];
    await tries.transact([
      this.#segments.change(name, from),
      this.#segments.change(name, { index: into.index, units: -from.units }),
    ]);
    return undefined;
  }
}

/** A condition speaks of the total, so the other segments join in with a share of nothing, as far as there is room. */
function withEverySegment(shares: readonly Share[], { parts }: Snapshot, room: number): Share[] {
  const others = [...parts.keys()].filter((index) => !shares.some((share) => share.index === index));
  return [...shares, ...others.map((index) => ({ index, units: 0 }))].slice(0, room);
}
