import { expect, onTestFinished, test } from "vitest";
import { endure, judge, openArena } from "./chaos.ts";
import { faultsFor } from "./faults.ts";

const SHARDS = 3;
/** Each kind of fault strikes either one shard or all of them. `npm run chaos` has time for both. */
const STRIKES = [
  "killed in mid-write",
  "stream function fails",
  "each cut off from another shard",
  "one shard stopped",
  "half cut off from one shard",
  "all shards over quota",
  "all shards full",
  "one shard flushed",
  "all shards killed",
];

test("no fault makes a read stale, loses a write or fails a request that the table answered in time; cache-aside is caught", async () => {
  const arena = await openArena(4, SHARDS);
  onTestFinished(arena.stop);
  const faults = STRIKES.map((name) => faultsFor(SHARDS)[name]);
  await endure(arena, faults, { readsPerSecond: 40, calmMs: 1000, faultMs: 600, recoveryMs: 200 });

  const ours = await judge(arena.ours, 30_000);
  expect(ours, ours.examples.join("\n")).toMatchObject({ stale: 0, failed: arena.starved(), lost: 0, killed: 1 });
  expect(ours.convergedMs).not.toBe(Infinity);
  expect(arena.aside.takeReport().stale).toBeGreaterThan(0);
}, 300_000);
