import { type Context, Hono } from "hono";
import type { ConditionOptions, ReservationStatus } from "unstale";
import type { Catalog } from "../../catalog/catalog.ts";
import { confirm, readReservation, release, reserve } from "../../catalog/reservations.ts";
import { invalid, Problem } from "../../problem.ts";
import { readJson } from "../body.ts";
import { conditionOn } from "../conditions.ts";
import { conditionalReply, type Representation, representJson } from "../representation.ts";
import { IdempotencyKey, NewReservation, parse } from "../schemas.ts";
import { idempotencyKey, pathId, type RouteEnv, toResponse, writeResponse } from "./route.ts";

/**
 * API Gateway may cut a path at "#", even an encoded one, and `order#2` would then release `order`. So no new key has
 * one. For the keys that earlier releases took, a path can spell it as the full-width sign, which no key can contain.
 */
const HASH_IN_PATH = "\uff03";

interface Target {
  id: string;
  key: string;
}

export function reservationRoutes(catalog: Catalog): Hono<RouteEnv> {
  return new Hono<RouteEnv>()
    .post("/products/:id/reservations", async (c) => {
      const target = { id: pathId(c), key: idempotencyKey(c) };
      const { id, key } = target;
      const { quantity, expiresIn } = parse(NewReservation, await readJson(c.req), "body");
      if (key.includes("#") && !(await readReservation(catalog, id, key))) {
        throw invalid({ field: "Idempotency-Key", detail: 'must not contain "#", at which a gateway may cut a path' });
      }
      const request = { key, quantity, expiresIn: expiresIn ? (`${expiresIn}s` as const) : undefined };
      const status = await reserve(catalog, id, request, conditionOf(c, target));
      return writeResponse(201, represent(target, status), { location: locationOf(target) });
    })
    .get("/products/:id/reservations/:key", async (c) => {
      const target = targetOf(c);
      const status = await readReservation(catalog, target.id, target.key);
      if (!status) throw noReservation();
      return toResponse(conditionalReply(c.env.event.headers, represent(target, status)));
    })
    .post("/products/:id/reservations/:key/confirm", async (c) => {
      const target = targetOf(c);
      const status = await confirm(catalog, target.id, target.key, conditionOf(c, target));
      if (!status) throw noReservation();
      if (status.state !== "confirmed") throw new Problem(409, `The reservation is ${status.state}, and holds nothing`);
      return writeResponse(200, represent(target, status));
    })
    .delete("/products/:id/reservations/:key", async (c) => {
      const target = targetOf(c);
      if (!(await release(catalog, target.id, target.key, conditionOf(c, target)))) throw noReservation();
      return c.body(null, 204);
    });
}

function targetOf(c: Context<RouteEnv>): Target {
  return { id: pathId(c), key: parse(IdempotencyKey, c.req.param("key")?.replaceAll(HASH_IN_PATH, "#"), "key") };
}

function locationOf({ id, key }: Target): string {
  // Reading the key from the path takes one pair of quotes off again.
  const spelt = (key.startsWith('"') ? `"${key}"` : key).replaceAll("#", HASH_IN_PATH);
  return `/products/${id}/reservations/${encodeURIComponent(spelt)}`;
}

function conditionOf(c: Context<RouteEnv>, target: Target): ConditionOptions<ReservationStatus | undefined> {
  return conditionOn(c.env.event.headers, (status) => status && represent(target, status));
}

function represent({ id, key }: Target, { quantity, state, expireTime }: ReservationStatus): Representation {
  return representJson(JSON.stringify({ productId: id, key, quantity, state, expireTime }));
}

function noReservation(): Problem {
  return new Problem(404, "The product has no reservation with this key");
}
