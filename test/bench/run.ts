import { existsSync } from "node:fs";
import { Command } from "commander";
import { formatTable, type Report } from "./harness/report.ts";
import { measureTopic } from "./harness/topic.ts";

/** The modules under topics/, in the order of the docs. */
const TOPICS = [
  "memory",
  "pages",
  "steady",
  "hot-set",
  "idle",
  "redis",
  "writes",
  "races",
  "outage",
  "attach",
  "invalidation",
  "hot-keys",
  "absent",
  "floods",
  "retention",
  "scale",
  "ceiling",
  "shards",
  "api",
  "bundle",
  "stock",
  "locks",
  "cost",
];

const program = new Command("npm run bench --")
  .description("Measures unstale beside its peers")
  .argument("[traces...]", "gzipped access traces, one id a line")
  .option("--only <topics...>", `run only these, parted by spaces or commas: ${TOPICS.join(", ")}`)
  .option("--write", "also write the tables and charts under docs/")
  .parse();
const { only: named = TOPICS, write } = program.opts();
const only: string[] = named.flatMap((names: string) => names.split(","));
for (const topic of only) if (!TOPICS.includes(topic)) program.error(`There is no topic "${topic}"; see --help`);
for (const path of program.args) if (!existsSync(path)) program.error(`There is no trace at ${path}`);

const pages = write ? await import("./harness/publish.ts") : undefined;
const failed: string[] = [];
for (const topic of only) {
  const startedAt = performance.now();
  const report: Report | undefined = await measureTopic(topic, program.args).catch(() => undefined);
  console.log(`## ${topic} (${Math.round((performance.now() - startedAt) / 1000)} s)\n`);
  console.log(report ? report.tables.map(formatTable).join("\n") : "It failed, or ran out of time.\n");
  if (!report) failed.push(topic);
  pages?.publish(topic, report);
}
if (failed.length > 0) program.error(`To repeat what failed, add: --only ${failed.join(",")}`);
