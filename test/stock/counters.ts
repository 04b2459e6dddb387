import { hash } from "node:crypto";
import { stockTable } from "../../packages/functions/src/deployment.ts";
import { createWorld, services } from "../library/world.ts";
import { itemsIn } from "./items.ts";

export const range = (length) => Array.from({ length }, (_, index) => index);
export const total = (numbers) => numbers.reduce((sum, one) => sum + one, 0);

/** A counter table of its own, with the counter "tickets" in it. */
export async function createCounters(level, options = {}) {
  const world = await createWorld(options, stockTable);
  const container = (caller, own = {}) => world.cache(caller, own).counter({ table: world.name });
  const counter = container("main");
  await counter.create("tickets", 0);
  await counter.set("tickets", level);
  return {
    table: world.name,
    namespace: world.namespace,
    container,
    counter,
    reserve: (key, quantity = 1, by = counter) => by.reserve("tickets", { key, quantity }),
    /** Reserves for a minute. */
    hold: (key, quantity = 1, by = counter) => by.reserve("tickets", { key, quantity, expiresIn: "1m" }),
    stateOf: async (key) => (await counter.readReservation("tickets", key))?.state,
    left: async () => (await counter.read("tickets")).left,
    calls: (filter = {}) => services.table.calls({ table: world.name, ...filter }),
    stored: () => itemsIn(services.dynamo, world.name),
  };
}

/** A repeatable series of numbers from 0 up to 1. */
export function seeded(seed) {
  let drawn = 0;
  return () => hash("sha256", `${seed} ${drawn++}`, "buffer").readUInt32BE() / 2 ** 32;
}
