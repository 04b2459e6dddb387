import { createCache } from "unstale";

const seats = createCache().counter({ table: "counters" });

await seats.create("premiere", 500);
await seats.set("premiere", { segments: 10 });

const { granted } = await seats.reserve("premiere", { key: "order-17", quantity: 4, expiresIn: "15m" });
console.log(granted, await seats.read("premiere")); // true { left: 496, segments: 10 }

console.log(await seats.confirm("premiere", "order-17")); // { quantity: 4, state: 'confirmed' }
console.log(await seats.release("premiere", "order-17")); // released
