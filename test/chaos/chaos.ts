import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startCloud } from "../../packages/demo/src/catalog/cloud.ts";
import { startBaseline } from "../../packages/demo/src/traffic/baseline.ts";
import { startAll } from "../../packages/local/src/lifetime.ts";
import type { Fault } from "./faults.ts";
import { Side } from "./side.ts";

export type Arena = Awaited<ReturnType<typeof openArena>>;

/** The product API and plain cache-aside on the same Redis and table, so that each fault strikes both at once. */
export function openArena(maxContainers: number, shards: number) {
  return startAll(async (onStop) => {
    const cloud = await startCloud({ seed: false, maxContainers, shards, env: { RATE_LIMIT: "off" } });
    onStop(cloud.stop);
    const baseline = await startBaseline(cloud);
    onStop(baseline.stop);
    // Each side connects its own, to learn when a record has been handled.
    cloud.stream.stop();
    const ours = new Side("unstale", cloud, cloud);
    const aside = new Side("cache-aside", baseline, cloud);
    for (const { stream } of [ours, aside]) onStop(() => stream.stop());
    await Promise.all([ours.warm(), aside.warm()]);
    return {
      url: cloud.url,
      apiKey: cloud.apiKey,
      services: cloud.services,
      ours,
      aside,
      sides: [ours, aside],
      /** Requests that failed at DynamoDB's deadline. No fault here slows the table, but an overloaded machine does. */
      starved: () => readFileSync(cloud.logFile, "utf8").match(/"Request failed".*DeadlineError/g)?.length ?? 0,
    };
  });
}

interface Pace {
  readsPerSecond: number;
  /** Traffic runs this long before the first fault, so that it meets watches and leases. */
  calmMs: number;
  faultMs: number;
  /** Traffic goes on this long after each fault, since recovery is where old values come back. */
  recoveryMs: number;
}

/** Keeps each side under traffic while the faults strike one after the other. */
export async function endure(
  { services, sides }: Pick<Arena, "services" | "sides">,
  faults: Fault[],
  pace: Pace,
): Promise<void> {
  const ended = new AbortController();
  const strike = async () => {
    await sleep(pace.calmMs);
    for (const fault of faults) {
      await fault(pace.faultMs, services, sides);
      await sleep(pace.recoveryMs);
    }
  };
  await Promise.all([
    strike().finally(() => ended.abort()),
    ...sides.map((side) => side.drive(pace.readsPerSecond, ended.signal)),
  ]);
}

/** How a side has done since it was last judged. */
export async function judge(side: Side, limitMs: number) {
  const convergedMs = await side.converge(limitMs);
  return { convergedMs, lost: await side.lostWrites(), ...side.takeReport() };
}
