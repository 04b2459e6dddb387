// If-Match and If-None-Match. An `etag` of undefined stands for something that does not exist.
import type { ConditionOptions } from "unstale";
import { Problem } from "../problem.ts";
import type { RequestHeaders } from "./message.ts";

const WEAK = /^w\//i;

export function checkIfMatch(request: RequestHeaders, etag: string | undefined): void {
  if (ifMatchHolds(request, etag)) return;
  if (etag === undefined) throw new Problem(412, "If-Match was given, but the product does not exist");
  throw weakTagProblem(request) ?? new Problem(412, "If-Match does not name the current ETag");
}

/** Whether If-None-Match says that the client has this content already. */
export function clientHas({ "if-none-match": header }: RequestHeaders, etag: string | undefined): boolean {
  if (header === undefined || etag === undefined) return false;
  return header === etag || parseTags(header).some((tag) => tag === "*" || `"${tag.replace(WEAK, "")}"` === etag);
}

export function checkWriteConditions(request: RequestHeaders, etag: string | undefined): void {
  checkIfMatch(request, etag);
  if (clientHas(request, etag)) throw new Problem(412, "If-None-Match matches the product as it is now");
}

/** The same for a counter's write, which checks it atomically. */
export function conditionOn<Current>(
  request: RequestHeaders,
  represent: (current: Current) => { etag: string } | undefined,
): ConditionOptions<Current> {
  if (request["if-match"] === undefined && request["if-none-match"] === undefined) return {};
  const problem = weakTagProblem(request);
  if (problem) throw problem;
  return {
    if(current) {
      const etag = represent(current)?.etag;
      return ifMatchHolds(request, etag) && !clientHas(request, etag);
    },
  };
}

/** Compares revisions: see `representProduct`. */
function ifMatchHolds({ "if-match": header }: RequestHeaders, etag: string | undefined): boolean {
  if (header === undefined) return true;
  if (etag === undefined) return false;
  const revision = (tag: string) => tag.split(".")[0];
  return parseTags(header).some((tag) => tag === "*" || revision(tag) === revision(etag.slice(1, -1)));
}

function weakTagProblem({ "if-match": header = "" }: RequestHeaders): Problem | undefined {
  const allWeak = parseTags(header).every((tag) => WEAK.test(tag));
  return allWeak ? new Problem(412, "If-Match needs a strong ETag, without W/") : undefined;
}

/** Quotes are optional, since a shell often eats them. */
function parseTags(header: string): string[] {
  return header.split(",").map((tag) => tag.trim().replaceAll('"', ""));
}
