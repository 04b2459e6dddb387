import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { createCache } from "unstale";

const cache = createCache();
const tables = { orders: { key: ["pk", "sk"] } };

export const ireland = cache.attach(new DynamoDBClient({ region: "eu-west-1" }), { tables });
export const partner = cache.attach(new DynamoDBClient({ profile: "partner" }), { tables, anyCredentials: true });
