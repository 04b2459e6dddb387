import { columns } from "../outcome.ts";

interface Timing {
  /** Inside the function, by its own account. */
  readonly functionMs: number;
  /** As this machine saw it. */
  readonly hereMs: number;
}

interface Row {
  readonly call: string;
  readonly count: number;
  readonly functionMs: Spread;
  readonly hereMs: Spread;
}

interface Spread {
  readonly p50: number;
  readonly p99: number;
}

function spreadOf(times: readonly number[]): Spread {
  const sorted = times.toSorted((a, b) => a - b);
  const at = (share: number) => Number((sorted[Math.ceil(share * sorted.length) - 1] ?? 0).toFixed(2));
  return { p50: at(0.5), p99: at(0.99) };
}

export class Latencies {
  readonly #byCall = new Map<string, Timing[]>();

  add(call: string, timing: Timing): void {
    const timings = this.#byCall.get(call) ?? [];
    this.#byCall.set(call, timings);
    timings.push(timing);
  }

  /** What the way there and back adds to the quickest call. */
  get distanceMs(): number {
    const timings = [...this.#byCall.values()].flat();
    return timings.reduce((least, { functionMs, hereMs }) => Math.min(least, hereMs - functionMs), Infinity);
  }

  get rows(): Row[] {
    const rows = [...this.#byCall].map(([call, timings]) => ({
      call,
      count: timings.length,
      functionMs: spreadOf(timings.map(({ functionMs }) => functionMs)),
      hereMs: spreadOf(timings.map(({ hereMs }) => hereMs)),
    }));
    return rows.sort((a, b) => a.functionMs.p50 - b.functionMs.p50);
  }

  get lines(): string[] {
    const text = ({ p50, p99 }: Spread) => `${p50} / ${p99}`;
    return columns([
      ["Milliseconds, p50 / p99", "calls", "in the function", "from here"],
      ...this.rows.map(({ call, count, functionMs, hereMs }) => [call, `${count}`, text(functionMs), text(hereMs)]),
    ]);
  }
}
