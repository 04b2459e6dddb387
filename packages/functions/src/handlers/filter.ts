import { openCatalog, UNHURRIED } from "../catalog/catalog.ts";

const { cache, measured } = openCatalog(process.env, UNHURRIED);

export const handler = measured(cache.filterHandler());
