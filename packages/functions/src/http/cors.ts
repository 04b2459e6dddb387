import { badSetting, type Environment, listSetting } from "../settings.ts";
import { METHODS, type Reply, type RequestHeaders } from "./message.ts";

const EXPOSED =
  "etag, x-cache, x-round-trip, x-possibly-stale, location, retry-after, ratelimit, ratelimit-policy, server-timing";

export function preflightReply(request: RequestHeaders): Reply {
  const methods = METHODS.join(", ");
  const headers = {
    allow: methods,
    "access-control-allow-methods": methods,
    // Tracing libraries add headers of their own, and no header but the key grants anything.
    "access-control-allow-headers": request["access-control-request-headers"] ?? "authorization, content-type",
    "access-control-max-age": "7200",
  };
  return { statusCode: 204, headers, body: "" };
}

/** Returns what opens a reply to pages from the origins in CORS_ORIGINS. */
export function createCors(env: Environment): (request: RequestHeaders, reply: Reply) => void {
  const origins = new Set(listSetting(env, "CORS_ORIGINS").map(toOrigin));
  const anyOrigin = origins.has("*");
  const varies = !anyOrigin && origins.size > 0;
  return ({ origin }, { headers }) => {
    if (varies) headers.vary = "origin";
    const allowed = anyOrigin ? "*" : origin !== undefined && origins.has(origin) && origin;
    if (!allowed) return;
    headers["access-control-allow-origin"] = allowed;
    headers["access-control-expose-headers"] = EXPOSED;
    headers["timing-allow-origin"] = allowed;
  };
}

function toOrigin(text: string): string {
  if (text === "*") return text;
  const url = URL.parse(text);
  if (url?.host && !url.host.includes("*")) return `${url.protocol}//${url.host}`;
  return badSetting("CORS_ORIGINS", 'origins such as https://shop.example, separated by commas, or "*"');
}
