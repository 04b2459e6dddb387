import { Hono } from "hono";
import type { Catalog } from "../../catalog/catalog.ts";
import { addStock, readStock, type Stock, setStock } from "../../catalog/stock.ts";
import { readJson } from "../body.ts";
import { conditionOn } from "../conditions.ts";
import { conditionalReply, type Representation, representJson } from "../representation.ts";
import { parse, StockAddition, StockChanges } from "../schemas.ts";
import { idempotencyKey, pathId, type RouteEnv, toResponse, writeResponse } from "./route.ts";

export function stockRoutes(catalog: Catalog): Hono<RouteEnv> {
  return new Hono<RouteEnv>()
    .get("/products/:id/stock", async (c) => {
      const { headers, hasApiKey } = c.env.event;
      const { value, possiblyStale } = await readStock(catalog, pathId(c), { hasApiKey });
      return toResponse(
        conditionalReply(headers, represent(value), possiblyStale ? { "x-possibly-stale": "true" } : {}),
      );
    })
    .put("/products/:id/stock", async (c) => {
      const id = pathId(c);
      const changes = parse(StockChanges, await readJson(c.req), "body");
      const stock = await setStock(catalog, id, changes, conditionOn(c.env.event.headers, represent));
      return writeResponse(200, represent(stock));
    })
    .patch("/products/:id/stock", async (c) => {
      const [id, key] = [pathId(c), idempotencyKey(c)];
      const { add } = parse(StockAddition, await readJson(c.req), "body");
      const stock = await addStock(catalog, id, { key, units: add }, conditionOn(c.env.event.headers, represent));
      return writeResponse(200, represent(stock));
    });
}

function represent({ stock, segments }: Stock): Representation {
  return representJson(JSON.stringify({ stock, segments }));
}
