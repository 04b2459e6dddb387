/** `npm run stress` */
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { parseDuration } from "unstale";
import { type Cloud, startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { keepDoing } from "../../packages/demo/src/traffic/load.ts";
import { columns, runCommand, whole, withBar } from "../../packages/demo/src/traffic/terminal.ts";
import { spawnTethered } from "../../packages/local/src/child.ts";
import { startAll } from "../../packages/local/src/lifetime.ts";
import { growthOf } from "./growth.ts";
import { sendHostileInput } from "./hostile.ts";
import { prepareLoad } from "./load.ts";

const USAGE = `Usage: npm run stress -- [--duration 10m] [--rate 100]

  --duration  how long the mixed load lasts, a minute or more
  --rate      the most requests a second to the API`;

const CONTAINERS = 4;
const HEAP_CAP_MB = 96;
/** Without the second cap V8 goes on enlarging its nursery for minutes, which looks like a leak. */
const HEAP_CAP = `--max-old-space-size=${HEAP_CAP_MB} --max-semi-space-size=8`;
const SERVER = "server";

function readOptions(): { durationMs: number; perSecond: number } {
  try {
    const options = { duration: { type: "string", default: "10m" }, rate: { type: "string", default: "100" } } as const;
    const { duration, rate } = parseArgs({ options }).values;
    const durationMs = parseDuration(duration, "--duration");
    if (durationMs < 60_000) throw new Error("--duration is too short to show a trend");
    if (!(Number(rate) >= CONTAINERS)) throw new Error(`--rate must be a number from ${CONTAINERS}`);
    return { durationMs, perSecond: Number(rate) };
  } catch (error) {
    throw new Error(`${error.message}\n\n${USAGE}`);
  }
}

/** The process has to end by itself once it has closed its cache, which a leaked handle would prevent. */
async function runServer({ services }: Cloud, env: object, signal: AbortSignal) {
  const table = await services.createTable({ fields: { id: "string" }, primaryIndex: { hashKey: "id" } });
  const args = ["--conditions=unstale-source", join(import.meta.dirname, "library-process.ts"), table];
  const child = spawnTethered(process.execPath, args, {
    env: { ...services.envFor(SERVER), ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  signal.addEventListener("abort", () => {
    child.kill();
    setTimeout(() => child.kill("SIGKILL"), 20_000).unref();
  });
  const [output, [code, killedBy]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  return code === 0 ? JSON.parse(output) : { reads: 0, failures: [`it ended with ${killedBy ?? `code ${code}`}`] };
}

/** Prints each process's growth, and returns what is wrong with it. */
function judgeGrowth(folder: string, names: string[], startedAt: number, durationMs: number): string[] {
  const judged = names.map((name) => {
    const file = join(folder, name);
    const lines = existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
    const samples = lines.map((line) => JSON.parse(line));
    return { name, ...growthOf(samples, startedAt, durationMs) };
  });
  const rows = judged.map(({ name, early, late, mostDescriptors }) => {
    const change = (key: string, digits = 0) => `${early[key].toFixed(digits)} to ${late[key].toFixed(digits)}`;
    return [name, change("heldMb", 1), change("residentMb"), change("descriptors"), mostDescriptors];
  });
  console.log(
    `${columns([["from the 2nd quarter to the 4th", "held MB", "resident MB", "sockets and files", "at most"], ...rows])}\n`,
  );
  return judged.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`));
}

async function stress({ durationMs, perSecond }, onStop): Promise<string[]> {
  const folder = mkdtempSync(join(tmpdir(), "unstale-stress-"));
  onStop(() => rmSync(folder, { recursive: true }));
  const env = {
    STRESS_SAMPLES: folder,
    NODE_OPTIONS: `--expose-gc ${HEAP_CAP} --import=${import.meta.resolve("./probe.js")}`,
  };
  const crashes: string[] = [];
  const cloud = await startCloud({
    env: { ...env, RATE_LIMIT: "20/1s", KEY_RATE_LIMIT: `${Math.ceil(1000 + 2 * perSecond)}/1s` },
    maxContainers: CONTAINERS,
    // A scheduled function rightly throws when a mishap takes Redis away.
    onError: (error) => /Redis is unavailable/.test(String(error)) || crashes.push(String(error)),
  });
  onStop(cloud.stop);
  const runLoad = await prepareLoad(cloud, perSecond, durationMs);

  const startedAt = Date.now();
  const signal = AbortSignal.timeout(durationMs);
  const [api, server] = await withBar("Seconds of load", Math.ceil(durationMs / 1000), (advance) =>
    Promise.all([runLoad(signal), runServer(cloud, env, signal), keepDoing(1, signal, advance)]),
  );
  console.log(`
API      ${whole(api.reads)} checked reads, ${whole(api.writes)} writes, ${api.stale} stale, ${api.failed} failed
${SERVER}   ${whole(server.reads)} reads through the library, ${server.failures.length} failed calls
Every process has a heap of at most ${HEAP_CAP_MB} MB.
`);
  const watched = [SERVER, ...cloud.functions.api.names, "stream-1", "retry-1"];
  const growth = judgeGrowth(folder, watched, startedAt, durationMs);

  const refusals = await sendHostileInput(cloud);
  console.log(
    `${columns([["input", "answer", "ms"], ...refusals.map(({ input, answer, ms }) => [input, answer, ms])])}\n`,
  );
  return [
    ...api.examples,
    ...server.failures.map((failure) => `${SERVER}: ${failure}`),
    ...crashes,
    ...growth,
    ...refusals.filter(({ ok }) => !ok).map(({ input }) => `${input} was not refused quickly and properly`),
  ];
}

await runCommand(async () => {
  const options = readOptions();
  const { problems, stop } = await startAll(async (onStop) => ({ problems: await stress(options, onStop) }));
  await stop();
  for (const problem of new Set(problems)) console.log(`FAILED: ${problem}`);
  if (problems.length === 0) console.log("Memory stayed flat, no socket leaked, and all bad input was refused.");
  return problems.length === 0;
});
