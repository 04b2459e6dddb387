import type { Clock } from "../clock.ts";
import type { Limiter } from "./limiter.ts";

/** Small enough to fit beside other traffic, and large enough to need few Redis calls. */
const PARTS_PER_LIMIT = 4;

/** Whether a job of this many tokens could be refused in every window, even while the limit is hardly used. */
export function needsPacing({ limit }: Limiter, tokens: number): boolean {
  return tokens > Math.ceil(limit / 2);
}

/**
 * Collects `cost` tokens in parts, over as many windows as that takes. Returns false once it has waited for a new
 * window and found no room there either, so that an overload is refused and not queued.
 */
export async function takePaced(
  limiter: Limiter,
  client: string,
  cost: number,
  clock: Pick<Clock, "sleep">,
): Promise<boolean> {
  let waited = false;
  for (let left = cost; left > 0; ) {
    const part = Math.min(left, Math.ceil(limiter.limit / PARTS_PER_LIMIT));
    const { allowed, resetMs } = await limiter.take(client, part);
    if (allowed) left -= part;
    else if (waited) return false;
    else await clock.sleep(resetMs);
    waited = !allowed;
  }
  return true;
}
