import { fork } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { createCache } from "unstale";
import { keepDoing } from "../../../packages/demo/src/traffic/load.ts";
import { productsTable } from "../../../packages/functions/src/deployment.ts";
import { productOf } from "../harness/catalog.ts";
import { TRUST_MS } from "../harness/link.ts";
import { inTurn, median, range } from "../harness/measure.ts";
import { against, finding, goal, type Report } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { buildHandlers } from "./bundle.ts";

const COLD_STARTS = 7;
const INVOCATIONS_A_ROUND = 10_000;

interface Invoked {
  readonly ms: number;
  readonly cpuUs: number;
  readonly stock: number;
}

/** A new process. Its log lines are written, and thrown away. */
function startContainer(invoker: string, bundle: string, env: Record<string, string>) {
  const execArgv = process.execArgv.filter((flag) => flag.startsWith("--cpu-prof"));
  const child = fork(invoker, [bundle], { env, execArgv, stdio: ["ignore", "ignore", "inherit", "ipc"] });
  const exited = new Promise((resolve) => child.once("exit", resolve));
  return {
    invoke: (count: number) =>
      new Promise<Invoked>((resolve, reject) => {
        child.once("message", resolve).send(count);
        exited.then(() => reject(new Error(`${bundle} failed`)));
      }),
    async [Symbol.asyncDispose]() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}

export async function run({ services }: Stage): Promise<Report> {
  using built = await buildHandlers();
  const name = await services.createTable(productsTable);
  const env = {
    ...services.env,
    PRODUCTS_TABLE: name,
    API_KEYS: "a-key-that-no-request-sends",
    CORS_ORIGINS: "*",
    // The limiter runs, and never refuses.
    RATE_LIMIT: "100000000/1s",
    REDIS_PORT: String(services.redis.port),
  };
  const cache = createCache({ ...services.optionsFor("writer"), redisTimeout: "30s" });
  const products = cache.table({ name, key: ["id"], stream: true });
  let stock = 0;
  async function restock() {
    await products.put({ ...productOf("mug", 0), stock: ++stock });
    await services.redis.command("DEL", "hono:mug");
  }

  async function warm(bundle: string) {
    await using container = startContainer(built.invoker, bundle, env);
    const rounds = await inTurn(range(6), () => container.invoke(INVOCATIONS_A_ROUND));
    await restock();
    const stale = Number((await container.invoke(1)).stock !== stock);
    return { cpuUs: Math.min(...rounds.map(({ cpuUs }) => cpuUs)), stale };
  }

  async function coldStart(bundle: string) {
    await using container = startContainer(built.invoker, bundle, env);
    const invoked = await container.invoke(1);
    return { ...invoked, stale: invoked.stock !== stock };
  }

  await restock();
  const [ours, theirs] = await inTurn([built.ours, built.theirs], warm);
  await coldStart(built.theirs);
  // As in any stage with traffic, another container keeps Redis trusted.
  const quiet = new AbortController();
  const traffic = keepDoing(20, quiet.signal, () => products.get({ id: "mug" }));
  const pairs = await inTurn(range(COLD_STARTS), () => inTurn([built.ours, built.theirs], coldStart));
  quiet.abort();
  await traffic;
  const afterIdle = await inTurn(range(3), () => sleep(TRUST_MS).then(() => coldStart(built.ours)));
  await cache.close();

  const medians = (starts: Awaited<ReturnType<typeof coldStart>>[]) => ({
    ms: median(starts.map(({ ms }) => ms)),
    stale: starts.filter(({ stale }) => stale).length,
  });
  const [cold, theirCold] = [0, 1].map((side) => medians(pairs.map((pair) => pair[side])));
  const idle = medians(afterIdle);
  const half = (work: string, a: number, b: number, unit: string, stale: number) =>
    goal(work, "0.5×", against(a, b, unit), a <= b / 2, stale);
  const rows = [
    half("warm invocation on a memory hit, CPU", ours.cpuUs, theirs.cpuUs, "µs", ours.stale),
    half("cold start to a reply from Redis", cold.ms, theirCold.ms, "ms", cold.stale),
    finding("cold start in an idle stage, which renews trust", against(idle.ms, theirCold.ms, "ms"), idle.stale),
  ];
  return { tables: [{ title: "The product API against Hono, bentocache and the AWS SDK", rows }] };
}
