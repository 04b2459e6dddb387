import type { RedisServer } from "../../packages/local/src/redis/server.ts";
import { World } from "./world.ts";

/** Runs a script unchanged, except that TIME is the last argument and expiries are reported instead of set. */
function onVirtualTime(script: string): string {
  return `
local clock, lives, real = tonumber(table.remove(ARGV)), {}, redis.call
local function live(key, ms, from)
  ms = tonumber(ms)
  if from and (ms < 1 or ms % 1 ~= 0) then error('invalid expire time ' .. ms) end
  lives[#lives + 1] = {key, (from or 0) + ms}
end
local redis = setmetatable({call = function(name, ...)
  local key, value, option, ms = ...
  if name == 'TIME' then return {tostring(math.floor(clock / 1000)), tostring(clock % 1000 * 1000)} end
  if name == 'PEXPIRE' then
    if real('EXISTS', key) == 1 then live(key, value, clock) end
  elseif name == 'SET' and (not option or option == 'PX' or option == 'PXAT') then
    local result = real('SET', key, value)
    live(key, ms or 0, option and (option == 'PX' and clock or 0))
    return result
  elseif name == 'SET' or name:find('EXPIRE') or name:find('TTL') or name:find('EX$') then
    error('the simulation has no virtual time for this ' .. name)
  else
    if name == 'DEL' or name == 'UNLINK' then for _, gone in ipairs({...}) do live(gone, 0) end end
    if name == 'RENAME' then lives[#lives + 1] = {value, key} end
    return real(name, ...)
  end
end}, {__index = redis})
return {(function() ${script.replace(/^#!.*/, "")}
end)() or false, lives}`;
}

const selected = new WeakMap<RedisServer, number>();
const loadedScripts = new WeakMap<RedisServer, Map<string, unknown>>();

/** One database of a real Redis, on the world's clock. Call it only from an action of the world, so that calls never overlap. */
export class VirtualRedis {
  readonly #server: RedisServer;
  readonly #world: World;
  readonly #database: number;
  #expiries = new Map<string, number>();

  constructor(server: RedisServer, world: World, database: number) {
    this.#database = database;
    this.#server = server;
    this.#world = world;
  }

  async eval(script: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const sha = await this.#load(script);
    const time = World.WALL_START + Math.floor(this.#world.now);
    const expired: string[] = [];
    for (const [key, at] of this.#expiries) if (at < time) expired.push(key);
    // Outside the script, because a script that has written once is no longer refused by a full Redis.
    const [, , reply] = await Promise.all([
      this.#select(),
      expired.length > 0 && this.evict(expired),
      this.#server.command("EVALSHA", sha, keys.length, ...keys, ...args, time),
    ]);
    const [result, lives] = reply as [unknown, [string, number | string][]];
    for (const [key, life] of lives) {
      const at = typeof life === "string" ? this.#expiries.get(life) : life;
      if (at) this.#expiries.set(key, at);
      else this.#expiries.delete(key);
    }
    return result;
  }

  async keys(): Promise<string[]> {
    await this.#select();
    return ((await this.#server.command("KEYS", "*")) as string[]).sort();
  }

  async evict(keys: readonly string[]): Promise<void> {
    for (const key of keys) this.#expiries.delete(key);
    if (keys.length > 0) await Promise.all([this.#select(), this.#server.command("DEL", ...keys)]);
  }

  async flush(): Promise<void> {
    this.#expiries.clear();
    await Promise.all([this.#select(), this.#server.command("FLUSHDB")]);
  }

  fill(full: boolean): Promise<void> {
    return this.#server.fill(full);
  }

  /** Returns the function that goes back to this moment, as a failover to a lagging replica does. */
  async snapshot(): Promise<() => Promise<void>> {
    const expiries = new Map(this.#expiries);
    const keys = await this.keys();
    const dumps = await Promise.all(keys.map((key) => this.#server.commandBytes("DUMP", [key])));
    return async () => {
      await this.flush();
      await Promise.all(keys.map((key, i) => this.#server.command("RESTORE", key, 0, dumps[i] as Buffer)));
      this.#expiries = expiries;
    };
  }

  #select(): Promise<unknown> | undefined {
    if (selected.get(this.#server) === this.#database) return undefined;
    selected.set(this.#server, this.#database);
    return this.#server.command("SELECT", this.#database);
  }

  async #load(script: string): Promise<string> {
    const scripts = loadedScripts.get(this.#server) ?? new Map();
    loadedScripts.set(this.#server, scripts);
    if (!scripts.has(script)) scripts.set(script, await this.#server.command("SCRIPT", "LOAD", onVirtualTime(script)));
    return scripts.get(script);
  }
}
