import { inventory } from "./inventory.ts";

const PSEUDO = { "AWS::Partition": "aws", "AWS::Region": "eu-west-1", "AWS::AccountId": "123456789012" };
const arnOf = (resource: string) => `arn:aws:dynamodb:eu-west-1:123456789012:table/${resource}`;
const lowerFirst = (key: string) => key.replace(/^OK|^./, (start) => start.toLowerCase());

/** For each CloudFormation type: the suffix of SST's name for it, and the properties that Pulumi spells differently. */
const kinds = {
  "DynamoDB::Table": [
    "Table",
    (table) => ({ hashKey: table.keySchema[0].attributeName, ttl: table.timeToLiveSpecification }),
  ],
  "DynamoDB::GlobalTable": ["Table"],
  "SNS::Topic": ["Topic"],
  "SQS::Queue": [
    "Queue",
    (queue) => ({
      url: queue.ref,
      visibilityTimeoutSeconds: queue.visibilityTimeout,
      messageRetentionSeconds: queue.messageRetentionPeriod,
      redrivePolicy: JSON.stringify(queue.redrivePolicy),
    }),
  ],
  "Lambda::Function": ["Function", ({ environment }) => ({ environment: { value: environment } })],
  "Lambda::EventSourceMapping": [
    "",
    ({ ref, functionName, destinationConfig }) => ({
      uuid: ref,
      functionName: arnOf(functionName),
      destinationConfig: destinationConfig && {
        onFailure: { destinationArn: destinationConfig.onFailure.destination },
      },
    }),
  ],
  "Events::Rule": ["Schedule", ({ targets }) => ({ target: targets[0] })],
  "CloudWatch::Alarm": [
    "",
    ({ dimensions }) => ({ dimensions: Object.fromEntries(dimensions.map(({ name, value }) => [name, value])) }),
  ],
  "IAM::Policy": [
    "",
    ({ policyDocument }) => {
      const statements = policyDocument.statement.map(({ action, resource }) => ({
        actions: [action].flat(),
        resources: [resource].flat(),
      }));
      return { inlinePolicies: [{ policy: JSON.stringify(statements) }] };
    },
  ],
};

/**
 * Reads a CloudFormation template as if it had been deployed, into the names and shapes of a deployment by SST.
 * The account holds the `secrets` and the `existingTables` beforehand.
 */
export function readTemplate(template, { secrets = {}, existingTables = {} } = {}) {
  const physicalName = (id: string) => `Shop-${id}-RANDOM`;
  const refOf = (id: string) =>
    template.Resources[id].Type === "AWS::SNS::Topic"
      ? arnOf(physicalName(id))
      : template.Resources[id].Type === "AWS::SQS::Queue"
        ? `https://sqs.example/${physicalName(id)}`
        : physicalName(id);

  function resolve(value, key = "") {
    if (typeof value === "string") {
      return value.replace(/{{resolve:secretsmanager:([^:]+):.*?}}/g, (_, name) => secrets[name]);
    }
    if (typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map((element) => resolve(element));
    if (value.Ref) return PSEUDO[value.Ref] ?? refOf(value.Ref);
    if (value["Fn::Join"]) return resolve(value["Fn::Join"][1]).join(value["Fn::Join"][0]);
    if (value["Fn::Sub"]) return value["Fn::Sub"];
    if (value["Fn::GetAtt"]) {
      const [id, attribute] = value["Fn::GetAtt"];
      const name = physicalName(id);
      return { Arn: arnOf(name), StreamArn: arnOf(`${name}/stream/2027`), QueueName: name }[attribute];
    }
    const rename = key === "Variables" ? String : lowerFirst;
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [rename(name), resolve(inner, name)]));
  }

  const created = Object.entries(template.Resources).map(([id, { Type, Properties = {}, Metadata }]) => {
    const [suffix = "", respell] = kinds[Type.replace("AWS::", "")] ?? [];
    const path = Metadata["aws:cdk:path"]
      .replace(/^\w+\/|\/Resource$/g, "")
      .replace("ServiceRole/DefaultPolicy", "Role");
    const state = { ...resolve(Properties), ref: refOf(id), name: physicalName(id), arn: arnOf(physicalName(id)) };
    const type = Type.replace("::Alarm", "::MetricAlarm");
    return { type, name: path.replaceAll("/", "") + suffix, state: { ...state, ...respell?.(state) } };
  });
  const existing = Object.entries(existingTables).map(([name, tableName]) => ({
    type: "AWS::DynamoDB::Table",
    name,
    state: { name: tableName, arn: arnOf(tableName) },
  }));
  return inventory([...created, ...existing]);
}
