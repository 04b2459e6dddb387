import type { Mode } from "../lock-contract.ts";
import type { RedisConnection } from "../redis/connection.ts";
import { perScript } from "../redis/port.ts";
import { link } from "../redis/script.ts";
import type { Runtime } from "../runtime.ts";
import { modules } from "./lua/modules.ts";

/** A waiter that stops asking loses its place after this long. */
export const PLACE_MS = 1000;

const scriptNamed = perScript((name) => link(modules, name, { PLACE_MS }));

type Answer = ["granted", lastFence?: number] | ["waiting", ahead: number] | ["refused"];

export interface LineParts {
  /** Goes before every key of a lock, at whichever shard. */
  readonly prefix: string;
  redisFor(name: string): Pick<RedisConnection, "eval">;
  readonly runtime: Runtime;
}

/** One owner's place in the lines of `keys`: see lua/lines.lua. Each call is safe to repeat, and throws `REDIS_UNAVAILABLE`. */
export class PlaceInLine {
  readonly #run: (script: string, argument?: string) => Promise<unknown>;

  constructor({ prefix, redisFor, runtime }: LineParts, keys: readonly string[], mode: Mode, ttlMs: number) {
    const owner = runtime.token();
    const allKeys = [...keys, `${prefix}released:${owner}`];
    // The locks on one table's items are at one shard, since a batch takes several of them in one step.
    const name = (keys[0] as string).slice(prefix.length);
    const redis = redisFor(/^lock\/[^:#]+/.exec(name)?.[0] ?? name);
    const options = { size: keys.length, tentative: true };
    this.#run = (script, argument = "") =>
      redis.eval(scriptNamed(script), allKeys, [owner, mode.charAt(0), String(ttlMs), argument], options);
  }

  /** Takes all the locks or none. If they are busy it stays in line, or leaves. */
  async acquire(ifBusy: "stay" | "leave"): Promise<Answer> {
    return (await this.#run("acquire", ifBusy)) as Answer;
  }

  /** Returns whether the locks were still held. */
  async renew(): Promise<boolean> {
    return (await this.#run("renew")) === 1;
  }

  /** Returns whether the locks were still held. */
  async release(lastFence?: number): Promise<boolean> {
    return (await this.#run("release", lastFence?.toString())) === 1;
  }
}
