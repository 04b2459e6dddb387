import type { Names } from "../protocol/names.ts";
import type { RedisConnection } from "../redis/connection.ts";
import { lua } from "../redis/port.ts";
import type { Runtime } from "../runtime.ts";
import type { Mode } from "./options.ts";

// A lock is a line of places in order of arrival, each with its own expiry. A place is granted once nothing ahead of it
// conflicts with it, so neither writers nor readers starve. The line is one string, since Upstash may evict one key of
// several, or merge a hash field by field: "<last fence>;<W or R if held, w or r if waiting><owner>:<expiry>,...".

/** A waiter that stops asking loses its place after this long. */
export const PLACE_MS = 1000;
/** Every script reads the whole line, so it must stay short. */
const MAX_WAITERS = 256;
/** How long an empty line remembers its last fence, which saves the next writer a read of the control table. */
const HINT_MS = 60_000;
/** Outlasts any call that is still on its way. */
const RECEIPT_MS = 15_000;

const LINES = `
  local call, owner, mode, ttl = redis.call, ARGV[1], ARGV[2], tonumber(ARGV[3])
  local time = call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local texts, lines = call('MGET', unpack(KEYS)), {}
  -- The last key holds what this owner's release answered.
  local receipt = texts[#KEYS]
  local placed, held = true, true
  for i = 1, #KEYS - 1 do
    local text = texts[i] or ''
    local line = { key = KEYS[i], hint = tonumber(text:match('^%d+') or '') }
    for kind, who, expiry in text:gmatch('[;,](%a)(%w+):(%d+)') do
      if tonumber(expiry) > now then
        line[#line + 1] = { kind = kind, who = who, expiry = tonumber(expiry) }
        if who == owner then line.own = line[#line] end
      end
    end
    placed = placed and line.own ~= nil
    held = held and placed and line.own.kind == mode:upper()
    lines[i] = line
  end

  -- Gives this owner's place in every line a kind and a life. A life of 0 removes it.
  local function save(kind, life)
    for _, line in ipairs(lines) do
      if line.own then line.own.kind, line.own.expiry = kind, now + life end
      local places, last = {}, now
      for _, place in ipairs(line) do
        if place.expiry > now then
          places[#places + 1] = string.format('%s%s:%.0f', place.kind, place.who, place.expiry)
          last = math.max(last, place.expiry)
        end
      end
      local hint = line.hint and string.format('%.0f', line.hint) or ''
      local keep = last - now + (line.hint and ${HINT_MS} or 0)
      if keep > 0 then call('SET', line.key, hint .. ';' .. table.concat(places, ','), 'PX', keep)
      else call('DEL', line.key) end
    end
  end`;

const ACQUIRE = lua(
  LINES,
  `
  -- Late acquire: the call stalls, its owner gives up and releases, and then the call arrives.
  if receipt then return { 'refused' } end
  local ahead, waiters = 0, 0
  for _, line in ipairs(lines) do
    -- All lines are joined in one step, so any two owners stand in the same order everywhere and cannot deadlock.
    if not placed then
      if line.own then line.own.expiry = 0 end
      line.own = { who = owner }
      line[#line + 1] = line.own
    end
    local conflicts, waiting = 0, 0
    for _, place in ipairs(line) do
      if place == line.own then break end
      if place.who ~= owner and (mode == 'w' or place.kind:lower() == 'w') then conflicts = conflicts + 1 end
      if place.kind == place.kind:lower() then waiting = waiting + 1 end
    end
    ahead, waiters = math.max(ahead, conflicts), math.max(waiters, waiting)
  end
  if ahead == 0 then
    save(mode:upper(), ttl)
    return { 'granted', lines[1].hint }
  end
  if ARGV[4] ~= 'stay' or waiters >= ${MAX_WAITERS} then
    if placed then save(mode, 0) end
    return { 'refused' }
  end
  if not placed or lines[1].own.expiry - now < ${PLACE_MS * 0.75} then save(mode, ${PLACE_MS}) end
  return { 'waiting', ahead }`,
);

const RENEW = lua(LINES, "if not held then return 0 end save(mode:upper(), ttl) return 1");

const RELEASE = lua(
  LINES,
  `
  if receipt then return tonumber(receipt) end
  if held then lines[1].hint = tonumber(ARGV[4]) or lines[1].hint end
  save(mode, 0)
  call('SET', KEYS[#KEYS], held and '1' or '0', 'PX', ${RECEIPT_MS})
  return held and 1 or 0`,
);

type Answer = ["granted", lastFence?: number] | ["waiting", ahead: number] | ["refused"];

export interface LineParts {
  readonly names: Pick<Names, "prefix" | "entry">;
  readonly redis: Pick<RedisConnection, "eval">;
  readonly runtime: Runtime;
  readonly settings: { readonly redisTimeoutMs: number };
}

/** One owner's place in the lines of `keys`. Each call is safe to repeat, and throws `REDIS_UNAVAILABLE`. */
export class PlaceInLine {
  readonly #run: (script: string, argument?: string) => Promise<unknown>;

  constructor({ names, redis, runtime, settings }: LineParts, keys: readonly string[], mode: Mode, ttlMs: number) {
    const owner = runtime.token();
    const allKeys = [...keys, `${names.prefix}released:${owner}`];
    const timeoutMs = settings.redisTimeoutMs + Math.floor(keys.length / 2);
    this.#run = (script, argument = "") =>
      redis.eval(script, allKeys, [owner, mode.charAt(0), String(ttlMs), argument], timeoutMs);
  }

  /** Takes all the locks or none. If they are busy it stays in line, or leaves. */
  async acquire(ifBusy: "stay" | "leave"): Promise<Answer> {
    return (await this.#run(ACQUIRE, ifBusy)) as Answer;
  }

  /** Returns whether the locks were still held. */
  async renew(): Promise<boolean> {
    return (await this.#run(RENEW)) === 1;
  }

  /** Returns whether the locks were still held. */
  async release(lastFence?: number): Promise<boolean> {
    return (await this.#run(RELEASE, lastFence?.toString())) === 1;
  }
}
