import type { Cloud } from "./cloud.ts";
import type { Container } from "./container.ts";
import type { MemoryTable } from "./dynamo.ts";
import { checkedRead, Keys } from "./reads.ts";
import { play, type Run } from "./simulate.ts";
import { Writes } from "./writes.ts";

// What a written-out race is told with. Each role is a container, and unless it says otherwise all is about the key k0.

export const FOREVER = Number.POSITIVE_INFINITY;

function stageOf(cloud: Cloud, fleet) {
  const { world } = cloud;
  const writes = new Writes(cloud, new Keys(cloud));
  const container = (role: string): Container => fleet.app(role).container;
  const as = (role: string, act) => container(role).invoke(() => act(fleet.app(role)));
  const read = (role: string, source = "items", id = "k0") => as(role, (app) => checkedRead(cloud, app, source, [id]));
  return {
    cloud,
    world,
    writes,
    container,
    as,
    read,
    write: (role: string) => as(role, (app) => writes.request(app)),
    sleep: (ms: number) => world.sleep(ms),
    /** Reads until the container answers alone. */
    async watch(role: string, source = "items", id = "k0") {
      await as(role, async (app) => {
        for (let reads = 0; reads < 20; reads++) await checkedRead(cloud, app, source, [id]);
      });
    },
    /** Has `role` read every few milliseconds, for this long or until `until` settles. */
    async keepReading(role: string, until: number | Promise<unknown>, source = "items", id = "k0") {
      let over = false;
      (typeof until === "number" ? world.sleep(until) : until.then(() => world.sleep(30))).then(() => (over = true));
      for (; !over; await world.sleep(7)) await read(role, source, id);
    },
    cut(role: string, ms = FOREVER) {
      container(role).cutOffUntil = world.now + ms;
    },
    /** Fails the scripts whose arguments match. Returns the function that ends this. */
    refuseScripts(pattern: RegExp, servers = cloud.servers) {
      let refusing = true;
      for (const server of servers) {
        const evaluate = server.eval;
        server.eval = (...call) =>
          refusing && pattern.test(call[2].join(" ")) ? Promise.reject(new Error("OOM")) : evaluate.apply(server, call);
      }
      return () => (refusing = false);
    },
    evict: (pattern: RegExp, redis = cloud.redis) =>
      world.instantly(async () => redis.evict((await redis.keys()).filter((key) => pattern.test(key)))),
    /** Resolves once the table has served its next such call, whose reply then waits for the container to thaw. */
    freezeAfterCall(table: MemoryTable, role: string, ms: number, operation = /./): Promise<void> {
      const { serve } = table;
      return new Promise((resolve) => {
        table.serve = (...call) => {
          if (!operation.test(call[0])) return serve.apply(table, call);
          table.serve = serve;
          container(role).pause(ms);
          resolve();
          return table.serve(...call);
        };
      });
    },
    /** The same for the next script whose arguments match. It resolves with that call, which may be repeated. */
    freezeAfterScript(pattern: RegExp, role: string, ms: number, redis = cloud.redis): Promise<() => Promise<unknown>> {
      const evaluate = redis.eval;
      return new Promise((resolve) => {
        redis.eval = (...call) => {
          if (!pattern.test(call[2].join(" "))) return evaluate.apply(redis, call);
          redis.eval = evaluate;
          container(role).pause(ms);
          resolve(() => world.instantly(() => redis.eval(...call)));
          return redis.eval(...call);
        };
      });
    },
  };
}

export function story(tell: (stage: ReturnType<typeof stageOf>) => Promise<unknown>) {
  return (run: Run) => play(run, async (cloud, fleet) => void (await tell(stageOf(cloud, fleet))));
}
