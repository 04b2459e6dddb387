import type { EventSourceMappingConfiguration } from "@aws-sdk/client-lambda";
import { type Diagnosis, failed, ok, skipped, warning } from "../../cache/src/admin/index.ts";
import { describeHandler, streamMapping } from "../../cache/src/wiring.ts";
import type { DescribedTable } from "./described-table.ts";
import type { Stage } from "./stage.ts";

/** A function that reads the stream and has the stage's namespace. */
interface Reader {
  readonly mapping: EventSourceMappingConfiguration;
  readonly description: string;
}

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

/**
 * An app's own functions may read the stream with the cache's settings, as the catalog's upkeep does. Their health says
 * nothing of the stream function's.
 */
function judgeReaders(readers: readonly Reader[]): Diagnosis | undefined {
  const known = readers.filter(({ description }) => description.startsWith(describeHandler("stream")));
  const diagnoses = (known.length > 0 ? known : readers).map(({ mapping }) => judge(mapping));
  const fault = diagnoses.find(({ status }) => status !== "ok");
  if (!fault) return diagnoses[0];
  if (diagnoses.every(({ status }) => status === fault.status)) return fault;
  return warning(`${fault.detail}. That matters only if it is the one that runs the cache's stream handler`);
}

/** Asks Lambda, since only a write to the table could show the wiring by its effect. */
export async function checkStreamWiring(stage: Stage, table: DescribedTable): Promise<Diagnosis> {
  const { endpoints, namespace } = stage.target;
  if (!table.streamed) return skipped("the table has no stream");
  if (endpoints.dynamo && !endpoints.lambda)
    return skipped("DynamoDB has an endpoint of its own, and no Lambda API is beside it");
  const sdk = await import("@aws-sdk/client-lambda").catch(() => undefined);
  if (!sdk) return skipped("install @aws-sdk/client-lambda to check it");

  const client = new sdk.LambdaClient(stage.awsSettings("lambda"));
  try {
    const readers: Reader[] = [];
    const pages = sdk.paginateListEventSourceMappings(
      { client },
      { EventSourceArn: table.description.LatestStreamArn },
    );
    let others = 0;
    for await (const { EventSourceMappings = [] } of pages) {
      for (const mapping of EventSourceMappings) {
        // Another stage, or another application, may read the same stream.
        const { Environment, Description: description = "" } = await client.send(
          new sdk.GetFunctionConfigurationCommand({ FunctionName: mapping.FunctionArn }),
        );
        if (Environment?.Variables?.UNSTALE_NAMESPACE?.trim() === namespace) readers.push({ mapping, description });
        else others++;
      }
    }
    const diagnosis = judgeReaders(readers);
    if (diagnosis) return diagnosis;
    if (others === 0) return failed("no function reads the table's stream");
    return warning(`no function that reads the stream has UNSTALE_NAMESPACE=${namespace}. Is it set in code?`);
  } finally {
    client.destroy();
  }
}
