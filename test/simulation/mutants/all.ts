import { ATTACHED } from "./attached.ts";
import { COMMITS, DERIVED, FILLS, FILTERS } from "./fills.ts";
import { LEASES, WATCHES } from "./leases.ts";
import type { Mutant } from "./mutant.ts";
import { OUTAGES, SHARDING } from "./outages.ts";

export const MUTANTS: Record<string, Mutant> = {
  ...LEASES,
  ...WATCHES,
  ...FILLS,
  ...DERIVED,
  ...FILTERS,
  ...COMMITS,
  ...OUTAGES,
  ...SHARDING,
  ...ATTACHED,
};
