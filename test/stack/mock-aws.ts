import type { runtime } from "@pulumi/pulumi";

export const REGION = process.env.MOCK_REGION ?? "eu-west-1";
const ACCOUNT = "123456789012";

const usableTable = {
  hashKey: "id",
  rangeKey: "",
  attributes: [{ name: "id", type: "S" }],
  globalSecondaryIndexes: [{ name: "byUpdateTime" }, { name: "byCategory" }],
  streamEnabled: true,
};

/** The tables that the account has before a deployment. */
const existingTables = {
  customers: usableTable,
  catalog: usableTable,
  shop: { ...usableTable, hashKey: "pk", attributes: [{ name: "pk", type: "S" }], globalSecondaryIndexes: [] },
  unfit: { hashKey: "id", attributes: [{ name: "id", type: "N" }], globalSecondaryIndexes: [], streamEnabled: false },
};

const arn = (service: string, resource: string) => `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;

/** What a provider would add to a resource's inputs. */
export function outputsOf({ type, name: logicalName, id, inputs }: runtime.MockResourceArgs): object {
  const name = id || inputs.name || logicalName;
  switch (type) {
    case "aws:dynamodb/table:Table": {
      const table = arn("dynamodb", `table/${name}`);
      return { ...(id && existingTables[id]), name, arn: table, streamArn: `${table}/stream/2027` };
    }
    case "aws:sqs/queue:Queue":
      return { arn: arn("sqs", name), url: `https://sqs.example/${name}` };
    case "aws:lambda/function:Function":
      return { arn: arn("lambda", `function:${name}`) };
    case "aws:lambda/eventSourceMapping:EventSourceMapping":
      return { arn: arn("lambda", `event-source-mapping:${name}`), uuid: `${name}-uuid` };
    case "aws:apigatewayv2/api:Api":
      return { apiEndpoint: "https://gateway.example", executionArn: arn("execute-api", name) };
    case "aws:apigatewayv2/domainName:DomainName":
      return { domainNameConfiguration: { ...inputs.domainNameConfiguration, targetDomainName: "target.example" } };
    case "aws:acm/certificate:Certificate": {
      const record = { resourceRecordType: "CNAME", resourceRecordName: "proof.example", resourceRecordValue: "proof" };
      return { arn: arn("acm", name), domainValidationOptions: [record] };
    }
    case "random:index/randomBytes:RandomBytes":
      return { base64: "a2V5" };
    case "upstash:index/redisDatabase:RedisDatabase":
      if (!inputs.budget) return { endpoint: "created.upstash.example", restToken: "created-redis-token" };
      return { endpoint: `bare-${name.toLowerCase()}`, restToken: `${name}-redis-token`.padEnd(100, "=") };
    default:
      return { arn: arn(type.split(/[:/]/)[1], name) };
  }
}

export function answerCall({ token, inputs }: runtime.MockCallArgs): object {
  switch (token) {
    case "aws:iam/getPolicyDocument:getPolicyDocument":
      return { ...inputs, json: JSON.stringify(inputs.statements) };
    case "aws:index/getRegion:getRegion":
      return { region: REGION };
    case "aws:index/getPartition:getPartition":
      return { partition: "aws" };
    case "aws:index/getCallerIdentity:getCallerIdentity":
      return { accountId: ACCOUNT };
    default:
      // Pulumi reports a failed call by its `details`.
      throw { details: `No mock answers ${token}` };
  }
}
