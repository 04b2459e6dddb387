import type { Cloud } from "./cloud.ts";
import type { Container } from "./container.ts";
import type { MemoryTable } from "./dynamo.ts";
import type { Fleet } from "./fleet.ts";
import { CATEGORIES, checkedRead, Keys } from "./reads.ts";
import { play, type Run } from "./simulate.ts";
import { Writes } from "./writes.ts";

// Races that are written out, because the promise covers them only in part or because chance rarely finds them.

function actors(cloud: Cloud, fleet: Fleet) {
  const writes = new Writes(cloud, new Keys(cloud));
  const as = (role: string, act) => fleet.app(role).container.invoke(() => act(fleet.app(role)));
  return {
    as,
    writes,
    read: (role: string, source = "items") => as(role, (app) => checkedRead(cloud, app, source, ["k0"])),
    write: (role: string) => as(role, (app) => writes.request(app)),
  };
}

/** Resolves once the table has served its next call, whose reply then waits for the container to thaw. */
function freezeAfterNextCall(table: MemoryTable, container: Container, ms: number): Promise<void> {
  const { serve } = table;
  return new Promise((resolve) => {
    table.serve = (...call) => {
      table.serve = serve;
      container.pause(ms);
      resolve();
      return table.serve(...call);
    };
  });
}

/** Redis goes back to before a write that the reader has seen, and then takes `laterWrites` others. */
export function rollback(laterWrites: number) {
  return (run: Run) =>
    play(run, async (cloud, fleet) => {
      const { world, redis } = cloud;
      const { as, read, write } = actors(cloud, fleet);
      await write("writer");
      await read("reader");
      const goBack = await world.instantly(() => redis.snapshot());
      await write("writer");
      await read("reader");
      await world.instantly(goBack);
      for (let i = 0; i < laterWrites; i++) await as("newcomer", ({ probes }) => probes.invalidate("other"));
      await world.sleep(500);
      await read("reader");
      await read("latecomer");
    });
}

/** A rebuild scans an empty table. Its record is evicted, a key is written, and a repeat of its first call lands. */
export function repeatedBeginning(run: Run) {
  return play(run, async (cloud, fleet) => {
    const { world, redis } = cloud;
    const { as, read, write } = actors(cloud, fleet);
    const evaluate = redis.eval.bind(redis);
    let beginning: Parameters<typeof evaluate> | undefined;
    redis.eval = (...call) => {
      if (call[2][0].includes('"generation"')) beginning ??= call;
      // The scan is over once its bitmap is sent.
      if (call[2][0].includes('"offset"')) fleet.app("builder").container.pause(1000);
      return evaluate(...call);
    };
    const rebuilding = as("builder", ({ items }) => items.rebuildFilter());
    await world.sleep(200);
    const description = async () => (await redis.keys()).filter((key) => /:filter:\w+$/.test(key));
    await world.instantly(async () => redis.evict(await description()));
    await write("writer");
    await world.instantly(() => evaluate(...beginning));
    await rebuilding;
    await read("reader");
  });
}

/** A container reads the outbox and is frozen before it renews trust. Meanwhile a writer raises the outbox. */
export function frozenRenewal(run: Run) {
  return play(run, async (cloud, fleet) => {
    const { world, control, scenario } = cloud;
    const { read, write } = actors(cloud, fleet);
    const [trustMs] = scenario.trustsMs;
    await write("writer");
    await read("reader");
    await world.sleep(2 * trustMs);
    const outboxRead = freezeAfterNextCall(control, fleet.app("renewer").container, trustMs);
    const renewing = read("renewer");
    await outboxRead;
    cloud.downUntil.redisForWriters = Number.POSITIVE_INFINITY;
    await write("writer");
    await read("reader");
    await renewing;
  });
}

/** An item's load is overtaken by a write. The same container then builds the item's page, during that load or after. */
export function pageOfOvertakenItem(when: "during" | "after") {
  return (run: Run) =>
    play(run, async (cloud, fleet) => {
      const { read, write } = actors(cloud, fleet);
      const [server] = fleet.servers;
      await write("writer");
      const itemLoaded = freezeAfterNextCall(cloud.table, fleet.app(server).container, 40);
      const reading = read(server);
      await itemLoaded;
      const writing = write("writer");
      if (when === "after") await reading;
      await Promise.all([read(server, "pages"), writing]);
      await read("reader", "pages");
    });
}

/** Between a writer's read and its write, another program moves the item to a category whose list is then cached. */
export function movedMeanwhile(run: Run) {
  return play(run, async (cloud, fleet) => {
    const { as, write, writes } = actors(cloud, fleet);
    const readLists = () => as("reader", (app) => checkedRead(cloud, app, "lists", CATEGORIES));
    await write("writer");
    const itemRead = freezeAfterNextCall(cloud.table, fleet.app("writer").container, 500);
    const writing = write("writer");
    await itemRead;
    writes.outside("k0");
    await readLists();
    await writing;
    await readLists();
  });
}

/** A delete fails without a word of its outcome, and another program writes the item before the writer looks again. */
export function lostDelete(run: Run) {
  return play(run, async (cloud, fleet) => {
    const { table } = cloud;
    const { write, writes } = actors(cloud, fleet);
    const { serve } = table;
    writes.outside("k0");
    table.serve = (...call) => {
      if (call[0] !== "DeleteItem") return serve.apply(table, call);
      table.serve = serve;
      writes.outside("k0");
      throw new Error("socket hang up");
    };
    await write("writer");
  });
}

/** The reply to a create is lost, and another program deletes the item before the writer tries again. */
export function lostCreate(run: Run) {
  return play(run, async (cloud, fleet) => {
    const { table } = cloud;
    const { write, writes } = actors(cloud, fleet);
    const { serve } = table;
    table.serve = (...call) => {
      const reply = serve.apply(table, call);
      if (!table.items.has("k0")) return reply;
      table.serve = serve;
      table.write("k0", undefined, cloud.recorder(undefined));
      throw new Error("socket hang up");
    };
    await write("writer");
    writes.judge();
  });
}
