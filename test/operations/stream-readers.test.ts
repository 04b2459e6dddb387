import { expect, onTestFinished, test } from "vitest";
import { describeHandler, streamMapping } from "../../packages/cache/src/wiring.ts";
import { Stage } from "../../packages/cli/src/stage.ts";
import { checkStreamWiring } from "../../packages/cli/src/stream-wiring.ts";
import { listen } from "../../packages/local/src/http.ts";

const mappingTo = (name, State = "Enabled") => ({
  FunctionArn: `arn:aws:lambda:eu-west-1:1:function:${name}`,
  State,
  StartingPosition: streamMapping.startingPosition,
  FunctionResponseTypes: streamMapping.functionResponseTypes,
  DestinationConfig: { OnFailure: { Destination: "arn:aws:sqs:eu-west-1:1:retries" } },
});

// All have the cache's settings. Only "stream" was made by addCache or the construct.
test.each([
  [/^failed: the mapping to stream is Disabled/, [mappingTo("upkeep"), mappingTo("stream", "Disabled")]],
  [/^ok: stream reads/, [mappingTo("upkeep", "Disabled"), mappingTo("stream")]],
  [/^warning: the mapping to own is Disabled/, [mappingTo("upkeep"), mappingTo("own", "Disabled")]],
  [/^failed: /, [mappingTo("upkeep", "Disabled"), mappingTo("own", "Disabled")]],
])("of two readers of a stream, the doctor says %s", async (verdict, EventSourceMappings) => {
  const lambda = await listen({ maxBytes: 1000 }, async ({ url }, _body, response) => {
    const Description = url.includes("stream") ? `${describeHandler("stream")} shop-dev-Cache` : "";
    const configuration = { Description, Environment: { Variables: { UNSTALE_NAMESPACE: "shop" } } };
    response.end(JSON.stringify(url.includes("mappings") ? { EventSourceMappings } : configuration));
  });
  onTestFinished(() => lambda.close());
  const stage = new Stage({
    namespace: "shop",
    region: "eu-west-1",
    credentials: { accessKeyId: "local", secretAccessKey: "local" },
    endpoints: { dynamo: lambda.url, sqs: lambda.url, lambda: lambda.url },
  });
  onTestFinished(() => stage.close());

  const { status, detail } = await checkStreamWiring(stage, { streamed: true, description: {} });

  expect(`${status}: ${detail}`).toMatch(verdict);
});
