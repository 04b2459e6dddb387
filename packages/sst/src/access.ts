export type Permission = sst.aws.FunctionPermissionArgs;

/** The IAM actions behind each thing that a function may do. SST's `link` would grant `dynamodb:*` and `sqs:*`. */
export const actions = {
  readItems: ["dynamodb:GetItem", "dynamodb:BatchGetItem"],
  query: ["dynamodb:Query"],
  scan: ["dynamodb:Scan"],
  // IAM has no action for a transaction: each of its parts is checked as the single write of the same kind.
  writeItems: ["dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem"],
  writeBatches: ["dynamodb:BatchWriteItem"],
  keepControlItems: ["dynamodb:GetItem", "dynamodb:UpdateItem"],
  checkFences: ["dynamodb:ConditionCheckItem"],
  readStream: ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator", "dynamodb:ListStreams"],
  send: ["sqs:SendMessage"],
  receive: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"],
} as const;

export function allow(allowed: readonly string[], ...resources: $util.Input<string>[]): Permission {
  return { actions: [...allowed], resources };
}
