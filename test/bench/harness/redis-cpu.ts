import { Redis } from "ioredis";
import type { Link } from "./link.ts";

/** The CPU microseconds that the Redis server spends while `work` runs, on the network as well as in scripts. */
export async function redisCpuUs({ redisPort }: Link, work: () => unknown): Promise<number> {
  const redis = new Redis(redisPort, "127.0.0.1");
  const used = async () => {
    const info = await redis.info("cpu");
    const seconds = (kind: string) => Number(new RegExp(`used_cpu_${kind}:(\\S+)`).exec(info)[1]);
    return 1e6 * (seconds("sys") + seconds("user"));
  };
  try {
    const before = await used();
    await work();
    return (await used()) - before;
  } finally {
    redis.disconnect();
  }
}

/** All that the Redis server has sent to its clients so far. */
export async function redisSentBytes({ redisPort }: Link): Promise<number> {
  const redis = new Redis(redisPort, "127.0.0.1");
  try {
    return Number(/total_net_output_bytes:(\d+)/.exec(await redis.info("stats"))[1]);
  } finally {
    redis.disconnect();
  }
}
