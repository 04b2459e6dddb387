import type { SweepResult } from "unstale";
import { openCatalog, UNHURRIED } from "../catalog/catalog.ts";
import { migrateProducts } from "../catalog/migration.ts";

/** With the sweep's own 30 s, a run ends before the next one is due. */
const MIGRATE_SECONDS = 20;

const catalog = openCatalog(process.env, UNHURRIED);

/** A run that finds nothing to do does not call Redis. */
export const handler = catalog.measured(
  async (event?: { migrateSeconds?: number }): Promise<SweepResult & { migrated: boolean }> => ({
    ...(await catalog.counter.sweep()),
    migrated: await migrateProducts(catalog, 1000 * (event?.migrateSeconds ?? MIGRATE_SECONDS)),
  }),
);
