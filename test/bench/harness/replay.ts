import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { readTrace } from "../hit-ratio.ts";
import { syntheticWorkloads, type Workload } from "../hit-ratio-workloads.ts";
import { idOf } from "./catalog.ts";
import type { Container, Name } from "./contenders.ts";
import { Fleet } from "./fleet.ts";
import { isolated } from "./isolated.ts";
import type { Link } from "./link.ts";
import { inTurn, mean, sum } from "./measure.ts";
import { redisSentBytes } from "./redis-cpu.ts";

/** Where the timed stretches end. One would show only a phase of a trace, in memories that are still filling. */
const STRETCH_ENDS = [36_000, 48_000, 60_000, 72_000];
const TIMED_REQUESTS = 4000;
const REQUESTS_A_WRITE = 100;
const WITHOUT_MEMORY: Name[] = ["Redis alone", "table alone"];

interface Stretch {
  /** Shared out among the containers to warm their memories. Empty for a start with nothing in Redis either. */
  readonly earlier: string[];
  readonly timed: string[];
}

export interface Traffic {
  readonly name: string;
  readonly stretches: Stretch[];
}

export interface Shape {
  readonly containers: number;
  /** Between a container's requests. Without one, many containers would wait for this process's one core. */
  readonly pauseMs?: number;
  /** The share of containers that is replaced by new ones before each timed stretch. */
  readonly replaced?: number;
}

function trafficOf({ name, ids }: Workload): Traffic {
  const ends = new Set(STRETCH_ENDS.map((end) => Math.min(end, ids.length)));
  const stretches = [...ends].map((end, i) => {
    const requests = ids.slice(STRETCH_ENDS[i - 1] ?? 0, end).map(idOf);
    return { earlier: requests.slice(0, -TIMED_REQUESTS), timed: requests.slice(-TIMED_REQUESTS) };
  });
  return { name, stretches };
}

/** The given traces, and Zipf last. */
export const trafficFrom = (tracePaths: readonly string[]): Traffic[] =>
  [...tracePaths.map(readTrace), syntheticWorkloads()[0]].map(trafficOf);

/** Counts the reads of a key whose current version the same container has read before. */
class Rereads {
  count = 0;
  readonly #readers = new Map<string, Set<Container>>();

  read(container: Container, id: string): void {
    const readers = this.#readers.get(id) ?? new Set();
    if (readers.has(container)) this.count++;
    this.#readers.set(id, readers.add(container));
  }

  write(id: string): void {
    this.#readers.delete(id);
  }
}

async function replay(name: Name, link: Link, shape: Shape, { stretches }: Traffic) {
  await using fleet = new Fleet(name, link);
  const [filler, ...containers] = await fleet.open(1 + shape.containers);
  const rereads = new Rereads();

  async function warm({ earlier, timed }: Stretch) {
    const held = WITHOUT_MEMORY.includes(name) ? [] : earlier;
    fleet.catalog.latencyMs = 0;
    await fleet.readAll(filler, new Set(timed).difference(new Set(held)));
    const read = (id: string, i: number) => {
      rereads.read(containers[i % containers.length], id);
      return fleet.read(containers[i % containers.length], id);
    };
    await pMap(held, read, { concurrency: 100 });
    fleet.catalog.latencyMs = link.tableMs;
  }

  async function time(ids: string[]): Promise<number[]> {
    const latencies: number[] = [];
    const requests = ids.entries();
    await Promise.all(
      containers.map(async (container, number) => {
        // Otherwise all would send their first requests in one instant, and queue for this process.
        if (shape.pauseMs) await sleep((shape.pauseMs * number) / containers.length);
        for (const [i, id] of requests) {
          if (i % REQUESTS_A_WRITE === REQUESTS_A_WRITE / 2) {
            rereads.write(id);
            await fleet.write(container, id);
          } else {
            rereads.read(container, id);
            latencies.push(await fleet.read(container, id));
          }
          await (shape.pauseMs ? sleep(shape.pauseMs) : nextTurn());
        }
      }),
    );
    return latencies;
  }

  const counters = async () => ({
    stale: fleet.staleReads,
    rereads: rereads.count,
    bytes: await redisSentBytes(link),
  });
  const runs = await inTurn(name === "table alone" ? stretches.slice(0, 1) : stretches, async (stretch) => {
    if (stretch.earlier.length > 0) await warm(stretch);
    const fresh = await fleet.open(Math.round((shape.replaced ?? 0) * shape.containers));
    containers.splice(0, fresh.length);
    containers.push(...fresh);
    globalThis.gc();
    const before = await counters();
    const latencies = await time(stretch.timed);
    return { latencies, before, after: await counters() };
  });

  const latencies = runs.flatMap((run) => run.latencies);
  const total = (counter: string) => sum(runs.map(({ before, after }) => after[counter] - before[counter]));
  return {
    setup: name,
    meanMs: mean(latencies),
    /** A round trip takes 2 ms at the least. */
    freePercent: (100 * latencies.filter((ms) => ms < 1).length) / latencies.length,
    rereadPercent: (100 * total("rereads")) / latencies.length,
    bytesARead: total("bytes") / latencies.length,
    staleReads: total("stale"),
  };
}

export type Replayed = Awaited<ReturnType<typeof replay>>;

export function replayAll(name: Name, link: Link, shape: Shape, traffic: Traffic[]): Promise<Replayed[]> {
  return inTurn(traffic, (one) => replay(name, link, shape, one));
}

/** One result for each traffic, from a process of its own. */
export const replayedBy = (name: Name, link: Link, shape: Shape, traffic: Traffic[]): Promise<Replayed[]> =>
  isolated(import.meta.url, replayAll, name, link, shape, traffic);
