import { assemble, awsPorts } from "../parts.ts";
import { connectRedis } from "../redis/connect.ts";
import { systemRuntime } from "../runtime.ts";
import { type CacheOptions, resolveSettings } from "../settings.ts";

export type Container = ReturnType<typeof assemble> & { close(): void };

/** One more container of a cache, for a tool that works on its parts. */
export function startContainer(
  options: CacheOptions,
  settings = resolveSettings(options),
  redis = connectRedis(options.redis, 1),
): Container {
  const parts = assemble(settings, { runtime: systemRuntime, redis, ...awsPorts(options) });
  return {
    ...parts,
    close() {
      for (const { connection } of parts.shards.all) connection.close();
    },
  };
}

export async function closing<T>(container: Container, work: (container: Container) => Promise<T>): Promise<T> {
  try {
    return await work(container);
  } finally {
    container.close();
  }
}
