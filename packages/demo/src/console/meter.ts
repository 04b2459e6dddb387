import { type Answer, tiers } from "../traffic/traffic.ts";
import { type Lane, type Tier, type TierFigures, timelineMs, type View } from "./view.ts";

const RECENT_READS = 1000;
const HISTORY_SECONDS = 60;

interface Read {
  at: number;
  container: string;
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
}

/** Turns replies into the page's figures. All that it knows of a container is what that container's replies said. */
export class Meter {
  #reads: Read[] = [];
  #writes: Write[] = [];
  #writeMs: number | null = null;
  readonly #shown = new Map<string, Lane["shows"]>();
  readonly #history = Array.from({ length: HISTORY_SECONDS }, () => figuresOf([]));
  #thisSecond: Read[] = [];

  noteRead(container: string, { tier, fresh, headers, value }: Answer, featured: boolean): void {
    const [ms, leaseLeftMs] = [timing(headers, "total"), timing(headers, "lease")];
    const read = { at: performance.now(), container, tier, stale: !fresh, ms, leaseLeftMs };
    this.#thisSecond.push(read);
    if (this.#reads.push(read) > RECENT_READS) this.#reads.shift();
    if (featured) this.#shown.set(container, { name: value, stale: !fresh });
  }

  /** Returns the function to call when the write has returned. */
  beginWrite(container: string): () => void {
    const write = { container, from: performance.now(), to: Infinity };
    this.#writes = [...this.#writes.filter(({ to }) => to > write.from - timelineMs), write];
    return () => {
      write.to = performance.now();
      this.#writeMs = write.to - write.from;
    };
  }

  closeSecond(): void {
    this.#history.shift();
    this.#history.push(figuresOf(this.#thisSecond));
    this.#thisSecond = [];
  }

  /** The history spans both caches, so that they can be compared. The rest is of these containers alone. */
  view(containers: readonly string[]): Pick<View, "recent" | "history" | "lanes"> {
    const reads = this.#reads.filter(({ container }) => containers.includes(container));
    // The timeline stands still when nothing happens, so that there is time to study it.
    const ends = [...reads.map(({ at, leaseLeftMs }) => at + leaseLeftMs), ...this.#writes.map(({ to }) => to)];
    const end = Math.min(performance.now(), Math.max(0, ...ends));
    const start = end - timelineMs;
    const placed = (time: number) => Math.round(Math.min(Math.max(time, start), end) - start);
    const lanes = containers.map((container) => ({
      container,
      reads: reads
        .filter((read) => read.container === container && read.at > start)
        .map(({ at, tier, stale, leaseLeftMs }) => ({ atMs: placed(at), tier, stale, leaseLeftMs })),
      writes: this.#writes
        .filter((write) => write.container === container && write.to > start)
        .map(({ from, to }) => ({ fromMs: placed(from), toMs: placed(to) })),
      shows: this.#shown.get(container),
    }));
    const recent = { reads: reads.length, tiers: figuresOf(reads), writeMs: this.#writeMs };
    return { recent, history: this.#history, lanes };
  }
}

/** Cache-aside has no lease, and so names none. */
function timing(headers: Headers, name: string): number {
  return Number(new RegExp(`${name};dur=([\\d.]+)`).exec(headers.get("server-timing") ?? "")?.[1] ?? 0);
}

function figuresOf(reads: readonly Read[]): TierFigures {
  const entries = tiers.map((tier) => {
    const times = reads.flatMap((read) => (read.tier === tier ? read.ms : [])).sort((a, b) => a - b);
    return [tier, { share: times.length / (reads.length || 1), medianMs: times[times.length >> 1] ?? null }];
  });
  return Object.fromEntries(entries);
}
