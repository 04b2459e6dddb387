// The entry point for the catalog's stack, which builds its own functions and alarms as `addCache` builds the cache's.
// It is not among the package's exports, so it may change in any release.
export { actions, allow } from "./access.ts";
export { Alarms } from "./alarms.ts";
export { schedule, stageName, streamArnOf, subscribe } from "./resources.ts";
