import { FOREVER, story } from "./stage.ts";

// Races that are written out, about trust, the outbox and lapses.

/** A container reads the control item and is frozen before it uses it. Meanwhile a writer raises the outbox. */
export const frozenRenewal = (what: "shared" | "own") =>
  story(async ({ cloud, as, read, write, cut, freezeAfterCall, sleep }) => {
    const [trustMs] = cloud.scenario.trustsMs;
    await write("writer");
    await Promise.all([read("reader"), read("renewer")]);
    cut("writer");
    // With something in the outbox, the renewer has to renew for everyone.
    if (what === "shared") await as("writer", ({ probes }) => probes.invalidate("other"));
    await sleep(2 * trustMs);
    const itemRead = freezeAfterCall(cloud.control, "renewer", 0.7 * trustMs, what === "shared" ? /Update/ : /Get/);
    const renewing = read("renewer", "rates");
    await itemRead;
    await write("writer");
    await read(what === "shared" ? "reader" : "renewer");
    await renewing;
  });

/** While nobody reads, a write goes to the outbox. The token that it left is gone before the reader looks. */
export const unappliedOutbox = story(async ({ cloud, read, write, cut }) => {
  await write("writer");
  await read("reader");
  cut("writer");
  await write("writer");
  const { token0, lapsed0, ...item } = cloud.control.items.get("simulation:outbox");
  cloud.control.items.set("simulation:outbox", item);
  await read("reader");
});

/**
 * A container that is cut off reads under a lapse. Then a writer reaches Redis: one that cannot read the control item, or
 * one that ends the lapse. `afterMs` is how long that container then goes without the control item.
 */
export const writeAfterLapse = (how: "untrusted" | "renewed", afterMs = 0) =>
  story(async ({ container, read, write, cut, keepReading, sleep }) => {
    await write("writer");
    await read("server0");
    cut("server0");
    await keepReading("server0", 1500);
    container(how === "untrusted" ? "writer" : "server0").lacksControl = true;
    if (how === "renewed") await read("renewer");
    await sleep(afterMs);
    for (let i = 0; i < 5; i++) await keepReading("server0", write("writer"));
  });

/** Redis is down for everyone, the lapse is on record, and a reader keeps each value for a lease. */
export const writeInLapse = story(async ({ cloud, read, write, keepReading }) => {
  await write("writer");
  await read("server0");
  cloud.downUntil.redis = FOREVER;
  await keepReading("server0", 1500);
  for (let i = 0; i < 5; i++) await keepReading("server0", write("writer"));
});

/** One container is cut off, while another keeps renewing trust and answering. */
export const cutOffWriter = story(async ({ watch, write, cut, keepReading }) => {
  await write("writer");
  await watch("server0");
  cut("writer");
  const writing = (async () => {
    for (let i = 0; i < 6; i++) await write("writer");
  })();
  await keepReading("server0", writing);
});

/** A token is followed at once by a second writer, while Redis is still trusted. */
export const secondCutOffWriter = story(async ({ read, write, cut, sleep }) => {
  await Promise.all([write("first"), write("second")]);
  await read("reader");
  for (const role of ["first", "second"]) cut(role);
  const first = write("first");
  await sleep(600);
  await write("second");
  await read("reader");
  await first;
});

/** A quiet reader finds a token that is about to become a lapse, and a writer then relies on that lapse. */
export const readUnderToken = story(async ({ cloud, read, write, cut, sleep }) => {
  const [trustMs] = cloud.scenario.trustsMs;
  await write("writer");
  await Promise.all([read("reader"), read("server0")]);
  await sleep(2 * trustMs);
  for (const role of ["server0", "writer"]) cut(role);
  await read("server0");
  await sleep(0.9 * trustMs);
  await read("reader");
  await sleep(0.15 * trustMs);
  await write("writer");
  await read("reader");
});

/** A reader alone is cut off, `withWatch` or without. Redis may lose its watches, and others keep it trusted. */
export const cutOffReader = ({ withWatch = false, flush = false, afterMs = 0 }) =>
  story(async ({ cloud, world, read, watch, write, cut, keepReading }) => {
    await write("writer");
    await (withWatch ? watch : read)("server0");
    cut("server0");
    if (flush) await world.instantly(() => cloud.redis.flush());
    const writing = (async () => {
      await world.sleep(afterMs);
      for (let i = 0; i < 5; i++) await keepReading("server0", write("writer"));
    })();
    await keepReading("server1", writing, "rates");
  });

/** A renewer applies the outbox and freezes. A lapse follows, in which a write relies on the outbox, and then it tidies. */
export const lateTidying = story(async ({ cloud, as, read, write, cut, freezeAfterScript }) => {
  const many = Array.from({ length: 1001 }, (_, i) => ({ id: `other${i}` }));
  await write("writer");
  cut("writer");
  await as("writer", ({ items }) => items.invalidate(many));
  const applied = freezeAfterScript(/trustedUntil/, "renewer", 1500);
  const renewing = read("renewer");
  await applied;
  await read("reader");
  await as("writer", ({ probes }) => probes.invalidate("other"));
  await write("writer");
  await renewing;
  await cloud.world.sleep(1500);
  await read("reader");
});
