import {
  checkClocks,
  checkFullBatch,
  checkReadsByHash,
  checkRetries,
  checkScripts,
  type Diagnosis,
  failed,
  ok,
  skipped,
  surveyFleet,
} from "../../../cache/src/admin/index.ts";
import { type Duration, parseDuration } from "../../../cache/src/index.ts";
import { DescribedTable } from "../described-table.ts";
import { columns, count, explain, type Outcome, UsageError } from "../outcome.ts";
import { Api } from "../smoke/api.ts";
import { tryIndexLag } from "../smoke/index-lag.ts";
import { type Site, TrialProduct } from "../smoke/product.ts";
import { Readers } from "../smoke/readers.ts";
import {
  judgeRedisInUse,
  tryHotReads,
  tryIdleContainers,
  tryOutsideWrite,
  tryReservations,
  tryWrites,
} from "../smoke/trials.ts";
import type { Stage } from "../stage.ts";
import { isLocal } from "../target.ts";
import { attempt, describeFleet } from "./doctor.ts";

interface SmokeOptions {
  readonly readers: number;
  readonly writes: number;
  readonly wait: Duration;
}

type Step = readonly [assumption: string, run: () => Diagnosis | Promise<Diagnosis>];
type Finding = Diagnosis & { readonly assumption: string };

const VERDICTS = { ok: "confirmed", warning: "not confirmed", skipped: "not confirmed", failed: "FAILED" } as const;

/** Each would take a fault that no command should cause in a live stage. */
const BEYOND_REACH: readonly Finding[] = [
  {
    assumption: "a failover of Redis loses no write",
    ...skipped("it takes a failover; the audit finds what one leaves"),
  },
  { assumption: "clocks run at about the same rate", ...skipped("the containers' clocks cannot be read from here") },
  { assumption: "writes succeed while Redis is down", ...skipped("it takes an outage") },
];

/** Stops at the first failure, since the trials build on each other. */
async function inTurn(stage: Stage, steps: readonly Step[], signal: AbortSignal): Promise<Finding[]> {
  const progress = stage.terminal.progress("Trying the API", steps.length);
  const findings: Finding[] = [];
  for (const [assumption, run] of steps) {
    const stopped = signal.aborted || findings.some(({ status }) => status === "failed");
    const diagnosis = stopped ? skipped("not tried") : await attempt(run);
    findings.push({ assumption, ...(signal.aborted && !stopped ? skipped("interrupted") : diagnosis) });
    progress(findings.length);
  }
  return findings;
}

async function removeAll(products: readonly TrialProduct[]): Promise<Finding> {
  const written = products.filter(({ version }) => version > 0);
  const removals = written.map((product) =>
    product.remove().then(
      () => [],
      (error) => [`delete the product ${product.id} yourself (${explain(error)})`],
    ),
  );
  const left = (await Promise.all(removals)).flat();
  const diagnosis = left.length > 0 ? failed(left.join("; ")) : ok(`${count(written.length, "product")} deleted`);
  return { assumption: "no test product is left", ...diagnosis };
}

async function tryApi(stage: Stage, site: Site, options: SmokeOptions, signal: AbortSignal): Promise<Finding[]> {
  const products: TrialProduct[] = [];
  function newProduct(): TrialProduct {
    const product = new TrialProduct(site);
    products.push(product);
    return product;
  }
  const readers = new Readers(options.readers, signal);
  const trial = { api: site.api, readers, newProduct, writes: options.writes, waitMs: parseDuration(options.wait) };
  const product = newProduct();
  const steps: Step[] = [
    ["a hot read costs no round trip", () => tryHotReads(trial, product)],
    ["a read sees every write that has returned", () => tryWrites(trial, product)],
    ["the functions reach Redis", () => judgeRedisInUse(site.api)],
    ["a frozen container's lease runs out", () => tryIdleContainers(trial, product)],
    ["a global index lags less than 3 s", () => tryIndexLag(site, product, trial.waitMs)],
    ["the stream brings an outside write", () => tryOutsideWrite(trial)],
    ["reservations are exact", () => tryReservations(trial, product)],
  ];
  return [...(await inTurn(stage, steps, signal)), await removeAll(products)];
}

/** Those of the doctor's checks that test what is assumed of the services. They come last, so as not to slow the API. */
async function tryServices(stage: Stage, { wait }: SmokeOptions, interrupted: boolean): Promise<Finding[]> {
  const steps: Step[] = [
    ["a script sent by hash runs on the primary", () => checkReadsByHash(stage.options)],
    ["Redis takes a full-size batch", () => checkFullBatch(stage.options)],
    ["the shards' clocks agree", () => checkClocks(stage.options)],
    ["a lock has one holder", () => checkScripts(stage.options)],
    ["containers agree on shards and control table", async () => describeFleet(await surveyFleet(stage.options))],
    ["the retry queue is read", async () => checkRetries(await surveyFleet(stage.options), parseDuration(wait))],
  ];
  const obstacle = interrupted ? "not tried" : !stage.target.redisToken && "set UPSTASH_REDIS_REST_TOKEN to try it";
  const progress = stage.terminal.progress("Trying the services", steps.length);
  const findings: Finding[] = [];
  for (const [assumption, run] of steps) {
    findings.push({ assumption, ...(obstacle ? skipped(obstacle) : await attempt(run)) });
    progress(findings.length);
  }
  return findings;
}

function report(api: Api, findings: readonly Finding[], interrupted: boolean): Outcome {
  const withVerdicts = findings.map(({ assumption, status, detail }) => ({
    assumption,
    verdict: VERDICTS[status],
    detail,
  }));
  const total = (wanted: string) => withVerdicts.filter(({ verdict }) => verdict === wanted).length;
  const passed = !interrupted && total("FAILED") === 0;
  const summary =
    `${interrupted ? "Interrupted" : passed ? "Passed" : "Failed"} on ${count(api.containers.size, "container")}: ` +
    `${total("confirmed")} confirmed, ${total("not confirmed")} not confirmed, ${total("FAILED")} failed.`;
  const verdicts = columns(withVerdicts.map(({ verdict, assumption, detail }) => [verdict, assumption, detail]));
  return {
    data: {
      passed,
      interrupted,
      containers: api.containers.size,
      latencies: api.latencies.rows,
      findings: withVerdicts,
    },
    lines: [...api.latencies.lines, "", ...verdicts, "", summary],
    failed: !passed,
  };
}

export async function smoke(stage: Stage, options: SmokeOptions): Promise<Outcome> {
  const api = new Api(stage.target);
  if (!stage.target.table) throw new UsageError(`No products table is named in ${stage.target.from}.`);
  const site = { api, dynamo: stage.dynamo, table: await DescribedTable.of(stage, {}) };
  await api.checkAccess(new TrialProduct(site).id);
  if (!isLocal(stage.target)) {
    await stage.terminal.confirm(`Try ${stage.name}? Two test products will be in its catalog for about a minute.`);
  }
  const { result, interrupted } = await stage.terminal.catchingInterrupts((signal) =>
    tryApi(stage, site, options, signal),
  );
  return report(api, [...result, ...(await tryServices(stage, options, interrupted)), ...BEYOND_REACH], interrupted);
}
