import type { Cache } from "unstale";

const MOST_READS = 1000;

interface Reader {
  readonly cache: Cache;
  get(id: string): Promise<unknown>;
}

/** Reads each of these products again and again, until memory answers it alone. */
export async function watch({ cache, get }: Reader, ids: readonly string[]): Promise<void> {
  for (const id of ids) {
    const before = cache.stats().withoutRoundTrip;
    for (let reads = 0; cache.stats().withoutRoundTrip === before; reads++) {
      if (reads === MOST_READS) throw new Error(`The container never came to answer ${id} from memory alone`);
      await get(id);
    }
  }
}
