import { crc32 } from "node:zlib";
import { LRUCache } from "lru-cache";
import type { Attributes } from "../dynamo/ports.ts";
import { type Attempt, routeOf } from "./attempt.ts";
import type { Reply } from "./sdk.ts";

const MAX_ROUTES = 1000;
const SINGLE_WRITES: ReadonlySet<string | undefined> = new Set(["PutItem", "UpdateItem", "DeleteItem"]);

/** A reply for the caller, and the item that DynamoDB gave with it. */
export interface Returned {
  readonly reply: Reply;
  /** Missing unless the write was stored. `item` is undefined if there was none. */
  readonly image?: { readonly item: Attributes | undefined } | undefined;
}

/** What the caller of a single write has asked to be returned. Undefined for any other write. */
export function returnValuesOf(attempt: Attempt): string | undefined {
  if (!SINGLE_WRITES.has(attempt.operation)) return undefined;
  return (attempt.input() as { ReturnValues?: string }).ReturnValues ?? "NONE";
}

/** Sends a single write whose caller has asked for the item. */
export async function sendReturning(attempt: Attempt): Promise<Returned> {
  const reply = await attempt.send();
  const output = reply.response.statusCode === 200 ? await attempt.jsonOf(reply) : undefined;
  return { reply, image: output && { item: output.Attributes as Attributes | undefined } };
}

async function isDenied(attempt: Attempt, reply: Reply): Promise<boolean> {
  if (reply.response.statusCode !== 400) return false;
  return String((await attempt.jsonOf(reply))?.__type).endsWith("AccessDeniedException");
}

/** Asks one table for the items that writes replace, where their callers did not. That costs no capacity. */
export class OldItems {
  /** A policy may allow a write and forbid its `ReturnValues`. */
  readonly #deniedRoutes = new LRUCache<string, true>({ max: MAX_ROUTES });

  /** Sends the write and asks for its old item. If that is not allowed, it is sent as it is by `sendPlain`. */
  async send(attempt: Attempt, sendPlain: () => Promise<Reply>): Promise<Returned> {
    const route = JSON.stringify([routeOf(attempt.request), attempt.operation]);
    const asking = this.#deniedRoutes.has(route)
      ? undefined
      : await attempt.changedTo({ ...(attempt.input() as object), ReturnValues: "ALL_OLD" }).catch(() => undefined);
    if (!asking) return { reply: await sendPlain() };
    const { reply, image } = await sendReturning(asking);
    if (image?.item) return { reply: await withoutItem(attempt, reply), image };
    if (!(await isDenied(attempt, reply))) return { reply, image };
    const plain = await sendPlain();
    if (!(await isDenied(attempt, plain))) this.#deniedRoutes.set(route, true);
    return { reply: plain };
  }
}

async function withoutItem(attempt: Attempt, reply: Reply): Promise<Reply> {
  const json = JSON.stringify({ ...(await attempt.jsonOf(reply)), Attributes: undefined });
  const { headers, body } = attempt.replyWith(json).response;
  const { response } = reply;
  response.body = body;
  response.headers["content-length"] = headers["content-length"] as string;
  if (response.headers["x-amz-crc32"]) response.headers["x-amz-crc32"] = String(crc32(json));
  return reply;
}
