import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";

// A shop in one table, on the plain SDK. It knows nothing of a cache.

export const db = DynamoDBDocument.from(new DynamoDBClient());

const TableName = "shop";
const productKey = (id: string) => ({ pk: `PRODUCT#${id}`, sk: "PRODUCT" });
const lineKey = (user: string, id: string) => ({ pk: `CART#${user}`, sk: `LINE#${id}` });

export interface Product {
  id: string;
  name: string;
  category: string;
  price: number;
  stock: number;
}

async function partition(pk: string, ConsistentRead = false) {
  const query = { TableName, KeyConditionExpression: "pk = :pk", ExpressionAttributeValues: { ":pk": pk } };
  return (await db.query({ ...query, ConsistentRead })).Items ?? [];
}

export async function saveProduct(product: Product) {
  await db.put({ TableName, Item: { ...productKey(product.id), ...product } });
}

export async function addReview(id: string, user: string, stars: number) {
  await db.put({ TableName, Item: { pk: `PRODUCT#${id}`, sk: `REVIEW#${user}`, stars } });
}

/** The 20 cheapest. */
export async function categoryPage(category: string) {
  const { Items = [] } = await db.query({
    TableName,
    IndexName: "byCategory",
    KeyConditionExpression: "category = :category",
    ExpressionAttributeValues: { ":category": category },
    Limit: 20,
  });
  return Items.map(({ id, name, price }) => ({ id, name, price }));
}

export async function productPage(id: string) {
  const [product, ...reviews] = await partition(`PRODUCT#${id}`);
  if (product?.sk !== "PRODUCT") return undefined;
  const { name, price, stock } = product;
  return { name, price, stock, stars: reviews.map(({ stars }) => stars) };
}

export async function addToCart(user: string, id: string, quantity: number) {
  await db.update({
    TableName,
    Key: lineKey(user, id),
    UpdateExpression: "SET id = :id ADD quantity :quantity",
    ExpressionAttributeValues: { ":id": id, ":quantity": quantity },
  });
}

/** At today's prices, and without products that are gone. */
export async function cart(user: string) {
  const lines = await Promise.all(
    (await partition(`CART#${user}`, true)).map(async ({ id, quantity }) => {
      const { Item } = await db.get({ TableName, Key: productKey(id) });
      return Item ? [{ id, quantity, price: Item.price }] : [];
    }),
  );
  return lines.flat();
}

/** Returns the total. Undefined if the cart is empty, stock is short, or a price or the cart has just changed. */
export async function checkOut(user: string, orderId: string): Promise<number | undefined> {
  const lines = await cart(user);
  if (lines.length === 0) return undefined;
  const total = lines.reduce((sum, { price, quantity }) => sum + price * quantity, 0);
  const order = { pk: `USER#${user}`, sk: `ORDER#${orderId}`, lines, total };
  const sales = lines.flatMap(({ id, quantity, price }) => [
    {
      Update: {
        TableName,
        Key: productKey(id),
        UpdateExpression: "SET stock = stock - :quantity",
        ConditionExpression: "stock >= :quantity AND price = :price",
        ExpressionAttributeValues: { ":quantity": quantity, ":price": price },
      },
    },
    {
      Delete: {
        TableName,
        Key: lineKey(user, id),
        ConditionExpression: "quantity = :quantity",
        ExpressionAttributeValues: { ":quantity": quantity },
      },
    },
  ]);
  try {
    const place = { Put: { TableName, Item: order, ConditionExpression: "attribute_not_exists(pk)" } };
    await db.transactWrite({ TransactItems: [place, ...sales] });
    return total;
  } catch (error) {
    if ((error as Error).name === "TransactionCanceledException") return undefined;
    throw error;
  }
}
