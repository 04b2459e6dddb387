// Runs this repository's tests on the AWS SDK of the app in OLDEST_SDK_APP.
import { createRequire } from "node:module";
import { join } from "node:path";
import { mergeConfig } from "vitest/config";
import config from "../../vitest.config.ts";

const { resolve } = createRequire(join(process.env.OLDEST_SDK_APP, "package.json"));
const names = ["client-dynamodb", "client-sqs", "lib-dynamodb", "util-dynamodb"].map((name) => `@aws-sdk/${name}`);

export default mergeConfig(config, {
  root: join(import.meta.dirname, "../.."),
  resolve: { alias: Object.fromEntries(names.map((name) => [name, resolve(name)])) },
});
