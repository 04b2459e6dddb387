import { hash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { UnstaleError } from "unstale";
import { expect, test } from "vitest";
import { services, useServices, useStoppedTime } from "../library/world.ts";
import { lockWorld, patient } from "./holders.ts";

useServices();
useStoppedTime();

const CONTAINERS = 4;
const ROUNDS = 4;
const key = { id: "ledger" };

/** The seed fixes each container's faults. Real servers decide how the containers interleave. */
function chances(seed: string) {
  let count = 0;
  return () => hash("sha256", `${seed}/${count++}`, "buffer").readUInt32BE() / 2 ** 32;
}

function disturb(endpoint, seed: string, faults: string[]) {
  const byCaller = new Map();
  endpoint.intercept(async ({ caller }) => {
    if (!byCaller.has(caller)) byCaller.set(caller, chances(`${seed}/${caller}`));
    const random = byCaller.get(caller);
    if (random() < 0.05) await sleep(random() * 30);
    return random() < 0.06 ? faults[Math.floor(random() * faults.length)] : undefined;
  });
}

/**
 * Each holder appends two entries to one item, whose list is thus the order in which the table accepted them. Between
 * the two, some holders lose their lock, by eviction or by expiry, and go on regardless once another has written.
 */
async function run(seed: string, fenced: boolean) {
  const world = await lockWorld();
  const outcomes = new Map();
  const bystander = world.container("bystander");
  disturb(services.bridge, `${seed}/redis`, ["drop-reply", "reset"]);
  disturb(services.table, `${seed}/table`, ["drop-reply", "reset", "throttle", "error"]);

  async function append(table, fence, step) {
    const entry = `${fence.number}.${step}`;
    const change = (item) => ({ entries: [...(item?.entries ?? []), entry] });
    const outcome = await table.update(key, change, { wait: false, ...(fenced && { fence }) }).then(
      () => ({ written: "yes" }),
      (error) => error,
    );
    outcomes.set(entry, outcome);
  }

  async function container(caller) {
    const table = world.container(caller, {}, { trust: "10ms" });
    const random = chances(`${seed}/${caller}`);
    for (let round = 0; round < ROUNDS; round++) {
      const fate = random();
      const work = async ({ fence }) => {
        await append(table, fence, 1);
        if (fate < 0.3) {
          const reconnect = fate < 0.08 ? services.bridge.cutOff(caller, "reset") : void (await world.evictLocks());
          await attempt(bystander.cache, (grant) => append(bystander, grant.fence, 1));
          reconnect?.();
        }
        await append(table, fence, 2);
      };
      await attempt(table.cache, work);
    }
  }

  await Promise.all(Array.from({ length: CONTAINERS }, (_, i) => container(`c${i}`)));
  services.heal();
  await bystander.cache.withLock("k", patient, ({ fence }) => append(bystander, fence, 1));
  return { outcomes, entries: (await world.outside.get(key)).entries };
}

function attempt(cache, work) {
  return cache.tryLock("k", { ttl: "400ms", wait: "10s" }, work).catch((error) => {
    if (!(error instanceof UnstaleError)) throw error;
  });
}

/** The entries that were accepted after one of a later holder. */
function intrusions(entries: string[]) {
  const numbers = entries.map((entry) => Number.parseInt(entry, 10));
  return entries.filter((_, i) => numbers[i] < Math.max(...numbers.slice(0, i)));
}

test.each(["1", "2"])("no holder's write is accepted after a later holder's (seed %s)", async (seed) => {
  const { outcomes, entries } = await run(seed, true);
  expect(intrusions(entries)).toEqual([]);
  expect(entries).toEqual([...new Set(entries)]);
  for (const [entry, { written }] of outcomes) {
    if (written !== "unknown") expect(entries.includes(entry), entry).toBe(written === "yes");
  }
  expect([...outcomes.values()].filter(({ code }) => code === "LOCK_LOST")).not.toEqual([]);
  expect(entries.length).toBeGreaterThan(CONTAINERS * 2);
});

test("the same history without fences has two holders at once", async () => {
  expect(intrusions((await run("1", false)).entries)).not.toEqual([]);
});
