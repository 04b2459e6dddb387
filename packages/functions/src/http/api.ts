// What happens to every request, on API Gateway's own event and result. Reading one product ends here too. Hono, zod
// and the Request and Response classes cost more than that whole read, so they load with the first other request.
import { randomBytes } from "node:crypto";
import type { Catalog } from "../catalog/catalog.ts";
import { ID_PATTERN } from "../catalog/product.ts";
import { type Problem, toProblem } from "../problem.ts";
import type { Environment } from "../settings.ts";
import { type ApiKey, authorizeWrite, findApiKey, isReservationsPath, keyRequired, readApiKeys } from "./api-keys.ts";
import { createCors, preflightReply } from "./cors.ts";
import { type ApiEvent, isRead, problemReply, type Reply } from "./message.ts";
import { type Admission, createRateLimit } from "./rate-limit.ts";
import { readProduct } from "./read-product.ts";
import type { RoutedEvent } from "./routes/route.ts";

type Handler = (event: ApiEvent) => Promise<Reply>;

const PRODUCT_PATH = "/products/";

export function createApi(catalog: Catalog, env: Environment): Handler {
  const keys = readApiKeys(env);
  const admit = createRateLimit(catalog, env);
  const addCors = createCors(env);
  // Lambda does not say which container answered, and `unstale smoke` must know that several did.
  const containerId = randomBytes(6).toString("hex");
  let router: Promise<(event: RoutedEvent) => Promise<Reply>> | undefined;

  function dispatch(event: ApiEvent, method: string, key: ApiKey | undefined): Promise<Reply> {
    const path = event.rawPath;
    if (!isRead(method)) authorizeWrite(key, path);
    else if (path.startsWith(PRODUCT_PATH)) {
      const id = path.slice(PRODUCT_PATH.length);
      if (ID_PATTERN.test(id)) return readProduct(catalog, id, event.headers);
      // Order numbers can be guessed, and what an order holds is not public.
      if (!key && isReservationsPath(path)) throw keyRequired("Reading a reservation");
    }
    router ??= import("./router.ts").then(({ createRouter }) => createRouter(catalog));
    return router.then((route) => route({ ...event, hasApiKey: key !== undefined }));
  }

  return async (event) => {
    const startedMs = performance.now();
    const { method } = event.requestContext.http;
    // A container serves one request at a time, so any wait from here on is this request's.
    const waitedBefore = catalog.cache.stats().writesWaited;
    let key: ApiKey | undefined;
    let admission: Admission | undefined;
    let reply: Reply;
    try {
      if (method === "OPTIONS") {
        // Not limited: a page cannot see why a preflight failed, but it can read the 429 that follows.
        reply = preflightReply(event.headers);
      } else {
        key = findApiKey(keys, event.headers);
        admission = await admit(event, key);
        reply = admission?.refusal ?? (await dispatch(event, method, key));
      }
    } catch (error) {
      const problem = toProblem(error);
      if (problem.status >= 500) logFailure(event, problem);
      reply = problemReply(problem, method);
    }

    const { headers } = reply;
    if (method === "HEAD") reply.body = "";
    if (admission) {
      headers["ratelimit-policy"] = admission.policy;
      headers.ratelimit = admission.state;
    }
    if (key) headers["x-container-id"] = containerId;
    addCors(event.headers, reply);
    // A cache in between may keep a reply, but must ask before it uses it.
    headers["cache-control"] = "no-cache";
    headers["x-content-type-options"] = "nosniff";
    const totalMs = Math.round((performance.now() - startedMs) * 100) / 100;
    const { leaseLeftMs, writesWaited } = catalog.cache.stats();
    const waited = writesWaited > waitedBefore ? "waited, " : "";
    headers["server-timing"] = `${waited}total;dur=${totalMs}, lease;dur=${Math.floor(leaseLeftMs)}`;
    return reply;
  };
}

/** Only messages and stacks: an error's other properties can hold the request that failed, with its values. */
function logFailure({ requestContext }: ApiEvent, { status, particulars: { cause } }: Problem): void {
  const error = status === 500 && cause instanceof Error ? cause.stack : String(cause);
  const origin = cause instanceof Error && cause.cause instanceof Error ? cause.cause.name : undefined;
  console.error(
    JSON.stringify({ message: "Request failed", requestId: requestContext.requestId, status, error, origin }),
  );
}
