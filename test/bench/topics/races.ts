import { setTimeout as sleep } from "node:timers/promises";
import { idsOf } from "../harness/catalog.ts";
import { FIELD, type Name } from "../harness/contenders.ts";
import { Fleet } from "../harness/fleet.ts";
import { inTurn, sum } from "../harness/measure.ts";
import type { Report } from "../harness/report.ts";
import type { Stage } from "../harness/stage.ts";
import { watch } from "../harness/watch.ts";

const ids = idsOf(20);
/** Long enough for any bus to deliver what it is going to. */
const SETTLE_MS = 200;

/** Each leaves a reader and a writer as the race would. */
const races = {
  async "another container writes"({ hold, write }) {
    await hold();
    await write();
  },
  async "it writes, then reads"({ fleet, writer, hold, write }) {
    await hold();
    await write();
    await fleet.readAll(writer, ids);
  },
  async "a write overtakes a slow load"({ fleet, reader, write }) {
    const [allRead, written] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    fleet.catalog.beforeReply = () => {
      if (fleet.catalog.keysRead === ids.length) allRead.resolve();
      return written.promise;
    };
    const loading = fleet.readAll(reader, ids);
    await allRead.promise;
    fleet.catalog.beforeReply = undefined;
    await write();
    written.resolve();
    await loading;
  },
  async "a subscription drops during a write"({ hold, write, services }) {
    await hold();
    await services.redis.command("CLIENT", "KILL", "TYPE", "pubsub");
    await write();
  },
};

async function staleAfter(race: (typeof races)[keyof typeof races], name: Name, { services, delayed }: Stage) {
  await using fleet = new Fleet(name, delayed);
  const [reader, writer] = await fleet.open(2);
  // A watch is what lets unstale answer without asking, so that is when it could be stale.
  const hold = () => (name === "unstale" ? watch(reader as never, ids) : fleet.readAll(reader, ids));
  await race({
    fleet,
    reader,
    writer,
    hold,
    services,
    write: () => Promise.all(ids.map((id) => fleet.write(writer, id))),
  });
  await sleep(SETTLE_MS);
  await fleet.readAll(reader, ids);
  return fleet.staleReads;
}

export async function run(stage: Stage): Promise<Report> {
  const counts = await inTurn(FIELD, (name) => inTurn(Object.values(races), (race) => staleAfter(race, name, stage)));
  const rows = FIELD.map((setup, i) => ({
    setup,
    ...Object.fromEntries(Object.keys(races).map((race, n) => [race, counts[i][n]])),
  }));
  const verdict = sum(counts[FIELD.indexOf("unstale")]) === 0 ? "met" : "MISSED";
  const judged = rows.map((row) => (row.setup === "unstale" ? { ...row, verdict } : row));
  return {
    tables: [{ title: `Stale reads of ${ids.length}, ${SETTLE_MS} ms after the writes returned`, rows: judged }],
  };
}
