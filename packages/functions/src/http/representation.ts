import type { Tier } from "unstale";
import { digest, type Item, revisionOf, toProduct } from "../catalog/product.ts";
import { checkIfMatch, clientHas } from "./conditions.ts";
import type { Reply, RequestHeaders } from "./message.ts";

export interface Representation {
  body: string;
  etag: string;
}

/** Who answered a read. */
export interface Source {
  tier: Tier;
  roundTrip: boolean;
  stale: boolean;
}

/** A memory hit gives the same object each time, so its text is made once and dropped when the cache drops it. */
export function memoized<T extends object>(make: (value: T) => Representation): (value: T) => Representation {
  const made = new WeakMap<T, Representation>();
  return (value) => {
    let representation = made.get(value);
    if (representation === undefined) {
      representation = make(value);
      made.set(value, representation);
    }
    return representation;
  };
}

export function representJson(body: string): Representation {
  return { body, etag: `"${digest(body)}"` };
}

/**
 * The tag is "revision.time". Shortly after an outside write the upkeep function dates the product, which changes the
 * body and so must change the tag. It is nobody's edit, though, so If-Match compares the revision alone.
 */
export const representProduct = memoized((item: Item) => {
  const product = toProduct(item);
  const time = Date.parse(product.updateTime ?? "") || 0;
  return { body: JSON.stringify(product), etag: `"${revisionOf(item)}.${time.toString(36)}"` };
});

export function sourceHeaders({ tier, roundTrip, stale }: Source): Record<string, string> {
  const headers: Record<string, string> = {
    "x-cache": tier === "origin" ? "table" : tier,
    "x-round-trip": String(roundTrip),
  };
  if (stale) headers["x-possibly-stale"] = "true";
  return headers;
}

export function readReply(request: RequestHeaders, representation: Representation, source: Source): Reply {
  return conditionalReply(request, representation, sourceHeaders(source));
}

/** Answers a read with 200 or 304, and adds to `headers`. */
export function conditionalReply(
  request: RequestHeaders,
  { body, etag }: Representation,
  headers: Reply["headers"] = {},
): Reply {
  checkIfMatch(request, etag);
  headers.etag = etag;
  if (clientHas(request, etag)) return { statusCode: 304, headers, body: "" };
  headers["content-type"] = "application/json";
  return { statusCode: 200, headers, body };
}
