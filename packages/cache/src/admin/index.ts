// The entry point for the command line: all that it may use of the library besides `unstale` and `unstale/wiring`. It is
// not among the package's exports, so it may change in any release.
export { checkName } from "../checks.ts";
export type { Message } from "../coherence/queue.ts";
export { positiveDuration } from "../duration.ts";
export { messageOf } from "../errors.ts";
export { troubleIn } from "../events.ts";
export { type AbandonedBatch, tableNameIn } from "../handlers/lambda.ts";
export { sourceOfLoader } from "../loader/loader.ts";
export { resolveSettings } from "../settings.ts";
export { sourceOfTable } from "../table/changes.ts";
export { base64, Keys } from "../table/keys.ts";
export { Admin, type KnownTable, type Route } from "./admin.ts";
export { Bypass } from "./bypass.ts";
export { type Diagnosis, failed, ok, skipped, warning } from "./doctor/diagnosis.ts";
export { checkPromise, checkRetries } from "./doctor/fleet-checks.ts";
export { checkAnswers, checkClocks, checkFullBatch, checkReadsByHash, checkScripts } from "./doctor/redis-checks.ts";
export { type Fleet, surveyFleet } from "./fleet.ts";
export { auditDefaults } from "./handler.ts";
