import type { Stage } from "../../cli/src/index.ts";
import { openCatalog } from "../../functions/src/index.ts";
import { productsTableOf } from "./job.ts";
import { writeTo } from "./load-product.ts";

/** The catalog as its functions open it, but on the stage's settings. */
export async function openWriter(stage: Stage, overwriteStock: boolean) {
  const tables = { PRODUCTS_TABLE: productsTableOf(stage), STOCK_TABLE: stage.target.stockTable };
  const catalog = openCatalog(tables, (await stage.fleet()).toolOptions);
  return {
    loadProduct: writeTo(catalog, overwriteStock),
    /** The wait that every write skipped. After it, each container sees them all. */
    async finish(): Promise<void> {
      await catalog.cache.settled();
      await catalog.cache.close();
      stage.tellOfTroubles();
    },
  };
}
