/** Each one sends real requests, and says in a sentence or two what came back. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { count } from "../../../cli/src/index.ts";
import { type Answer, newProduct } from "../traffic/traffic.ts";
import type { Stack } from "./backstage.ts";
import type { Shop } from "./shop.ts";
import type { Outcome } from "./view.ts";

const FOLLOW_LIMIT_MS = 8000;
const RECOVERY_LIMIT_MS = 3000;
const POLL_MS = 100;
/** More than it takes a container to ask for a watch. */
const READS_UNTIL_HOT = 15;
const STAMPEDE = { reads: 200, loadMs: 50 };
const FLOOD_READS = 600;
/** A Bloom filter takes a few absent ids for present. */
const FILTER_LETS_THROUGH = 0.03;
const SALE = { shoppers: 120, stock: 40, segments: 4 };

/** What an experiment runs on. */
export interface Setup {
  shop: Shop;
  stack: Stack;
  closed: AbortSignal;
  /** Whether the console has had Redis cut off at any time since the experiment began. */
  redisWasCut(): boolean;
}

const allFresh = (answers: (Answer | undefined)[]) => answers.every((answer) => answer?.fresh);

/** A whole UUID would make it longer than the API allows. */
const newAbsentId = ({ ids }: Shop): string => `${ids.absent}.${randomUUID().slice(0, 8)}`;

export async function rename(setup: Setup, name: string): Promise<Outcome> {
  const { shop } = setup;
  const id = shop.ids.featured;
  // The hard case: every container answers with the old name without asking anyone.
  let answers = await shop.readEverywhere(id);
  for (let reads = 1; reads < READS_UNTIL_HOT && answers.some((answer) => answer?.roundTrip); reads++) {
    answers = await shop.readEverywhere(id);
  }
  if (answers.some((answer) => answer?.value === name)) {
    throw new Error("That is its name already. Type another, so that old and new can be told apart.");
  }
  return writeAndFollow(setup, id, name, "name");
}

export async function addToCart(setup: Setup): Promise<Outcome> {
  const id = setup.shop.ids.ownCart;
  await setup.shop.readEverywhere(id);
  return writeAndFollow(setup, id, `Cart ${randomUUID()}`, "cart");
}

async function writeAndFollow({ shop, closed }: Setup, id: string, name: string, what: string): Promise<Outcome> {
  const startedAt = performance.now();
  const written = await shop.write(id, { ...newProduct(), name });
  if (!written) throw new Error("The write failed.");
  const returnedAt = performance.now();
  let answers = await shop.readEverywhere(id);
  const following = answers.filter((answer) => answer?.value === name).length;
  const took = `The write ${written.waited ? "waited" : "did not wait"}, and took ${Math.round(returnedAt - startedAt)}\u00a0ms.`;
  const text = `${took} Right after it, ${following} of ${count(answers.length, "container")} showed the new ${what}.`;
  if (allFresh(answers)) return { good: true, text };

  while (!allFresh(answers) && performance.now() - returnedAt < FOLLOW_LIMIT_MS) {
    await sleep(POLL_MS, undefined, { signal: closed });
    answers = await shop.readEverywhere(id);
  }
  const seconds = ((performance.now() - returnedAt) / 1000).toFixed(1);
  return { good: false, text: `${text} ${allFresh(answers) ? "All did" : "Some still did not"} after ${seconds} s.` };
}

/**
 * A container goes without Redis after one late reply, until a probe succeeds, and it cannot probe while it is frozen.
 * The filter's refusal of an id that nobody has asked for shows that Redis is answering again.
 */
async function awaitRecovery({ shop, closed, redisWasCut }: Setup): Promise<void> {
  if (shop.mode !== "unstale") return;
  const ask = (container: string) => shop.traffic.read(newAbsentId(shop), container);
  for (const giveUpAt = performance.now() + RECOVERY_LIMIT_MS; performance.now() < giveUpAt && !redisWasCut(); ) {
    if ((await Promise.all(shop.containers.map(ask))).every((answer) => answer?.tier === "filter")) return;
    await sleep(POLL_MS, undefined, { signal: closed });
  }
}

