export type { Call, Filter, Gate, Match } from "./endpoint.ts";
export {
  type LocalShard,
  type Services,
  type ServicesOptions,
  startServices,
  supportTableDefinition,
} from "./services.ts";
export type { TableDefinition } from "./table/definition.ts";
