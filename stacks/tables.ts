import { productsTable, stockTable } from "../packages/functions/src/deployment.ts";
import { keepsData, setting } from "./settings.ts";

export interface Tables {
  readonly products: sst.aws.Dynamo;
  readonly stock: sst.aws.Dynamo;
  /** For the rights of each function that changes products unasked. A table that is refused then stays untouched. */
  readonly usableProductsArn: $util.Output<string>;
  readonly stockIndexArns: $util.Output<string>[];
}

export function createTables(): Tables {
  const existing = setting("EXISTING_PRODUCTS_TABLE");
  const products = existing
    ? sst.aws.Dynamo.get("ExistingProducts", existing)
    : new sst.aws.Dynamo("Products", { ...productsTable, deletionProtection: keepsData });
  const stock = new sst.aws.Dynamo("Stock", { ...stockTable, deletionProtection: keepsData });

  return {
    products,
    stock,
    usableProductsArn: existing ? arnIfUsable(existing, products) : products.arn,
    stockIndexArns: Object.keys(stockTable.globalIndexes).map((index) => $interpolate`${stock.arn}/index/${index}`),
  };
}

/** A table that the API cannot serve fails the deployment instead of its requests. Only what waits for this is stopped. */
function arnIfUsable(name: string, existing: sst.aws.Dynamo): $util.Output<string> {
  const { hashKey, rangeKey, attributes, globalSecondaryIndexes } = existing.nodes.table;
  return $resolve({ hashKey, rangeKey, attributes, globalSecondaryIndexes }).apply((table) => {
    const key = productsTable.primaryIndex.hashKey;
    const keyType = table.attributes.find((attribute) => attribute.name === key)?.type;
    const needs: string[] = [];
    if (table.hashKey !== key || keyType !== "S" || table.rangeKey) {
      needs.push(`the string partition key "${key}" and no sort key`);
    }
    for (const [index, keys] of Object.entries(productsTable.globalIndexes)) {
      if (table.globalSecondaryIndexes?.some((found) => found.name === index)) continue;
      needs.push(`the global index "${index}" on the strings "${keys.hashKey}" and "${keys.rangeKey}"`);
    }
    if (needs.length > 0) throw new Error(`The table "${name}" needs ${needs.join(", and ")}.`);
    return existing.arn;
  });
}
