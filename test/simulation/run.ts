import { parseArgs } from "node:util";
import { ProgressBar } from "../../packages/cli/src/progress-bar.ts";
import { RedisServer } from "../../packages/local/src/redis/server.ts";
import { unstaleApp } from "./app.ts";
import { loadLibrary } from "./library.ts";
import { MUTANTS } from "./mutants/all.ts";
import { scenarioFor } from "./scenario.ts";
import { simulate } from "./simulate.ts";

const USAGE = `Usage: npm run simulate -- [options]

  --reads N        run seed after seed until N reads are checked (default 200000)
  --from N         the first of those seeds (default: a random one)
  --seed N         replay one seed
  --trace          with --seed, print all that happens
  --mutant NAME    remove one guard from the library, which should fail the run
  --guard NAME     keep the library whole, under the conditions that catch that mutant
  --scenario JSON  fix parts of what a seed chooses, such as '{"filter":false}'

Mutants: ${Object.keys(MUTANTS).join(", ")}`;

function refuse(problem: string): never {
  console.error(`${problem}\n\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const text = { type: "string" } as const;
  const flag = { type: "boolean" } as const;
  try {
    return parseArgs({
      options: {
        reads: text,
        from: text,
        seed: text,
        mutant: text,
        guard: text,
        scenario: text,
        trace: flag,
        help: flag,
      },
    }).values;
  } catch (error) {
    return refuse(error.message);
  }
}

const options = readOptions();
if (options.help) {
  console.log(USAGE);
  process.exit(0);
}

function wholeNumber(name: "reads" | "from" | "seed"): number | undefined {
  const text = options[name]?.replace(/[,_\s]/g, "");
  if (text === undefined) return undefined;
  if (text === "" || !Number.isSafeInteger(Number(text)) || Number(text) < 0)
    refuse(`--${name} must be a whole number`);
  return Number(text);
}

function readScenario(): object {
  try {
    const parts = JSON.parse(options.scenario ?? "{}");
    const unknown = Object.keys(parts).find((name) => !Object.hasOwn(scenarioFor(0), name));
    return unknown === undefined ? parts : refuse(`A scenario has no ${unknown}`);
  } catch (error) {
    return refuse(`--scenario must be a JSON object: ${error.message}`);
  }
}

const guard = options.mutant ?? options.guard;
if (guard !== undefined && !Object.hasOwn(MUTANTS, guard)) refuse(`There is no mutant named ${guard}`);
const { edit, focus: conditions, story = simulate } = guard ? MUTANTS[guard] : {};
const focus = { ...conditions, ...readScenario() };
const only = wholeNumber("seed");
const wanted = wholeNumber("reads") ?? 200_000;
const first = only ?? wholeNumber("from") ?? Math.floor(Math.random() * 1e9);
const deploy = unstaleApp(await loadLibrary(options.mutant ? edit : undefined));
const server = await RedisServer.start();

const totals: Record<string, number> = { reads: 0 };
const startedAt = performance.now();
let seed = first;
let violation: string | undefined;
const bar = only === undefined ? new ProgressBar(process.stderr, "Reads", wanted) : undefined;
if (only !== undefined) console.log(scenarioFor(seed, focus));
try {
  for (; ; seed++) {
    const world = await story({ server, deploy, seed, focus, print: options.trace ? console.log : undefined });
    for (const [what, count] of Object.entries(world.tally)) totals[what] = (totals[what] ?? 0) + count;
    violation = world.violation;
    bar?.show(totals.reads, `Reads up to seed ${seed}`);
    if (violation || only !== undefined || totals.reads >= wanted) break;
  }
} catch (cause) {
  throw new Error(`Seed ${seed} crashed`, { cause });
} finally {
  bar?.end();
  await server.kill();
}

for (const what of Object.keys(totals).sort())
  console.log(`${totals[what].toLocaleString("en").padStart(12)}  ${what}`);
const seconds = Math.round((performance.now() - startedAt) / 1000);
console.log(`\nSeeds ${first} to ${seed}: ${totals.reads.toLocaleString("en")} reads checked in ${seconds} s.`);
if (violation) {
  const variant = (["mutant", "guard", "scenario"] as const)
    .map((name) => (options[name] ? ` --${name} '${options[name]}'` : ""))
    .join("");
  console.log(`FAILED: ${violation}\nReplay it: npm run simulate -- --seed ${seed}${variant} --trace`);
  process.exitCode = 1;
} else {
  console.log("0 stale reads, and nothing else violated.");
}
