import { checkRequirements } from "./requirements.ts";
import type { Services, ServicesOptions } from "./services.ts";

export type { Call, Filter, Gate, Match } from "./endpoint.ts";
export type { LocalShard } from "./services.ts";
export { supportTableDefinition, type TableDefinition } from "./table/definition.ts";
export type { Services, ServicesOptions };

/** Starts Redis behind Upstash's REST API, DynamoDB and SQS on free loopback ports. */
export async function startServices(options: ServicesOptions = {}): Promise<Services> {
  checkRequirements();
  // Imported only now, or a missing package would fail the import of this file, with no word of what to do.
  return (await import("./services.ts")).startServices(options);
}
