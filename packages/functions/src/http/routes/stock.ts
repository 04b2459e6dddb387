import { Hono } from "hono";
import type { Catalog } from "../../catalog/catalog.ts";
import { readStock, release, reserve, setStock } from "../../catalog/stock.ts";
import { Problem } from "../../problem.ts";
import { readJson } from "../body.ts";
import { IdempotencyKey, NewReservation, parse, StockChanges } from "../schemas.ts";
import { pathId, type RouteEnv } from "./route.ts";

export function stockRoutes(catalog: Catalog): Hono<RouteEnv> {
  return new Hono<RouteEnv>()
    .get("/products/:id/stock", async (c) => c.json(await readStock(catalog, pathId(c))))
    .put("/products/:id/stock", async (c) =>
      c.json(await setStock(catalog, pathId(c), parse(StockChanges, await readJson(c.req), "body"))),
    )
    .post("/products/:id/reservations", async (c) => {
      const id = pathId(c);
      const key = parse(IdempotencyKey, c.env.event.headers["idempotency-key"], "Idempotency-Key");
      const { quantity } = parse(NewReservation, await readJson(c.req), "body");
      if (!(await reserve(catalog, id, key, quantity)).granted) {
        throw new Problem(409, `There was not enough stock for a quantity of ${quantity}; a new try needs a new key`);
      }
      // Reading the key from the path takes one pair of quotes off again.
      const location = `/products/${id}/reservations/${encodeURIComponent(key.startsWith('"') ? `"${key}"` : key)}`;
      return c.json({ productId: id, key, quantity }, 201, { location });
    })
    .delete("/products/:id/reservations/:key", async (c) => {
      const result = await release(catalog, pathId(c), parse(IdempotencyKey, c.req.param("key"), "key"));
      if (result === "not-reserved") throw new Problem(404, "The product has no reservation with this key");
      return c.body(null, 204);
    });
}
