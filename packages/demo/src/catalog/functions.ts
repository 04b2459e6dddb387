import { closeSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { auditSchedule, filterSchedule, handlerTimeoutSeconds } from "unstale/wiring";
import { apiTimeoutSeconds, bundling, handlers, sweepSchedule } from "../../../functions/src/deployment.ts";
import { bundle, bundleRuntime, memoryMb, type OnStop, Pool } from "../../../local/src/hosting.ts";

export type FunctionName = keyof typeof handlers;

const repository = join(import.meta.dirname, "../../../..");

const timeoutSeconds: Partial<Record<FunctionName, number>> = {
  api: apiTimeoutSeconds,
  audit: auditSchedule.timeoutSeconds,
  filter: filterSchedule.timeoutSeconds,
  sweep: sweepSchedule.timeoutSeconds,
};

interface Settings {
  folder: string;
  maxContainers: number;
  envFor(container: string): Record<string, string>;
}

/** Builds every handler of the deployment and gives each a pool of containers. */
export async function deployFunctions({ folder, maxContainers, envFor }: Settings, onStop: OnStop) {
  const bundles = join(folder, "bundles");
  rmSync(bundles, { recursive: true, force: true });
  const logFile = join(folder, "functions.log");
  rmSync(logFile, { force: true });
  const log = openSync(logFile, "a");
  onStop(() => closeSync(log));

  const runtime = await bundleRuntime(join(bundles, "runtime"));
  const options = { ...bundling, conditions: [...bundling.conditions], mainFields: [...bundling.mainFields] };
  const deploy = async (name: FunctionName) => {
    const settings = {
      name,
      runtime,
      log,
      bundle: await bundle(join(repository, `${handlers[name]}.ts`), join(bundles, name), options),
      timeoutSeconds: timeoutSeconds[name] ?? handlerTimeoutSeconds,
      envFor: (container: string) => ({
        AWS_LAMBDA_FUNCTION_NAME: name,
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE: memoryMb,
        TZ: "UTC",
        ...envFor(container),
      }),
    };
    const pool = new Pool(settings, maxContainers);
    onStop(() => pool.stop());
    return [name, pool] as const;
  };
  const pools = await Promise.all((Object.keys(handlers) as FunctionName[]).map(deploy));
  return { functions: Object.fromEntries(pools) as Record<FunctionName, Pool>, logFile };
}
