export { actions } from "../../cache/src/wiring.ts";

export type Permission = sst.aws.FunctionPermissionArgs;

/** SST's `link` would grant `dynamodb:*` and `sqs:*`. */
export function allow(allowed: readonly string[], ...resources: $util.Input<string>[]): Permission {
  return { actions: [...allowed], resources };
}
