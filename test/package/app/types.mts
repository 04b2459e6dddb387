import type { DynamoDBStreamHandler, ScheduledHandler, SQSHandler } from "aws-lambda";
import { createCache, type Frozen, type UnstaleError } from "unstale";
import { createMetrics } from "unstale/metrics";
import * as z from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const is =
  <Expected,>() =>
  <Actual,>(_: Actual, ...__: Same<Actual, Expected> extends true ? [] : [never]) => {};

const cache = createCache({ lease: "50ms" });
const Order = z.object({ customer: z.string(), number: z.number(), total: z.string().transform(Number) });
const orders = cache.table({
  name: "orders",
  key: ["customer", "number"],
  schema: Order,
  tags: ({ customer }) => [customer],
});
const key = { customer: "c", number: 1 };

is<Readonly<{ customer: string; number: number; total: number }> | undefined>()(await orders.get(key));
is<boolean>()(await orders.delete(key, { if: (current) => current?.total === "0" }));
await orders.update(key, (current) => ({ total: `${current?.total}0` }));

const plain = cache.table({ name: "plain", key: ["id"] });
is<Readonly<Record<string, unknown>> | undefined>()(await plain.get({ id: 1n }));
await plain.put({ id: "a", anything: new Set([1]) });

const typed = cache.table<{ id: string; price: number }, "id">({ name: "typed", key: ["id"] });
is<number | undefined>()((await typed.get({ id: "a" }))?.price);

const rates = cache.loader({
  name: "rates",
  load: async (code: "EUR" | "GBP") => ({ code, at: new Date() }),
  ttl: ({ code }) => (code === "EUR" ? "1m" : "1h"),
});
is<(Readonly<{ code: "EUR" | "GBP"; at: Date }> | undefined)[]>()(await rates.getMany(["EUR"]));
is<number>()(await cache.withLock("k", { ttl: "10s" }, () => 1 + 1));
is<"yes" | "no" | "unknown" | undefined>()(({} as UnstaleError).written);

// @ts-expect-error: a duration has a unit
createCache({ lease: 100 });
// @ts-expect-error: no such unit
cache.table({ name: "t", key: ["id"], ttl: "5 minutes" });
// @ts-expect-error: the key must be in the schema
cache.table({ name: "orders", key: ["id"], schema: Order });
// @ts-expect-error: the sort key is missing
await orders.get({ customer: "c" });
// @ts-expect-error: the sort key is a number
await orders.get({ customer: "c", number: "1" });
// @ts-expect-error: a write takes what is stored, not what is read
await orders.put({ ...key, total: 5 });
// @ts-expect-error: no such attribute
await orders.update(key, { totl: "5" });
// @ts-expect-error: the key is `id`
await plain.get({ sku: "a" });
// @ts-expect-error: not a key of this loader
await rates.get("USD");

// What is read is frozen, and can still be written back.
type Json = string | number | null | Json[] | { [name: string]: Json };
interface Product {
  pk: string;
  sk: string;
  sizes: number[];
  maker: { names: string[]; at: [number, number] };
  colours?: Set<string>;
  photo?: Uint8Array;
  extra?: Json;
}
const products = cache.table<Product>({ name: "products", key: ["pk", "sk"], tags: ({ maker }) => maker.names });
const productKey = { pk: "a", sk: "b" };
const product = await products.get({ pk: "a", sk: "b" });
is<Frozen<Product> | undefined>()(product);
if (product) {
  is<readonly [number, number]>()(product.maker.at);
  is<Set<string> | undefined>()(product.colours);
  is<Uint8Array | undefined>()(product.photo);
  await products.put(product);
  await products.putMany([product, { ...product, sizes: [...product.sizes].sort() }]);
  await products.update(product, product);
  await products.update(productKey, (current) => ({ sizes: current?.sizes.sort(), maker: product.maker }));
  await products.invalidate([product, productKey]);
  // @ts-expect-error: it would throw
  product.sizes.sort();
  // @ts-expect-error: at any depth
  product.maker.names.push("a");
  // @ts-expect-error: nor can an attribute be set
  product.sk = "c";
}
// @ts-expect-error: in every kind of read
(await products.readMany([productKey]))[0]?.value?.sizes.sort();
// @ts-expect-error: and in a loader's
(await cache.loader({ name: "lists", load: () => [2, 1] }).get("a"))?.sort();
// @ts-expect-error: and in getOrSet
(await cache.getOrSet("list", async () => [2, 1])).sort();

is<number>()(await cache.getOrSet("n", () => 1 + 1));
is<unknown>()(await cache.getOrSet("anything", (): unknown => 1));
is<Map<string, readonly number[]>>()(await cache.getOrSet("map", async () => new Map([["a", [1]]])));
is<readonly number[] | undefined>()((await cache.getOrSet("inferred", () => products.get(productKey)))?.sizes);
await cache.getOrSet<Product | undefined>("named", () => products.get(productKey));
cache.loader<Product>({ name: "bySku", load: (sk) => products.get({ pk: "a", sk }) });

// @ts-expect-error: the key must be in the type
cache.table<Product>({ name: "products", key: ["id"] });
// @ts-expect-error: no such attribute
await products.get({ id: "a" });
// @ts-expect-error: the sort key is a string
await products.get({ pk: "a", sk: 1 });
// @ts-expect-error: with the key's names given too, a missing one is noticed
await typed.get({});

const measured = createMetrics().watch(cache);
export const scheduled: ScheduledHandler[] = [cache.filterHandler(), measured(cache.auditHandler())];
export const stream: DynamoDBStreamHandler = cache.streamHandler();
export const retry: SQSHandler = cache.retryHandler();
is<number>()((await cache.auditHandler()()).products.mismatches);