/** Why an experiment that counts table reads has cost too many. */
function causeOf({ shop, redisWasCut }: Setup, causes: Record<"cacheAside" | "cut" | "otherwise", string>): string {
  if (shop.mode === "cache-aside") return causes.cacheAside;
  return redisWasCut() ? causes.cut : causes.otherwise;
}

export async function stampede(setup: Setup): Promise<Outcome> {
  const { shop, stack } = setup;
  await awaitRecovery(setup);
  const id = shop.nextHotId();
  if (!(await shop.write(id))) throw new Error("The write that empties the cache failed.");
  // The stream's own invalidation would cancel a load that it met.
  await stack.stream.drain();
  const { answers, loads } = await readAsCrowd(setup, STAMPEDE.reads, id, () => id, STAMPEDE.loadMs);
  const text = `${answers.length} reads in ${count(shop.containers.length, "container")} cost ${count(loads, "table read")}, with the table slowed by ${STAMPEDE.loadMs}\u00a0ms.`;
  if (loads <= 1) return { good: allFresh(answers), text };
  const cause = causeOf(setup, {
    cacheAside: "Each container loads for itself.",
    cut: "Containers share a load through Redis, which was cut off.",
    otherwise: "A container loads for itself when Redis or another’s load is too slow.",
  });
  return { good: false, text: `${text} ${cause}` };
}

export async function flood(setup: Setup): Promise<Outcome> {
  await awaitRecovery(setup);
  const prefix = `${newAbsentId(setup.shop)}.`;
  let next = 0;
  const { answers, loads } = await readAsCrowd(setup, FLOOD_READS, prefix, () => prefix + next++, 0);
  const refused = answers.filter(({ tier }) => tier === "filter").length;
  const text = `Of ${answers.length} made-up ids, a filter refused ${refused}, and ${loads} reached the table.`;
  if (loads <= FLOOD_READS * FILTER_LETS_THROUGH) return { good: true, text };
  const cause = causeOf(setup, {
    cacheAside: "Cache-aside has no filter.",
    cut: "The filter is kept in Redis, which was cut off.",
    otherwise: "The filter cannot answer while Redis is too slow, nor after an outage until it has been rebuilt.",
  });
  return { good: false, text: `${text} ${cause}` };
}

/** Counts at the table itself the loads of ids that start with `prefix`, so that other traffic stays out of it. */
async function readAsCrowd({ shop, stack }: Setup, reads: number, prefix: string, id: () => string, loadMs: number) {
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

export async function sale({ shop }: Setup): Promise<Outcome> {
  const { traffic, ids } = shop;
  const insist = async (method: string, path: string, body?: object): Promise<{ stock?: number }> => {
    const reply = await traffic.send(method, ids.sale + path, { body });
    const answer = JSON.parse(reply.body);
    if (reply.status >= 300) throw new Error(`The sale could not be run: ${answer.detail ?? answer.message}`);
    return answer;
  };
  const reserve = (container: string) => {
    const request = { container, body: { quantity: 1 }, headers: { "idempotency-key": randomUUID() } };
    return traffic.send("POST", `${ids.sale}/reservations`, request);
  };

  const { shoppers, stock, segments } = SALE;
  // Stock that a counter has taken over cannot be written with the product, so an earlier sale's product goes first.
  await traffic.remove(ids.sale);
  await insist("PUT", "", { name: "Concert ticket", price: 60, stock });
  await insist("PUT", "/stock", { segments });
  const replies = await shop.crowd(shoppers, reserve);
  const answered = (wanted: number) => replies.filter(({ status }) => status === wanted).length;
  const [sold, refused] = [answered(201), answered(409)];
  const left = (await insist("GET", "/stock")).stock;
  const others = shoppers - sold - refused;
  return {
    good: sold === stock && left === 0,
    text: `${shoppers} shoppers, ${stock} tickets: ${sold} sold, ${refused} told “sold out”, ${left} left.${others ? ` ${count(others, "request")} failed.` : ""}`,
  };
}
