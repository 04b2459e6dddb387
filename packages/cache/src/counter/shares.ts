import type { Level } from "./types.ts";

/** What one segment gains in a write, or loses if it is negative. */
export interface Share {
  readonly index: number;
  readonly units: number;
}

export function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, one) => total + one, 0);
}

/** What each segment holds when the units are spread evenly. */
export function deal({ left, segments }: Level): number[] {
  const odd = left % segments;
  return Array.from({ length: segments }, (_, index) => (left - odd) / segments + (index < odd ? 1 : 0));
}

/** Splits a change of `units` over segments that hold `parts`: any one that can bear it, or else as few as will do. */
export function sharesOf(parts: readonly number[], units: number, random: number): Share[] {
  const segments = parts.map((holds, index) => ({ holds, index }));
  const ample = segments.filter(({ holds }) => holds + units >= 0);
  const chosen = ample[Math.floor(random * ample.length)];
  if (chosen) return [{ index: chosen.index, units }];

  const shares: Share[] = [];
  let needed = -units;
  for (const { holds, index } of segments.sort((a, b) => b.holds - a.holds)) {
    if (needed > 0) shares.push({ index, units: -Math.min(holds, needed) });
    needed -= holds;
  }
  return shares;
}
