import { App, Duration, SecretValue, Stack } from "aws-cdk-lib";
import { AttributeType, StreamViewType, TableV2 } from "aws-cdk-lib/aws-dynamodb";
import { Runtime } from "aws-cdk-lib/aws-lambda";
import { NodejsFunction } from "aws-cdk-lib/aws-lambda-nodejs";
import { Cache } from "unstale/cdk";

const stack = new Stack(new App(), "Shop");

const orders = new TableV2(stack, "Orders", {
  partitionKey: { name: "pk", type: AttributeType.STRING },
  sortKey: { name: "sk", type: AttributeType.STRING },
  dynamoStream: StreamViewType.NEW_AND_OLD_IMAGES,
});
const customers = TableV2.fromTableAttributes(stack, "Customers", {
  tableName: "customers",
  tableStreamArn: "arn:aws:dynamodb:eu-west-1:123456789012:table/customers/stream/2027-01-01T00:00:00.000",
});

const cache = new Cache(stack, "Cache", {
  tables: { ORDERS_TABLE: orders, CUSTOMERS_TABLE: customers },
  redis: { url: "https://shop.upstash.io", token: SecretValue.secretsManager("shop/redis-token") },
  handlers: "src/cache.ts",
});

const settings = { runtime: Runtime.NODEJS_24_X, memorySize: 1024, timeout: Duration.seconds(20) };
cache.grantReadWrite(new NodejsFunction(stack, "Checkout", { entry: "src/checkout.ts", ...settings }));
