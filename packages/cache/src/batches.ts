/** Splits `items`, in order, into runs whose weights add up to `limit` at most. A heavier item stands alone. */
export function batches<T>(items: Iterable<T>, limit: number, weigh: (item: T) => number = () => 1): T[][] {
  const runs: T[][] = [];
  let run: T[] = [];
  let total = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const weight = weigh(item);
    if (total + weight > limit) {
      run = [];
      runs.push(run);
      total = 0;
    }
    run.push(item);
    total += weight;
  }
  return runs;
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
