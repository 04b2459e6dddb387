/** `npm start` */
import { dirname, join } from "node:path";
import { maxShards } from "unstale/wiring";
import { messageOf } from "../../../cache/src/admin/index.ts";
import { apiSettings, setting } from "../../../functions/src/deployment.ts";
import { startCloud } from "./cloud.ts";
import { sampleProducts } from "./seed.ts";

function wholeNumber(name: string, min: number, max: number): number | undefined {
  const text = setting(process.env, name);
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new Error(`${name} must be a whole number from ${min} to ${max}, not "${text}".`);
}

// A terminal, npm and the launcher each pass Ctrl-C on, so the listeners stay for the repeats.
const stopRequested = new Promise((resolve) => {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, resolve);
});

try {
  const given = ["API_KEYS", ...apiSettings].map((name) => [name, setting(process.env, name)]);
  const cloud = await startCloud({
    port: wholeNumber("PORT", 0, 65_535) ?? 3000,
    dataDir: setting(process.env, "DATA_DIR") ?? ".local",
    maxContainers: wholeNumber("MAX_CONTAINERS", 1, 200),
    shards: wholeNumber("REDIS_SHARDS", 1, maxShards),
    env: Object.fromEntries(given.filter(([, value]) => value !== undefined)),
    onError: (error) => console.error(messageOf(error)),
  });
  console.log(`
The product API is running. Ctrl-C stops it.

  Console  ${cloud.consoleUrl}
  URL      ${cloud.url}
  Key      ${cloud.apiKey}
  Log      ${cloud.logFile}
  Details  ${join(dirname(cloud.logFile), "stack.json")}

Open the console in a browser. Or run this twice, and watch the x-cache header:

  curl -i ${cloud.url}/products/${sampleProducts[0].id}
`);
  await stopRequested;
  await cloud.stop();
} catch (error) {
  const portTaken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
  console.error(portTaken ? "The port is in use. Set PORT to another, or to 0 for any free one." : messageOf(error));
  process.exitCode = 1;
}
