// Other programs know nothing of the list's indexes. This gives what they write its place there.
import { type AttributeValue, UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import { isRollup, type Write } from "./changes.ts";
import { dynamo, inTime, unlessOvertaken } from "./dynamo.ts";
import { listAttributes, listCategoryOf, listedAt, nextUpdateTime } from "./list-index.ts";
import { type Item, revisionOf } from "./product.ts";
import { parseInstant } from "./time.ts";

/** Takes one product's writes, in order. Does nothing if the product has its place, or has been deleted or placed since. */
export async function placeInList(tableName: string, writes: readonly Write[]): Promise<void> {
  const { before, after: item } = writes.findLast(isMisplaced) ?? {};
  if (!item) return;
  const time = needsNewTime(item, before) ? newTimeOf(item, before) : (listedAt(item) as string);
  await dynamo.send(placeCommand(tableName, item, time), inTime()).catch((error: Error) => {
    // An item with no room for more attributes would fail on every try.
    if (error.name === "ValidationException") console.error("Could not list a product", { id: item.id });
    else unlessOvertaken("listing a product")(error);
  });
}

function isMisplaced({ before, after }: Write): boolean {
  return !!after && (needsNewTime(after, before) || after.listCategory !== listCategoryOf(after.category));
}

/** False for the API's writes, which move the product forward, for the rollup, and for the write below, so that cannot loop. */
function needsNewTime(item: Item, before: Item | undefined): boolean {
  const time = listedAt(item);
  if (time === undefined || item.listShard !== listAttributes(String(item.id), time).listShard) return true;
  if (before === undefined || isRollup(before, item)) return false;
  return time <= (listedAt(before) ?? "") && revisionOf(before) !== revisionOf(item);
}

function newTimeOf({ updateTime }: Item, before: Item | undefined): string {
  const stated = typeof updateTime === "string" && updateTime !== before?.updateTime && parseInstant(updateTime);
  return stated || nextUpdateTime(before);
}

function placeCommand(tableName: string, item: Item, time: string): UpdateItemCommand {
  const id = String(item.id);
  const { listShard, listOrder } = listAttributes(id, time);
  const listCategory = listCategoryOf(item.category);
  const values: Record<string, AttributeValue> = { ":shard": { S: listShard }, ":order": { S: listOrder } };
  if (listCategory) values[":listCategory"] = { S: listCategory };

  const isAsSeen = (attribute: "listOrder" | "category"): string => {
    const seen = item[attribute];
    const isText = typeof seen === "string";
    values[`:${attribute}`] = { S: isText ? seen : "S" };
    return isText ? `${attribute} = :${attribute}` : `NOT attribute_type(${attribute}, :${attribute})`;
  };
  const category = listCategory ? ", listCategory = :listCategory" : " REMOVE listCategory";
  return new UpdateItemCommand({
    TableName: tableName,
    Key: { id: { S: id } },
    UpdateExpression: `SET listShard = :shard, listOrder = :order${category}`,
    ConditionExpression: `attribute_exists(id) AND ${isAsSeen("listOrder")} AND ${isAsSeen("category")}`,
    ExpressionAttributeValues: values,
  });
}
