// The scenes of one version taking over from another. Under even traffic each version keeps emptying the other's cache,
// and little is served from it. So these leave Redis to the outgoing version, until one container of the incoming one writes.
import { setTimeout as sleep } from "node:timers/promises";
import { resolveSettings } from "../../packages/cache/src/settings.ts";
import { anyOf } from "../../packages/demo/src/traffic/load.ts";
import { FAULTS_OF_ONE_REDIS, FAULTS_OUTSIDE_REDIS, type Fault } from "./faults.ts";
import type { MixedFleet, Version } from "./mixed-fleet.ts";

const { trustMs } = resolveSettings({ namespace: "defaults" });
const WRITES = 30;
/** Each takes seconds. */
const WRITES_WITHOUT_REDIS = 2;
/** Long enough for every container to have probed Redis. */
const RECOVERY_MS = 1500;

export interface Rollout {
  from: Version;
  to: Version;
}

export type Scene = (fleet: MixedFleet, rollout: Rollout) => Promise<void>;

type Play = (fleet: MixedFleet, id: string, reader: string, writer: string) => Promise<void>;

const repeated =
  (times: number, play: Play): Scene =>
  async (fleet, { from, to }) => {
    for (let done = 0; done < times; done++) {
      const [id, reader] = [anyOf(fleet.side.ids), anyOf(fleet.versions[from])];
      await fleet.side.traffic.write(id, reader);
      await play(fleet, id, reader, anyOf(fleet.versions[to]));
    }
  };

export const writeBetweenReads = repeated(WRITES, ({ side }, ...cast) => side.writeBetweenReads(...cast));

/** By its second write, the writer takes the outage for a long one. */
const writeWhileCutOff = repeated(WRITES_WITHOUT_REDIS, async ({ side, services }, id, reader, writer) => {
  const reconnect = services.bridge.cutOff(writer, "reset");
  await side.writeBetweenReads(id, reader, writer);
  await side.writeBetweenReads(id, reader, writer);
  reconnect();
  await sleep(RECOVERY_MS);
});

const writeInOutage = repeated(WRITES_WITHOUT_REDIS, async ({ side: { traffic }, services }, id, reader, writer) => {
  await traffic.read(id, reader);
  const reconnect = services.bridge.fail("reset");
  await traffic.write(id, writer);
  await sleep(trustMs);
  reconnect();
  await traffic.read(id, reader);
  await sleep(RECOVERY_MS);
  await traffic.read(id, reader);
});

export interface Part {
  /** Neither version reads the other's outbox, so a writer that misses Redis is covered only by the bypass. */
  needsBypass: boolean;
  scenes: Record<string, Scene>;
  /** These strike while both versions read and write. */
  faults: Record<string, Fault>;
}

export const PARTS: Part[] = [
  { needsBypass: false, scenes: { "the incoming version writes": writeBetweenReads }, faults: FAULTS_OUTSIDE_REDIS },
  {
    needsBypass: true,
    scenes: { "it writes while cut off from Redis": writeWhileCutOff, "it writes while Redis is down": writeInOutage },
    faults: FAULTS_OF_ONE_REDIS,
  },
];
