export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const mean = (values: readonly number[]): number => sum(values) / values.length;

export const percentile = (values: readonly number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.floor(share * values.length)];

export const median = (values: readonly number[]): number => percentile(values, 0.5);

export const range = (count: number, from = 0): number[] => Array.from({ length: count }, (_, i) => from + i);

/** One after another, so that measurements do not disturb each other. */
export async function inTurn<T, Result>(items: Iterable<T>, work: (item: T) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) results.push(await work(item));
  return results;
}

export async function elapsedMs(work: () => unknown): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

/** This process's CPU time, all threads together. Other programs on the machine hardly change it. */
export async function cpuUs(work: () => unknown): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return user + system;
}

/** CPU microseconds a call: the best of five rounds of about `roundMs`, after rounds that warm up and size them. */
export async function cpuPerCall(call: (index: number) => Promise<unknown>, roundMs = 100): Promise<number> {
  let done = 0;
  let calls = 20;
  const round = async () => {
    for (let i = done, end = done + calls; i < end; i++) await call(i);
    done += calls;
  };
  while ((await cpuUs(round)) < 700 * roundMs) calls *= 2;
  return Math.min(...(await inTurn(range(5), async () => (await cpuUs(round)) / calls)));
}

/** Needs a process started by `isolated`. */
export function heapBytes(): number {
  globalThis.gc();
  // Dead buffers are freed in the background, and still count as external until the next collection.
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}
