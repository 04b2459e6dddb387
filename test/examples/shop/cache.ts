import { createCache } from "unstale";
import { db } from "./shop.ts";

export const cache = createCache();
cache.attach(db, {
  tables: {
    shop: {
      key: ["pk", "sk"],
      only: ({ pk }) => pk.startsWith("PRODUCT#"),
      indexes: { byCategory: { key: ["category", "price"] } },
    },
  },
});
