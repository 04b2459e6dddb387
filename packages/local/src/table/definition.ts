import type { CreateTableCommandInput, KeySchemaElement } from "@aws-sdk/client-dynamodb";
import { supportTable } from "unstale/wiring";

const attributeTypes = { string: "S", number: "N", binary: "B" } as const;

const streamViews = {
  "keys-only": "KEYS_ONLY",
  "new-image": "NEW_IMAGE",
  "old-image": "OLD_IMAGE",
  "new-and-old-images": "NEW_AND_OLD_IMAGES",
} as const;

interface Index {
  hashKey: string;
  rangeKey?: string;
}

/** The arguments of SST's `Dynamo` component, and a name. */
export interface TableDefinition {
  /** Made up when left out. */
  name?: string;
  fields: Record<string, keyof typeof attributeTypes>;
  primaryIndex: Index;
  globalIndexes?: Record<string, Index>;
  localIndexes?: Record<string, { rangeKey: string }>;
  stream?: keyof typeof streamViews;
  /** The attribute that holds an item's expiry, in epoch seconds. */
  ttl?: string;
}

function keySchema({ hashKey, rangeKey }: Index): KeySchemaElement[] {
  const hash = { AttributeName: hashKey, KeyType: "HASH" } as const;
  return rangeKey ? [hash, { AttributeName: rangeKey, KeyType: "RANGE" }] : [hash];
}

export function createTableInput(name: string, definition: TableDefinition): CreateTableCommandInput {
  const { fields, primaryIndex, globalIndexes, localIndexes, stream } = definition;
  const indexes = (byName: Record<string, Partial<Index>> | undefined) =>
    byName &&
    Object.entries(byName).map(([IndexName, index]) => ({
      IndexName,
      KeySchema: keySchema({ hashKey: primaryIndex.hashKey, ...index }),
      Projection: { ProjectionType: "ALL" as const },
    }));
  return {
    TableName: name,
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: Object.entries(fields).map(([AttributeName, type]) => ({
      AttributeName,
      AttributeType: attributeTypes[type],
    })),
    KeySchema: keySchema(primaryIndex),
    GlobalSecondaryIndexes: indexes(globalIndexes),
    LocalSecondaryIndexes: indexes(localIndexes),
    StreamSpecification: stream && { StreamEnabled: true, StreamViewType: streamViews[stream] },
  };
}

/** The shape of the control table and of a counter's table. */
export const supportTableDefinition: TableDefinition = {
  fields: { [supportTable.partitionKey]: "string" },
  primaryIndex: { hashKey: supportTable.partitionKey },
  ttl: supportTable.ttlAttribute,
};
