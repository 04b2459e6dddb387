import type { Cache } from "unstale";

const PATIENCE_MS = 10_000;

interface Reader {
  readonly cache: Cache;
  get(id: string): Promise<unknown>;
}

/** Reads these products, as a busy container would, until memory answers all of them alone. */
export async function watch({ cache, get }: Reader, ids: readonly string[]): Promise<void> {
  for (const until = performance.now() + PATIENCE_MS; performance.now() < until; ) {
    const before = cache.stats().withoutRoundTrip;
    await Promise.all(ids.map((id) => get(id)));
    if (cache.stats().withoutRoundTrip - before === ids.length) return;
  }
  throw new Error("The container never came to answer from memory alone");
}
