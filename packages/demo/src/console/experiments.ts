/** Each one sends real requests, and says in a sentence or two what came back. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { count } from "../../../cli/src/outcome.ts";
import { type Answer, newProduct } from "../traffic/traffic.ts";
import type { Stack } from "./backstage.ts";
import type { Shop } from "./shop.ts";
import type { Outcome } from "./view.ts";

const FOLLOW_LIMIT_MS = 8000;
const RECOVERY_LIMIT_MS = 3000;
const POLL_MS = 100;
const STAMPEDE = { reads: 200, loadMs: 50 };
const FLOOD_READS = 600;
const SALE = { shoppers: 120, stock: 40, segments: 4 };

const isUnleased = ({ headers }: Answer) => headers.get("server-timing")?.endsWith("lease;dur=0");
const allFresh = (answers: (Answer | undefined)[]) => answers.every((answer) => answer?.fresh);

export async function rename(shop: Shop, name: string, closed: AbortSignal): Promise<Outcome> {
  const id = shop.ids.featured;
  // Every container now holds the old name in memory, which is the hard case.
  if ((await shop.readEverywhere(id)).some((answer) => answer?.value === name)) {
    throw new Error("That is its name already. Type another, so that old and new can be told apart.");
  }
  const startedAt = performance.now();
  if (!(await shop.write(id, { ...newProduct(), name }))) throw new Error("The write failed.");
  const returnedAt = performance.now();
  let answers = await shop.readEverywhere(id);
  const following = answers.filter((answer) => answer?.value === name).length;
  const text = `The write took ${Math.round(returnedAt - startedAt)} ms. Right after it, ${following} of ${count(answers.length, "container")} showed the new name.`;
  if (allFresh(answers)) return { good: true, text };

  while (!allFresh(answers) && performance.now() - returnedAt < FOLLOW_LIMIT_MS) {
    await sleep(POLL_MS, undefined, { signal: closed });
    answers = await shop.readEverywhere(id);
  }
  const seconds = ((performance.now() - returnedAt) / 1000).toFixed(1);
  return { good: false, text: `${text} ${allFresh(answers) ? "All did" : "Some still did not"} after ${seconds} s.` };
}

/** A container goes without Redis after one late reply, until a probe succeeds, and it cannot probe while it is frozen. */
async function awaitRecovery(shop: Shop, closed: AbortSignal): Promise<void> {
  const isCached = (answer: Answer | undefined) => answer && answer.tier !== "table" && !isUnleased(answer);
  for (const giveUpAt = performance.now() + RECOVERY_LIMIT_MS; performance.now() < giveUpAt; ) {
    // This outlasts any lease from before the failure.
    await sleep(POLL_MS, undefined, { signal: closed });
    if ((await shop.readEverywhere(shop.ids.featured)).every(isCached)) return;
  }
}

export async function stampede(shop: Shop, stack: Stack, closed: AbortSignal): Promise<Outcome> {
  await awaitRecovery(shop, closed);
  const id = shop.nextHotId();
  if (!(await shop.write(id))) throw new Error("The write that empties the cache failed.");
  // The stream's own invalidation would cancel a load that it met.
  await stack.stream.drain();
  const { answers, loads } = await readAsCrowd(shop, stack, STAMPEDE.reads, id, () => id, STAMPEDE.loadMs);
  const unleased = answers.filter(isUnleased).length;
  const cause = loads > 1 && unleased > 1 ? ` ${unleased} had no lease: Redis was cut off or too slow.` : "";
  return {
    good: loads <= 1 && allFresh(answers),
    text: `${answers.length} reads in ${count(shop.containers.length, "container")} cost ${count(loads, "table read")}, with the table slowed by ${STAMPEDE.loadMs}\u00a0ms.${cause}`,
  };
}

export async function flood(shop: Shop, stack: Stack): Promise<Outcome> {
  const prefix = `${shop.ids.absent}.${randomUUID().slice(0, 8)}.`;
  let next = 0;
  const { answers, loads } = await readAsCrowd(shop, stack, FLOOD_READS, prefix, () => prefix + next++, 0);
  const refused = answers.filter(({ tier }) => tier === "filter").length;
  return {
    good: refused > loads,
    text: `Of ${answers.length} made-up ids, a filter refused ${refused}, and ${loads} reached the table.`,
  };
}

/** Counts at the table itself the loads of ids that start with `prefix`, so that other traffic stays out of it. */
async function readAsCrowd(shop: Shop, stack: Stack, reads: number, prefix: string, id: () => string, loadMs: number) {
  let loads = 0;
  const stopCounting = stack.services.table.intercept(async ({ operation, caller, body }) => {
    if (operation.endsWith("GetItem") && shop.containers.includes(caller) && JSON.stringify(body).includes(prefix)) {
      loads++;
      await sleep(loadMs);
    }
    return undefined;
  });
  const answers = await shop.crowd(reads, (container) => shop.read(id(), container)).finally(stopCounting);
  return { answers: answers.filter((answer) => answer !== undefined), loads };
}

export async function sale(shop: Shop, closed: AbortSignal): Promise<Outcome> {
  const { url, apiKey } = shop.deployment;
  const call = async (method: string, path: string, body?: object, headers?: Record<string, string>) => {
    const response = await fetch(`${url}/products/${shop.ids.sale}${path}`, {
      method,
      headers: { authorization: `Bearer ${apiKey}`, ...headers },
      body: JSON.stringify(body),
      signal: closed,
    });
    return { status: response.status, body: (await response.json()) as { stock?: number; detail?: string } };
  };
  const insist = async (...request: Parameters<typeof call>) => {
    const { status, body } = await call(...request);
    if (status >= 300) throw new Error(`The API answered ${status}: ${body.detail}`);
    return body;
  };

  const { shoppers, stock, segments } = SALE;
  // Stock that a counter has taken over cannot be written with the product, so an earlier sale's product goes first.
  await shop.traffic.remove(shop.ids.sale);
  await insist("PUT", "", { name: "Concert ticket", price: 60, stock });
  await insist("PUT", "/stock", { segments });
  const replies = await shop.crowd(shoppers, (container) =>
    call("POST", "/reservations", { quantity: 1 }, { "idempotency-key": randomUUID(), "x-container": container }),
  );
  const answered = (wanted: number) => replies.filter(({ status }) => status === wanted).length;
  const [sold, refused] = [answered(201), answered(409)];
  const left = (await insist("GET", "/stock")).stock;
  const others = shoppers - sold - refused;
  return {
    good: sold === stock && left === 0,
    text: `${shoppers} shoppers, ${stock} tickets: ${sold} sold, ${refused} told “sold out”, ${left} left.${others ? ` ${count(others, "request")} failed.` : ""}`,
  };
}
