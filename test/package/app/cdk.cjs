// A CDK app as `cdk init` makes it, in CommonJS. It prints the handlers of its template.
const { App, SecretValue, Stack } = require("aws-cdk-lib");
const { AttributeType, StreamViewType, TableV2 } = require("aws-cdk-lib/aws-dynamodb");
const { Cache } = require("unstale/cdk");

const app = new App({ outdir: "cdk.out" });
const stack = new Stack(app, "Shop");
const orders = new TableV2(stack, "Orders", {
  partitionKey: { name: "id", type: AttributeType.STRING },
  dynamoStream: StreamViewType.NEW_AND_OLD_IMAGES,
});
new Cache(stack, "Cache", {
  tables: { ORDERS_TABLE: orders },
  redis: { url: "https://shop.upstash.example", token: SecretValue.secretsManager("shop/redis-token") },
  handlers: "cache-handlers.mjs",
});

const { Resources } = app.synth().getStackArtifact("Shop").template;
const handlers = Object.values(Resources).flatMap(({ Properties }) => Properties?.Handler ?? []);
console.log(handlers.join());
