import { handle, type LambdaEvent } from "@hono/aws-lambda";
import { Hono } from "hono";
import type { Catalog } from "../catalog/catalog.ts";
import { Problem } from "../problem.ts";
import { checkBodySize } from "./body.ts";
import { isRead, METHODS, type Reply } from "./message.ts";
import { listRoutes } from "./routes/list.ts";
import { productRoutes } from "./routes/products.ts";
import { reservationRoutes } from "./routes/reservations.ts";
import type { RoutedEvent, RouteEnv } from "./routes/route.ts";
import { stockRoutes } from "./routes/stock.ts";

export function createApp(catalog: Catalog): Hono<RouteEnv> {
  return new Hono<RouteEnv>({ getPath: (_request, options) => options?.env?.event.rawPath ?? "/" })
    .get("/health", (c) => c.json({ status: "ok" }))
    .get("/openapi.json", async (c) => c.json((await import("./openapi.ts")).openApiDocument))
    .route("/", listRoutes(catalog))
    .route("/", productRoutes(catalog))
    .route("/", stockRoutes(catalog))
    .route("/", reservationRoutes(catalog))
    .onError((error) => {
      throw error;
    });
}

/** Errors are thrown on to the caller, which words them the same way for every route. */
export function createRouter(catalog: Catalog): (event: RoutedEvent) => Promise<Reply> {
  const app = createApp(catalog);
  const adapter = handle(app);
  const serves = (method: string, path: string) =>
    app.router.match(method === "HEAD" ? "GET" : method, path)[0].length > 0;

  return async (event) => {
    const { method } = event.requestContext.http;
    const rawPath = encodePath(event.rawPath);
    if (!serves(method, rawPath)) {
      const allowed = METHODS.filter((other) => serves(other, rawPath));
      if (allowed.length === 0) throw new Problem(404, "No route has this path; /openapi.json lists them");
      const allow = [...allowed, "OPTIONS"].join(", ");
      throw new Problem(405, `This path takes only ${allow}`, { headers: { allow } });
    }
    checkBodySize(event);
    // A Request refuses a body on a read.
    const body = isRead(method) ? undefined : event.body;
    // The adapter's types require an authorizer and allow lists of header values. A version 2.0 event has neither.
    const result = await adapter({ ...event, rawPath, body } as unknown as LambdaEvent);
    return { statusCode: result.statusCode, headers: result.headers as Reply["headers"], body: result.body };
  };
}

/** API Gateway has decoded the path, and Hono will decode it again. A final slash is dropped. */
function encodePath(decoded: string): string {
  return encodeURIComponent(decoded.replace(/(?<=.)\/$/, "").toWellFormed()).replaceAll("%2F", "/");
}
