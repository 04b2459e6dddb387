/** `npm run replay -- <trace>` */
import { randomBytes } from "node:crypto";
import { resolve } from "node:path";
import pMap from "p-map";
import { numbered } from "../../packages/demo/src/traffic/load.ts";
import { columns, runCommand, whole, withBar } from "../../packages/demo/src/traffic/terminal.ts";
import { type Latency, type Report, Traffic, tiers } from "../../packages/demo/src/traffic/traffic.ts";
import { joinStack } from "./stack.ts";
import { readTrace } from "./trace.ts";

const USAGE = `Usage: npm run replay -- <trace>

Plays a file of product ids, one a line, plain or gzipped, through the API of a running \`npm start\`. It adds a product
of its own for each id, and removes them afterwards. DATA_DIR says where that stack is (default .local).`;

const CLIENTS = 8;
const READS_PER_WRITE = 100;

function print(report: Report, seconds: number, lookedUp: number, scanned: number): void {
  const { reads, withoutRoundTrip, writes, waited, stale, failed, throttled, examples } = report;
  const times = ({ count, medianMs, p99Ms }: Latency) => [medianMs, p99Ms].map((ms) => (count ? ms.toFixed(1) : "-"));
  const rows = tiers.map((name) => {
    const tier = report.tiers[name];
    return [name, tier.count, `${(100 * tier.share).toFixed(1)}%`, ...times(tier)];
  });
  console.log(`
${whole(reads)} reads and ${whole(writes.count)} writes from ${CLIENTS} clients in ${whole(seconds)} s

${columns([["", "requests", "share", "median ms", "p99 ms"], ...rows, ["writes", writes.count, "", ...times(writes)]])}

${whole(withoutRoundTrip)} reads needed no round trip, and ${whole(waited)} writes waited
${whole(lookedUp)} table reads, counted by the table: misses, refreshes, and the read that each write makes first`);
  if (scanned > 0) console.log(`${whole(scanned)} items scanned besides, to rebuild the Bloom filter`);
  if (throttled > 0) console.log(`${whole(throttled)} requests met the rate limit, waited and were sent again`);
  console.log([`${whole(failed)} failed requests`, `${whole(stale)} stale reads`, ...examples].join("\n"));
}

await runCommand(async () => {
  const words = process.argv.slice(2);
  if (words.length !== 1 || words[0].startsWith("-")) throw new Error(USAGE);
  // npm runs a script in the package's folder, wherever the user is.
  const trace = readTrace(resolve(process.env.INIT_CWD ?? "", words[0]));
  const stack = await joinStack(process.env.DATA_DIR?.trim() || ".local");
  const prefix = `replay-${randomBytes(6).toString("hex")}`;
  const ids = numbered(prefix, trace.products);

  const interruption = new AbortController();
  const { signal } = interruption;
  const traffic = new Traffic(stack, { signal });
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interruption.abort(new Error("Stopped.")));

  const play = (advance: () => void) => async (product: number, index: number) => {
    if (signal.aborted) return;
    await traffic.read(ids[product]);
    // A product is thus written as often as it is popular, which is the hard case for a cache.
    if ((index + 1) % READS_PER_WRITE === 0) await traffic.write(ids[product]);
    advance();
  };

  try {
    await withBar("Adding products", ids.length, (advance) => stack.addProducts(ids, traffic.checker, signal, advance));
    const before = await stack.tableReads();
    const startedMs = performance.now();
    await withBar("Replaying", trace.requests.length, (advance) =>
      pMap(trace.requests, play(advance), { concurrency: CLIENTS }),
    );
    signal.throwIfAborted();
    const seconds = (performance.now() - startedMs) / 1000;
    const after = await stack.tableReads();
    const report = traffic.takeReport();
    print(report, seconds, after.lookedUp - before.lookedUp, after.scanned - before.scanned);
    return report.stale + report.failed === 0;
  } finally {
    await withBar("Removing products", ids.length, (advance) => stack.removeProducts(ids, advance))
      .catch(({ message }) => {
        throw new Error(`The local cloud has stopped answering (${message}). Products named ${prefix}-N remain in it.`);
      })
      .finally(stack.leave);
  }
});
