// The entry point for this repository's own programs that run bundled functions as Lambda would. It needs esbuild and
// the repository's layout, so it is no part of `unstale/local`.
export { onDeath } from "./child.ts";
export { listen } from "./http.ts";
export { bundle, bundleRuntime } from "./lambda/bundle.ts";
export { memoryMb } from "./lambda/context.ts";
export { startGateway } from "./lambda/gateway.ts";
export { Pool } from "./lambda/pool.ts";
export type { StreamMapping } from "./lambda/stream-mapping.ts";
export { type OnStop, type Stoppable, startAll } from "./lifetime.ts";
