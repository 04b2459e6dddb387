import { Hono } from "hono";
import type * as z from "zod";
import type { Catalog } from "../../catalog/catalog.ts";
import { foldCategory, LIST_START } from "../../catalog/list-index.ts";
import type { Page, PageQuery } from "../../catalog/list-page.ts";
import { invalid } from "../../problem.ts";
import { encodeCursor } from "../cursor.ts";
import type { Reply, RequestHeaders } from "../message.ts";
import { memoized, readReply, representJson, representProduct, type Source } from "../representation.ts";
import { BatchQuery, ListQuery, parse } from "../schemas.ts";
import { type RouteEnv, toResponse } from "./route.ts";

const PARAMETERS = Object.keys({ ...BatchQuery.shape, ...ListQuery.shape });
const SLOWEST_FIRST: Source["tier"][] = ["origin", "redis", "filter", "memory"];

export function listRoutes(catalog: Catalog): Hono<RouteEnv> {
  return new Hono<RouteEnv>().get("/products", async (c) => {
    const { rawQueryString, headers } = c.env.event;
    const query = readQuery(rawQueryString);
    if ("ids" in query) return toResponse(await readBatch(catalog, parse(BatchQuery, query, "query").ids, headers));
    const read = await catalog.readPage(toPageQuery(parse(ListQuery, query, "query")));
    return toResponse(readReply(headers, representPage(read.value as Page), read));
  });
}

async function readBatch({ products }: Catalog, ids: string[], request: RequestHeaders): Promise<Reply> {
  const reads = await products.readMany(ids.map((id) => ({ id })));
  const items = reads.map(({ value }) => (value === undefined ? "null" : representProduct(value).body));
  return readReply(request, representJson(`{"items":[${items.join(",")}]}`), {
    tier: SLOWEST_FIRST.find((tier) => reads.some((read) => read.tier === tier)) ?? "memory",
    roundTrip: reads.some((read) => read.roundTrip),
    stale: reads.some((read) => read.stale),
  });
}

const representPage = memoized(({ items, next, category }: Page) => {
  const cursor = next === undefined ? null : encodeCursor({ after: next, category });
  return representJson(JSON.stringify({ items, cursor }));
});

/** A cursor carries the filters of its list, so they need not be repeated beside it. */
function toPageQuery({ updatedSince = LIST_START, category, limit, cursor }: z.infer<typeof ListQuery>): PageQuery {
  const folded = category && foldCategory(category);
  if (!cursor) return { after: updatedSince, category: folded, limit };
  if (folded && folded !== cursor.category) throw invalid({ field: "cursor", detail: "belongs to another category" });
  return { after: cursor.after > updatedSince ? cursor.after : updatedSince, category: cursor.category, limit };
}

/** Names match in any case. A blank value is none, as a form sends it, and "_" starts the name of a cache buster. */
function readQuery(queryString: string): Record<string, string> {
  const query = new Map<string, string>();
  for (const [givenName, givenValue] of new URLSearchParams(queryString)) {
    const name = PARAMETERS.find((known) => known.toLowerCase() === givenName.trim().toLowerCase()) ?? givenName;
    const value = givenValue.trim();
    if (name.startsWith("_") || (value === "" && name !== "ids")) continue;
    const earlier = query.get(name);
    if (earlier !== undefined && name !== "ids") throw invalid({ field: name, detail: "is given twice" });
    query.set(name, earlier ? `${earlier},${value}` : value);
  }
  return Object.fromEntries(query);
}
