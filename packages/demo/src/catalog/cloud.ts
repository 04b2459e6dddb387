import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startServices } from "unstale/local";
import { auditSchedule } from "unstale/wiring";
import { productsTable, stockTable, sweepSchedule } from "../../../functions/src/deployment.ts";
import { type OnStop, onDeath, type Stoppable, startAll, startGateway } from "../../../local/src/hosting.ts";
import { startConsole } from "../console/server.ts";
import { deployFunctions, type FunctionName } from "./functions.ts";
import { seedIfEmpty } from "./seed.ts";

export interface CloudOptions {
  /** The gateway's port. A free one by default. */
  port?: number;
  /** Where the tables, bundles, log and stack.json go. Without it, nothing outlasts `stop`. */
  dataDir?: string;
  /** Settings of the functions, such as RATE_LIMIT or API_KEYS. */
  env?: Record<string, string>;
  /** The most containers that each function may have. */
  maxContainers?: number;
  /** How many Redis servers the cache is spread over. */
  shards?: number;
  /** Whether an empty table gets the sample products. */
  seed?: boolean;
  /** The time between filter runs and sweeps. With `false` the filter runs at the start only, and sweeps as deployed. */
  scheduleSeconds?: number | false;
  /** Told of each invocation that throws, crashes or times out. */
  onError?: (error: unknown) => void;
}

export type Cloud = Awaited<ReturnType<typeof assemble>> & Stoppable;

const expirySeconds = 60;

/** Starts the product catalog as it is deployed: the services, the built functions, their triggers and the gateway. */
export function startCloud(options: CloudOptions = {}): Promise<Cloud> {
  return startAll((onStop) => assemble(options, onStop));
}

async function assemble(options: CloudOptions, onStop: OnStop) {
  const { port = 0, dataDir, maxContainers = 8, seed = true, scheduleSeconds = 5, onError = () => {} } = options;
  const folder = dataDir ? resolve(dataDir) : mkdtempSync(join(tmpdir(), "unstale-"));
  mkdirSync(folder, { recursive: true });
  if (!dataDir) onStop(removeLater(folder));

  // This locks the folder, so it comes before anything there is touched.
  const services = await startServices({ dataDir: dataDir && folder, shards: options.shards });
  onStop(services.stop);
  const stackFile = join(folder, "stack.json");
  rmSync(stackFile, { force: true });

  const tables = {
    PRODUCTS_TABLE: await services.createTable({ name: "products", ...productsTable }),
    STOCK_TABLE: await services.createTable({ name: "stock", ...stockTable }),
  };
  const seeded = seed && (await seedIfEmpty(services.dynamo, tables.PRODUCTS_TABLE));
  const apiKeys = options.env?.API_KEYS?.trim() || keptKey(join(folder, "api-key"));
  const envFor = (container: string) => ({
    ...services.envFor(container),
    ...tables,
    ...options.env,
    API_KEYS: apiKeys,
  });
  const { functions, logFile } = await deployFunctions({ folder, maxContainers, envFor }, onStop);

  let running = true;
  const report = (error: unknown) => running && onError(error);
  const invoke = (name: FunctionName) => (event: unknown) =>
    functions[name].invoke(event).then(
      ({ result }) => result,
      (error: unknown) => {
        report(error);
        throw error;
      },
    );

  // As in a deployment, stored products are brought up to date before the API answers.
  const migrating = functions.sweep.invoke(sweepSchedule.deployEvent);
  // A bad setting shows here, and not as a 500 later.
  await Promise.all([migrating, functions.api.warm(1), functions.stream.warm(1), functions.upkeep.warm(1)]);
  const gateway = await startGateway(functions.api, port, report);
  onStop(gateway.close);
  const stream = services.connectStream(tables.PRODUCTS_TABLE, invoke("stream"), "stream");
  const upkeep = services.connectStream(tables.PRODUCTS_TABLE, invoke("upkeep"), "upkeep");
  const retries = services.connectRetries(invoke("retry"));
  const rollup = services.connectStream(tables.STOCK_TABLE, invoke("rollup"), "rollup", services.deadLetterQueueUrl);
  for (const mapping of [stream, upkeep, retries, rollup]) onStop(() => mapping.stop());
  if (seeded) await stream.drain();

  const schedule = (name: FunctionName, seconds: number) =>
    onStop(repeat(seconds, () => invoke(name)(scheduledEvent())));
  await functions.filter.invoke(scheduledEvent());
  if (scheduleSeconds !== false) schedule("filter", scheduleSeconds);
  schedule("sweep", scheduleSeconds || sweepSchedule.everyMinutes * 60);
  // The audit repairs what it finds, so running it more often than a deployment does would hide faults from tests.
  schedule("audit", auditSchedule.everyMinutes * 60);
  onStop(repeat(expirySeconds, () => services.table.expire().catch(report)));
  const bridges = services.shards.map(({ bridge }) => bridge);
  for (const endpoint of [...bridges, services.table, services.queue]) endpoint.resetCounts();

  const api = {
    url: gateway.url,
    apiKey: apiKeys.split(/\s*,\s*/).find((key) => key && !key.includes(":")) ?? "",
    productsTable: tables.PRODUCTS_TABLE,
  };
  const webConsole = await startConsole({ ...api, services, functions, stream, logFile });
  onStop(webConsole.stop);

  const stack = {
    ...api,
    consoleUrl: webConsole.url,
    node: process.execPath,
    apiBundle: functions.api.settings.bundle,
    env: functions.api.settings.envFor("outside"),
  };
  onStop(removeLater(stackFile));
  // Whoever waits for the file never sees half of it.
  writeFileSync(`${stackFile}.new`, `${JSON.stringify(stack, null, 2)}\n`, { mode: 0o600 });
  renameSync(`${stackFile}.new`, stackFile);
  onStop(() => {
    running = false;
  });
  return { ...stack, services, functions, stream, upkeep, retries, rollup, logFile };
}

/** Returns the function that removes a path. If this process is killed before that, the path goes then. */
function removeLater(path: string): () => void {
  const cancel = onDeath("rm", "-rf", path);
  return () => {
    rmSync(path, { recursive: true, force: true });
    cancel();
  };
}

/** The key stays the same across restarts, so that a saved `curl` line goes on working. */
function keptKey(file: string): string {
  if (!existsSync(file)) writeFileSync(file, randomBytes(16).toString("hex"), { mode: 0o600 });
  return readFileSync(file, "utf8").trim();
}

function scheduledEvent() {
  return { version: "0", id: randomUUID(), source: "aws.scheduler", "detail-type": "Scheduled Event", detail: {} };
}

/** Runs never overlap, and one that fails does not end the series. Returns the function that does. */
function repeat(seconds: number, run: () => Promise<unknown>): () => void {
  const stopped = new AbortController();
  void (async () => {
    while (await sleep(seconds * 1000, true, { signal: stopped.signal }).catch(() => false))
      await run().catch(() => {});
  })();
  return () => stopped.abort();
}
