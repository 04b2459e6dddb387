// A rollout that never ends: half the containers of each function run this version, and half an earlier commit.
import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { type Cloud, startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { anyOf, keepDoing } from "../../packages/demo/src/traffic/load.ts";
import { type OnStop, Pool, startAll, startGateway } from "../../packages/local/src/hosting.ts";
import { bundleCommandLine, bundleHandler, CURRENT_COMMAND_LINE } from "./release.ts";
import { Side } from "./side.ts";

export type MixedFleet = Awaited<ReturnType<typeof openMixedFleet>>;

export type Version = "earlier" | "current";

/** No function of the cloud has used it, so the first version to come finds it untouched. */
const NAMESPACE = "mixed";
const FILTER_RUNS_PER_SECOND = 0.2;

/** The first half of a pool runs the earlier commit. */
function versionsOf({ names }: Pick<Pool, "names">): Record<Version, string[]> {
  return { earlier: names.slice(0, names.length / 2), current: names.slice(names.length / 2) };
}

async function deployMixed(
  cloud: Cloud,
  checkout: string,
  name: keyof Cloud["functions"],
  containers: number,
  onStop: OnStop,
) {
  const { settings } = cloud.functions[name];
  const earlier = await bundleHandler(checkout, name, `${dirname(settings.bundle)}-earlier`);
  const envFor = (container: string) => ({
    ...settings.envFor(container),
    HANDLER_BUNDLE: versionsOf(pool).earlier.includes(container) ? earlier : settings.bundle,
    UNSTALE_NAMESPACE: NAMESPACE,
  });
  const bundle = join(import.meta.dirname, "either-version.mjs");
  const pool = new Pool({ ...settings, name: `mixed-${name}`, bundle, envFor }, containers);
  onStop(() => pool.stop());
  await pool.warm(containers);
  return pool;
}

/** Nothing has touched the cache when this returns, and the stream is paused until `startBackground`. */
export function openMixedFleet(checkout: string, containers: number) {
  return startAll(async (onStop) => {
    const cloud = await startCloud({
      seed: false,
      maxContainers: 1,
      scheduleSeconds: false,
      env: { RATE_LIMIT: "off" },
    });
    onStop(cloud.stop);
    for (const mapping of [cloud.stream, cloud.retries, cloud.upkeep]) mapping.stop();
    const api = await deployMixed(cloud, checkout, "api", containers, onStop);
    const [stream, retry, filter] = await Promise.all(
      (["stream", "retry", "filter"] as const).map((name) => deployMixed(cloud, checkout, name, 2, onStop)),
    );
    const gateway = await startGateway(api, 0, () => {});
    onStop(gateway.close);
    const side = new Side("mixed", { url: gateway.url, apiKey: cloud.apiKey, functions: { api, stream } }, cloud);
    side.stream.paused = true;
    onStop(() => side.stream.stop());

    function startBackground(): void {
      const invoke = async (pool: Pool, event: unknown) => (await pool.invoke(event, anyOf(pool.names))).result;
      side.stream.paused = false;
      const retries = cloud.services.connectRetries((event) => invoke(retry, event));
      onStop(() => retries.stop());
      const stopped = new AbortController();
      // Each version takes Redis from the other, so a rebuild may well fail.
      void keepDoing(FILTER_RUNS_PER_SECOND, stopped.signal, () => invoke(filter, {}).catch(() => {}));
      onStop(() => stopped.abort());
    }

    const commandLines = { earlier: await bundleCommandLine(checkout), current: CURRENT_COMMAND_LINE };
    async function setBypass(state: "on" | "off", version: Version): Promise<void> {
      const args = ["--conditions=unstale-source", commandLines[version], "bypass", state, "--yes"];
      const env = { ...cloud.services.envFor("operator"), UNSTALE_NAMESPACE: NAMESPACE };
      await promisify(execFile)(process.execPath, args, { env, cwd: checkout });
    }

    return { services: cloud.services, sides: [side], side, versions: versionsOf(api), startBackground, setBypass };
  });
}
