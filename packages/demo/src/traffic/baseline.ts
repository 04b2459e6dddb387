import { dirname, join } from "node:path";
import { bundle, Pool, startAll, startGateway } from "../../../local/src/hosting.ts";

interface Deployment {
  apiKey: string;
  functions: { api: Pool };
}

/**
 * Runs plain cache-aside beside a local cloud's API: on the same Redis and table, behind a gateway of its own, in as
 * many containers, named `aside-1` and so on. Its stream function is left for the caller to connect.
 */
export function startBaseline(
  { apiKey, functions: { api } }: Deployment,
  onError: (error: unknown) => void = () => {},
) {
  return startAll(async (onStop) => {
    const folder = join(dirname(api.settings.bundle), "../aside");
    const built = await bundle(join(import.meta.dirname, "baseline-handler.ts"), folder, {
      minify: true,
      conditions: ["unstale-source"],
    });
    const deploy = (name: string, maxContainers: number) => {
      const pool = new Pool({ ...api.settings, name, bundle: built }, maxContainers);
      onStop(() => pool.stop());
      return pool;
    };
    const functions = { api: deploy("aside", api.names.length), stream: deploy("aside-stream", 1) };
    const gateway = await startGateway(functions.api, 0, onError);
    onStop(gateway.close);
    return { url: gateway.url, apiKey, functions };
  });
}
