// A bundler with conditions of its own may take the CommonJS build for a `require` and the ES modules for an `import`.
import { createRequire } from "node:module";
import * as imported from "unstale";

const require = createRequire(import.meta.url);
const copy = require("./node_modules/unstale/dist/commonjs/cache/src/index.js");

export async function handler() {
  const [pages, other] = [imported, copy].map(({ createCache }) => createCache({ redisTimeout: "10s" }));
  const products = other.table({ name: "products", key: ["id"] });
  const id = String(Math.random());
  const price = () =>
    pages.getOrSet(id, () => other.getOrSet(`${id}!`, async () => (await products.get({ id })).price));
  await products.put({ id, price: 1 });
  const prices = [await price()];
  await products.put({ id, price: 2 });
  prices.push(await price());
  return {
    copies: new Set([imported.createCache, require("unstale").createCache, copy.createCache]).size,
    prices,
    isOurs: (await products.get({}).catch((error) => error)) instanceof imported.UnstaleError,
  };
}
