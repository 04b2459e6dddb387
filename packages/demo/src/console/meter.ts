import type { Answer, Written } from "../traffic/traffic.ts";
import {
  type Kind,
  type KindFigures,
  type Lane,
  type Tier,
  type TierFigures,
  tiers,
  timelineMs,
  type View,
} from "./view.ts";

const RECENT_READS = 1000;
const RECENT_WRITES_OF_A_KIND = 20;

interface Read {
  at: number;
  container: string;
  kind: Kind | undefined;
  tier: Tier;
  stale: boolean;
  ms: number;
  leaseLeftMs: number;
}

interface Write {
  container: string;
  from: number;
  /** Infinity while it runs. */
  to: number;
  waited: boolean;
}

/** Turns one cache's replies into the page's figures. All that it knows of a container is what its replies said. */
export class Meter {
  readonly #containers: readonly string[];
  readonly #reads: Read[] = [];
  #thisSecond: Read[] = [];
  #timelineWrites: Write[] = [];
  readonly #storedWrites: Record<Kind, Write[]> = { product: [], cart: [] };
  readonly #shown = new Map<string, Lane["shows"]>();

  constructor(containers: readonly string[]) {
    this.#containers = containers;
  }

  noteRead(container: string, { tier, roundTrip, fresh, headers }: Answer, kind: Kind | undefined): void {
    const read: Read = {
      at: performance.now(),
      container,
      kind,
      tier: tier === "memory" && roundTrip ? "confirmed" : tier,
      stale: !fresh,
      ms: timing(headers, "total"),
      leaseLeftMs: timing(headers, "lease"),
    };
    this.#thisSecond.push(read);
    if (this.#reads.push(read) > RECENT_READS) this.#reads.shift();
  }

  noteFeatured(container: string, { value, fresh }: Answer): void {
    this.#shown.set(container, { name: value, stale: !fresh });
  }

  /** Returns the function to call when the write has returned, with nothing if it failed. */
  beginWrite(container: string, kind: Kind | undefined): (written: Written | undefined) => void {
    const write = { container, from: performance.now(), to: Infinity, waited: false };
    this.#timelineWrites = [...this.#timelineWrites.filter(({ to }) => to > write.from - timelineMs), write];
    return (written) => {
      write.to = performance.now();
      write.waited = written?.waited ?? false;
      if (written && kind)
        this.#storedWrites[kind] = [...this.#storedWrites[kind], write].slice(-RECENT_WRITES_OF_A_KIND);
    };
  }

  /** The figures since the last call. */
  takeSecond(): TierFigures {
    const figures = figuresOf(this.#thisSecond);
    this.#thisSecond = [];
    return figures;
  }

  view(): Pick<View, "recent" | "kinds" | "lanes"> {
    return {
      recent: { reads: this.#reads.length, tiers: figuresOf(this.#reads) },
      kinds: { product: this.#figuresOfKind("product"), cart: this.#figuresOfKind("cart") },
      lanes: this.#lanes(),
    };
  }

  #figuresOfKind(kind: Kind): KindFigures {
    const reads = this.#reads.filter((read) => read.kind === kind);
    const writes = this.#storedWrites[kind];
    const last = writes.at(-1);
    return {
      reads: reads.length,
      tiers: figuresOf(reads),
      writes: writes.length,
      waited: writes.filter(({ waited }) => waited).length,
      lastWriteMs: last ? last.to - last.from : null,
    };
  }

  #lanes(): Lane[] {
    const [reads, writes] = [this.#reads, this.#timelineWrites];
    // The timeline stands still when nothing happens, so that there is time to study it.
    const ends = [...reads.map(({ at, leaseLeftMs }) => at + leaseLeftMs), ...writes.map(({ to }) => to)];
    const end = Math.min(performance.now(), Math.max(0, ...ends));
    const start = end - timelineMs;
    const placed = (time: number) => Math.round(Math.min(Math.max(time, start), end) - start);
    return this.#containers.map((container) => ({
      container,
      reads: reads
        .filter((read) => read.container === container && read.at > start)
        .map(({ at, tier, stale, leaseLeftMs }) => ({ atMs: placed(at), tier, stale, leaseLeftMs })),
      writes: writes
        .filter((write) => write.container === container && write.to > start)
        .map(({ from, to, waited }) => ({ fromMs: placed(from), toMs: placed(to), waited })),
      shows: this.#shown.get(container),
    }));
  }
}

/** Cache-aside has no lease, and so names none. */
function timing(headers: Headers, name: string): number {
  return Number(new RegExp(`${name};dur=([\\d.]+)`).exec(headers.get("server-timing") ?? "")?.[1] ?? 0);
}

export function figuresOf(reads: readonly Read[]): TierFigures {
  const entries = tiers.map((tier) => {
    const times = reads.flatMap((read) => (read.tier === tier ? read.ms : [])).sort((a, b) => a - b);
    return [tier, { share: times.length / (reads.length || 1), medianMs: times[times.length >> 1] ?? null }];
  });
  return Object.fromEntries(entries);
}
