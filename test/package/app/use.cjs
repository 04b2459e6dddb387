// A little of everything that the library loads only when it is needed, as an app would use it.
const { DynamoDBClient, GetItemCommand, PutItemCommand } = require("@aws-sdk/client-dynamodb");

exports.expected = { table: [1, ["red"], "memory"], attached: ["1", "1", "2", 2], total: 2n, left: 1, allowed: 2 };

exports.use = async (createCache) => {
  const cache = createCache({ redisTimeout: "10s", tableTimeout: "10s" });
  const id = String(Math.random());

  const products = cache.table({ name: "products", key: ["id"] });
  const locked = (work) => cache.withLock(id, { ttl: "30s" }, work);
  await locked(() => locked(({ fence }) => products.put({ id, price: 1, colours: new Set(["red"]) }, { fence })));
  await products.get({ id });
  const { value, tier } = await products.read({ id });

  const total = () => cache.getOrSet(id, async () => BigInt((await products.get({ id })).price));
  await total();
  await products.update({ id }, { price: 2 });

  const client = cache.attach(new DynamoDBClient(), { tables: { orders: { key: ["id"] } } });
  const [TableName, Key] = ["orders", { id: { S: id } }];
  const put = (N) => client.send(new PutItemCommand({ TableName, Item: { ...Key, count: { N } } }));
  const get = async () => (await client.send(new GetItemCommand({ TableName, Key }))).Item.count.N;
  const before = cache.stats().loads;
  await put("1");
  const counts = [await get(), await get()];
  await put("2");
  const attached = [...counts, await get(), cache.stats().loads - before];

  const counter = cache.counter({ table: "counters" });
  await counter.create(id, 3);
  await counter.reserve(id, { key: "order", quantity: 2 });

  const limiter = cache.limiter({ name: "logins", limit: 2, window: "1h" });
  const takes = [await limiter.take(id), await limiter.take(id), await limiter.take(id)];

  const result = {
    table: [value.price, [...value.colours], tier],
    attached,
    total: await total(),
    left: (await counter.read(id)).left,
    allowed: takes.filter(({ allowed }) => allowed).length,
  };
  await cache.close();
  return result;
};
