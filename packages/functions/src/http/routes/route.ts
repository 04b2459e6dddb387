import type { Context } from "hono";
import type { ApiEvent, Reply } from "../message.ts";
import type { Representation } from "../representation.ts";
import { Id, IdempotencyKey, parse } from "../schemas.ts";

export type RoutedEvent = ApiEvent & { hasApiKey: boolean };
export type RouteEnv = { Bindings: { event: RoutedEvent } };

export function pathId(c: Context<RouteEnv>): string {
  return parse(Id, c.req.param("id"), "id");
}

export function toResponse({ statusCode, headers, body }: Reply): Response {
  return new Response(body || null, { status: statusCode, headers });
}

export function idempotencyKey(c: Context<RouteEnv>): string {
  return parse(IdempotencyKey, c.env.event.headers["idempotency-key"], "Idempotency-Key");
}

export function writeResponse(status: 200 | 201, { body, etag }: Representation, headers = {}): Response {
  return new Response(body, { status, headers: { "content-type": "application/json", etag, ...headers } });
}
