/** The cache has four functions. Each runs the handler of its name. */
export type HandlerName = "stream" | "retry" | "filter" | "audit";

/** The IAM actions behind each thing that a function may do. */
export const actions = {
  readItems: ["dynamodb:GetItem", "dynamodb:BatchGetItem"],
  describe: ["dynamodb:DescribeTable"],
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

export interface Grant {
  /** `tables` are the cached tables, and `indexes` and `streams` are theirs. */
  readonly on: "tables" | "indexes" | "streams" | "controlTable" | "retryQueue";
  readonly actions: readonly string[];
}

// A reader writes here too: it renews trust, and leaves word of an outage.
const control: Grant = { on: "controlTable", actions: actions.keepControlItems };

const reader: readonly Grant[] = [
  { on: "tables", actions: [...actions.readItems, ...actions.query] },
  { on: "indexes", actions: actions.query },
  control,
  { on: "retryQueue", actions: actions.send },
];

/** What an app's own readers and writers may do, and each of the cache's four functions. */
export const grants: Readonly<Record<"reader" | "writer" | HandlerName, readonly Grant[]>> = {
  reader,
  writer: [
    ...reader,
    // An attached client checks its `key` option against the table's description.
    { on: "tables", actions: [...actions.writeItems, ...actions.writeBatches, ...actions.describe] },
    { on: "controlTable", actions: actions.checkFences },
  ],
  stream: [...reader, { on: "streams", actions: actions.readStream }],
  retry: [...reader, { on: "retryQueue", actions: actions.receive }],
  filter: [control, { on: "tables", actions: actions.scan }],
  audit: reader,
};
