/// <reference path="./.sst/platform/config.d.ts" />

export default $config({
  app: () => ({ name: "shop", home: "aws" }),
  async run() {
    const { addCache } = await import("unstale/sst");

    const { environment, permissions } = addCache("Cache", {
      tables: { SHOP_TABLE: "shop" },
      redis: { url: new sst.Secret("RedisUrl").value, token: new sst.Secret("RedisToken").value },
      handlers: "src/cache.ts",
    });

    new sst.aws.Function("GetPage", { handler: "src/api.getPage", environment, permissions });
    new sst.aws.Function("PutItem", { handler: "src/api.putItem", environment, permissions });
  },
});
