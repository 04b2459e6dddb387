import { createCache } from "unstale";

const cache = createCache();
const products = cache.table({ name: "products", key: ["id"] });

// A value that is built from two reads. The cache notes what it read, so it needs no tags.
function teaSetPrice() {
  return cache.getOrSet("tea-set", async () => {
    const kettle = await products.get({ id: "kettle" });
    const cup = await products.get({ id: "cup" });
    return Number(kettle?.price) + 4 * Number(cup?.price);
  });
}

await products.put({ id: "kettle", price: 20 });
await products.put({ id: "cup", price: 5 });
console.log(await teaSetPrice()); // 40

await products.update({ id: "cup" }, { price: 4 }); // from here on, no container answers 40
console.log(await teaSetPrice()); // 36
