import type { EventSourceMappingConfiguration } from "@aws-sdk/client-lambda";
import { type Diagnosis, failed, ok, skipped, warning } from "../../cache/src/admin/index.ts";
import { streamMapping } from "../../cache/src/wiring.ts";
import type { DescribedTable } from "./described-table.ts";
import type { Stage } from "./stage.ts";

function judge(mapping: EventSourceMappingConfiguration): Diagnosis {
  const name = mapping.FunctionArn?.split(":")[6];
  const faults = [
    mapping.State !== "Enabled" && `is ${mapping.State}`,
    mapping.LastProcessingResult?.startsWith("PROBLEM") && `last reported "${mapping.LastProcessingResult}"`,
    !mapping.FunctionResponseTypes?.includes("ReportBatchItemFailures") && "lacks ReportBatchItemFailures",
    mapping.FilterCriteria?.Filters?.length && "filters out some records",
  ].filter(Boolean);
  if (faults.length > 0) return failed(`the mapping to ${name} ${faults.join(", and ")}`);
  const risks = [
    mapping.StartingPosition !== streamMapping.startingPosition && `starts at ${mapping.StartingPosition}`,
    !mapping.DestinationConfig?.OnFailure?.Destination && "has no on-failure destination",
    mapping.MaximumBatchingWindowInSeconds && "has a batching window",
  ].filter(Boolean);
  return risks.length > 0 ? warning(`the mapping to ${name} ${risks.join(", and ")}`) : ok(`${name} reads the stream`);
}

/** Asks Lambda, since only a write to the table could show the wiring by its effect. */
export async function checkStreamWiring(stage: Stage, { description, streamed }: DescribedTable): Promise<Diagnosis> {
  const { endpoints, namespace } = stage.target;
  if (!streamed) return skipped("the table has no stream");
  if (endpoints.dynamo && !endpoints.lambda)
    return skipped("DynamoDB has an endpoint of its own, and no Lambda API is beside it");
  const sdk = await import("@aws-sdk/client-lambda").catch(() => undefined);
  if (!sdk) return skipped("install @aws-sdk/client-lambda to check it");

  const client = new sdk.LambdaClient(stage.awsSettings("lambda"));
  try {
    const diagnoses: Diagnosis[] = [];
    const pages = sdk.paginateListEventSourceMappings({ client }, { EventSourceArn: description.LatestStreamArn });
    let others = 0;
    for await (const { EventSourceMappings = [] } of pages) {
      for (const mapping of EventSourceMappings) {
        // Another stage, or another application, may read the same stream.
        const { Environment } = await client.send(
          new sdk.GetFunctionConfigurationCommand({ FunctionName: mapping.FunctionArn }),
        );
        if (Environment?.Variables?.UNSTALE_NAMESPACE?.trim() === namespace) diagnoses.push(judge(mapping));
        else others++;
      }
    }
    const best = diagnoses.find(({ status }) => status === "ok") ?? diagnoses[0];
    if (best) return best;
    if (others === 0) return failed("no function reads the table's stream");
    return warning(`no function that reads the stream has UNSTALE_NAMESPACE=${namespace}. Is it set in code?`);
  } finally {
    client.destroy();
  }
}
