import { onTestFinished } from "vitest";
import { modules } from "../../packages/cache/src/locks/lua/modules.ts";
import { createWorld, eventually, services } from "../library/world.ts";

export const patient = { ttl: "1m", wait: "20s" } as const;

/** A world with the control table, and a view of its locks from outside. */
export async function lockWorld() {
  const world = await createWorld({ controlTable: services.env.UNSTALE_CONTROL_TABLE });
  const lineKeys = () => world.redisKeys("lock*");
  /** The kinds of the places in all lines: `W` and `R` hold, `w` and `r` wait. */
  async function places() {
    const lines = await Promise.all((await lineKeys()).map((key) => services.redis.command("GET", key)));
    return lines.map((line) => [...String(line).matchAll(/[;,]([wr])/gi)].map(([, kind]) => kind).join("")).join("");
  }
  return {
    ...world,
    places,
    untilPlaces: (wanted: string) =>
      eventually(async () => {
        const found = await places();
        if (found !== wanted) throw new Error(`the places are ${found}, not ${wanted}`);
      }),
    /** As an eviction does. */
    evictLocks: async () => services.redis.command("DEL", "none", ...(await lineKeys())),
  };
}

/** Takes a lock, and keeps it until `finish`, which returns what the call returned. */
export async function holding(cache, method = "withLock", options = {}, key = "k") {
  const [entered, finished] = [Promise.withResolvers(), Promise.withResolvers()];
  const call = cache[method](key, { ...patient, ...options }, (grant) => {
    entered.resolve(grant);
    return finished.promise;
  });
  call.catch(entered.reject);
  const finish = (value?) => {
    finished.resolve(value);
    return call;
  };
  onTestFinished(async () => void (await finish().catch(() => {})));
  return { grant: await entered.promise, finish };
}

export const aborted = (signal) => eventually(() => signal.aborted || Promise.reject(new Error("not aborted")));

/** Matches one caller's calls of one lock script. */
export const script = (caller: string, name: "acquire" | "renew" | "release") => (call) =>
  call.caller === caller && services.bridge.scriptOf(call.body[0]).includes(modules[name].slice(-30));
