import {
  Bypass,
  checkAnswers,
  checkClocks,
  checkFullBatch,
  checkPromise,
  checkReadsByHash,
  checkRetries,
  checkScripts,
  type Diagnosis,
  type Fleet,
  failed,
  ok,
  resolveSettings,
  skipped,
  surveyFleet,
  warning,
} from "../../../cache/src/admin/index.ts";
import { type Duration, parseDuration } from "../../../cache/src/index.ts";
import { supportTable } from "../../../cache/src/wiring.ts";
import { DescribedTable, type TableOption } from "../described-table.ts";
import { columns, count, explain, type Outcome } from "../outcome.ts";
import { deadLetterQueueUrl, queueAttributes } from "../queues.ts";
import type { Stage } from "../stage.ts";
import { checkStreamWiring } from "../stream-wiring.ts";

type Check = readonly [name: string, run: () => Diagnosis | Promise<Diagnosis>, ...needs: string[]];

export function describeFleet({ unseen, trustMs, longestLeaseMs }: Fleet): Diagnosis {
  if (unseen) return warning("no container has used this namespace in this Redis");
  const terms = [trustMs && `; trust ${trustMs}ms`, longestLeaseMs && `; longest lease ${longestLeaseMs}ms`];
  return ok(`no container is known to have other shards or another control table${terms.filter(Boolean).join("")}`);
}

async function checkControlTable(stage: Stage): Promise<Diagnosis> {
  if (!stage.target.controlTable) return warning("there is none, so writes fail while Redis is unreachable");
  const { name, keys } = await DescribedTable.of(stage, { table: stage.target.controlTable });
  if (keys.names.join() !== supportTable.partitionKey) {
    return failed(`${name} must have the partition key "${supportTable.partitionKey}" and no sort key`);
  }
  const bypassed = await new Bypass(stage.optionsWithoutRedis).isOn();
  return bypassed ? warning("the bypass is on: reads go to the table") : ok(`${name} is readable`);
}

async function checkQueues(stage: Stage): Promise<Diagnosis> {
  const { retryQueueUrl } = stage.target;
  if (!retryQueueUrl) return warning("there is no retry queue, so nothing is invalidated a second time");
  const retries = await queueAttributes(stage, retryQueueUrl);
  if (!retries.RedrivePolicy) return warning("the retry queue has no dead-letter queue");
  const dead = Number((await queueAttributes(stage, await deadLetterQueueUrl(stage))).ApproximateNumberOfMessages);
  const depths = `${count(Number(retries.ApproximateNumberOfMessages), "message")} waiting, ${count(dead, "dead letter")}`;
  return dead > 0 ? warning(`${depths}. See \`unstale dlq list\``) : ok(depths);
}

function checkTable({ name, keys, description: { StreamSpecification: stream } }: DescribedTable): Diagnosis {
  if (!stream?.StreamEnabled)
    return warning(`${name} has no stream, so writes from outside show only when entries expire`);
  return ok(`${name} has the key ${keys.names.join(", ")} and a ${stream.StreamViewType} stream`);
}

export async function attempt(run: Check[1]): Promise<Diagnosis> {
  try {
    return await run();
  } catch (error) {
    return failed(explain(error));
  }
}

export async function doctor(stage: Stage, options: TableOption & { wait: Duration }): Promise<Outcome> {
  let table: Promise<DescribedTable> | undefined;
  const withTable = (check: (table: DescribedTable) => Diagnosis | Promise<Diagnosis>) => () => {
    if ((options.table ?? stage.target.table) === undefined) return skipped("name a table with --table");
    table ??= DescribedTable.of(stage, options);
    return table.then(check);
  };
  let fleet: Promise<Fleet> | undefined;
  const withFleet = (check: (fleet: Fleet) => Diagnosis | Promise<Diagnosis>) => () => {
    fleet ??= surveyFleet(stage.options);
    return fleet.then(check);
  };
  const checks: Check[] = [
    [
      "settings",
      () => ok(`namespace "${resolveSettings(stage.optionsWithoutRedis).namespace}", from ${stage.target.from}`),
    ],
    ["redis", () => checkAnswers(stage.options), "settings"],
    ["scripts", () => checkScripts(stage.options), "redis"],
    ["reads by hash", () => checkReadsByHash(stage.options), "redis"],
    ["full batch", () => checkFullBatch(stage.options), "redis"],
    ["clocks", () => checkClocks(stage.options), "redis"],
    ["control table", () => checkControlTable(stage), "settings"],
    ["fleet", withFleet(describeFleet), "redis", "control table"],
    ["queues", () => checkQueues(stage)],
    ["table", withTable(checkTable)],
    ["stream wiring", withTable((described) => checkStreamWiring(stage, described)), "table"],
    ["write then read", withFleet(checkPromise), "fleet"],
    ["retry handler", withFleet((found) => checkRetries(found, parseDuration(options.wait))), "fleet", "queues"],
  ];

  const progress = stage.terminal.progress("Checking", checks.length);
  const results: (Diagnosis & { name: string })[] = [];
  /** For each check that did not pass, the failed one that it comes down to. */
  const obstacles = new Map<string, string>();
  for (const [name, run, ...needs] of checks) {
    const obstacle = needs.map((need) => obstacles.get(need)).find(Boolean);
    const diagnosis = obstacle ? skipped(`it needs "${obstacle}" to pass`) : await attempt(run);
    if (obstacle || diagnosis.status === "failed") obstacles.set(name, obstacle ?? name);
    results.push({ name, ...diagnosis });
    progress(results.length);
  }
  const healthy = results.every(({ status }) => status !== "failed");
  const lines = columns(results.map(({ name, status, detail }) => [status, name, detail]));
  return { data: { healthy, checks: results }, lines, failed: !healthy };
}
