import { createCache } from "unstale";

const cache = createCache();
export const prices = cache.table({ name: "prices", key: ["id"], lease: "1s" }); // seldom written
export const carts = cache.table({ name: "carts", key: ["id"], lease: "0ms" }); // often written
