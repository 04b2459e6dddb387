// A checkout's steps, on a product's counter. Only a reservation that can be granted hands the stock over to one.
import type { ConditionOptions, ReservationRequest, ReservationStatus } from "unstale";
import { conditionFailed, failWith, hasCode, Problem } from "../problem.ts";
import type { Catalog } from "./catalog.ts";
import { countableStock, counterHolding, findProduct, linkCounter, withCounter } from "./counters.ts";

type Condition = ConditionOptions<ReservationStatus | undefined>;

export async function reserve(
  catalog: Catalog,
  id: string,
  request: ReservationRequest,
  condition: Condition,
): Promise<ReservationStatus> {
  const { key, quantity } = request;
  const item = await findProduct(catalog, id);
  if (!(await counterHolding(catalog, item))) {
    if (condition.if?.(undefined) === false) throw conditionFailed();
    if (Number(countableStock(item)) < quantity) throw notEnough(quantity);
  }
  return withCounter(catalog, item, async (name) => {
    const { granted, repeated, expireTime } = await catalog.counter.reserve(name, request, condition);
    if (granted && !repeated) return { quantity, state: "held", expireTime };
    if (!repeated) throw notEnough(quantity);
    const status = await catalog.counter.readReservation(name, key).catch(noneIfNotFound);
    if (granted && (status?.state === "held" || status?.state === "confirmed")) return status;
    const fate = status?.state ?? "released or refused";
    throw new Problem(409, `This key holds nothing, because it was ${fate}; a new try needs a new key`);
  });
}

export async function readReservation(
  catalog: Catalog,
  id: string,
  key: string,
): Promise<ReservationStatus | undefined> {
  const name = await counterHolding(catalog, await findProduct(catalog, id));
  return name ? catalog.counter.readReservation(name, key).catch(noneIfNotFound) : undefined;
}

export async function confirm(
  catalog: Catalog,
  id: string,
  key: string,
  condition: Condition,
): Promise<ReservationStatus | undefined> {
  const name = await counterHolding(catalog, await findProduct(catalog, id));
  if (name) return catalog.counter.confirm(name, key, condition).catch(noneIfNotFound);
  if (condition.if?.(undefined) === false) throw conditionFailed();
  return undefined;
}

/** Returns whether the key had a reservation. */
export async function release(catalog: Catalog, id: string, key: string, condition: Condition): Promise<boolean> {
  // The product's first reservation may still be on its way, so the key is barred under the name that it will use.
  const name = await linkCounter(catalog, await findProduct(catalog, id)).catch(failWith("no"));
  const result = await catalog.counter.release(name, key, condition).catch(noneIfNotFound);
  return result === "released" || result === "already-released";
}

function notEnough(quantity: number): Problem {
  return new Problem(409, `There is not enough stock for a quantity of ${quantity}`);
}

/** A counter that has not been made yet, or has been deleted, has no reservations. */
function noneIfNotFound(error: unknown): undefined {
  if (hasCode(error, "NOT_FOUND")) return undefined;
  throw error;
}
