import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import type { Cloud } from "../../packages/demo/src/catalog/cloud.ts";
import { anyOf, keepDoing, numbered, popularOf } from "../../packages/demo/src/traffic/load.ts";
import { Traffic } from "../../packages/demo/src/traffic/traffic.ts";

const PRODUCTS = 300;
/** Each kind of mishap comes at least once in each quarter of the run. */
const mishapEveryMs = (durationMs: number) => Math.min(10_000, durationMs / 20);

/** Sockets leak on the paths where calls fail, so those must be taken again and again. */
function mishaps({ services }: Cloud): (() => unknown)[] {
  const { bridge, table, queue } = services;
  const redisFails = (fault) => async () => {
    const end = bridge.fail(fault);
    await sleep(700);
    end();
  };
  const dropIdle = () => {
    for (const endpoint of [bridge, table, queue]) endpoint.dropIdleConnections();
  };
  return [redisFails("hang"), dropIdle, redisFails("drop-reply"), redisFails("error")];
}

/** Makes the products, and returns the function that keeps every container under a mix of requests and mishaps. */
export async function prepareLoad(cloud: Cloud, perSecond: number, durationMs: number) {
  const traffic = new Traffic(cloud);
  const { names } = cloud.functions.api;
  const ids = numbered("product", PRODUCTS);
  await pMap(ids, (id) => traffic.write(id), { concurrency: names.length });

  const failures: string[] = [];
  const get = async (query: string, container: string) => {
    const headers = { authorization: `Bearer ${cloud.apiKey}`, "x-container": container };
    const response = await fetch(`${cloud.url}/products${query}`, { headers });
    const body = await response.text();
    if (response.status !== 200 && response.status !== 404) failures.push(`${response.status} ${body}`);
  };

  /** Requests in a hundred, and the request. */
  const mix: [number, (container: string) => Promise<unknown>][] = [
    [84, (container) => traffic.read(popularOf(ids), container)],
    [8, (container) => get(`/${randomUUID()}`, container)],
    [4, (container) => get(`?ids=${Array.from({ length: 20 }, () => popularOf(ids))}`, container)],
    [1, (container) => get("?limit=10", container)],
    [2, (container) => traffic.write(popularOf(ids), container)],
    [1, (container) => traffic.remove(anyOf(ids), container)],
  ];
  const requests = mix.flatMap(([share, request]) => Array(share).fill(request));

  return async (signal: AbortSignal) => {
    const troubles = mishaps(cloud);
    let turn = 0;
    await Promise.all([
      ...names.map((name) => keepDoing(perSecond / names.length, signal, () => anyOf(requests)(name))),
      keepDoing(1000 / mishapEveryMs(durationMs), signal, () => troubles[turn++ % troubles.length]()),
    ]);
    const { reads, writes, stale, failed, examples } = traffic.takeReport();
    return {
      reads,
      writes: writes.count,
      stale,
      failed: failed + failures.length,
      examples: [...examples, ...failures],
    };
  };
}
