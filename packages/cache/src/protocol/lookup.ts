import { lua } from "../redis/port.ts";
import { DIGEST_CHARS } from "./digests.ts";
import { ENTRY_LUA } from "./entry.ts";
import { FILTER_LUA } from "./filter-lua.ts";
import { LOG_LUA, TRUSTING_LUA } from "./log-lua.ts";

/** A holder that goes quiet for this long is replaced. */
export const CLAIM_MS = 750;
/** A claim outlasts its turn, so that a holder who is slow but was not replaced can still store its value. */
export const CLAIM_KEPT_MS = 30_000;
/** Upstash refuses replies over 10 MB, and escaping can double a payload. */
export const MAX_CALL_BYTES = 2_000_000;

/** What Redis says of one key. */
export type Finding =
  | "hit"
  /** A hit past its soft life, which this caller should refresh. */
  | "refresh"
  /** A value that could not be stored, but is new enough for this waiter. */
  | "offer"
  | "claimed"
  | "busy"
  | "filtered"
  /** The holder's value is too large to share. */
  | "oversize"
  /** The holder's load failed, and so did the one before. */
  | "failed"
  /** The reply is full. */
  | "again";

export interface LookupInput {
  /** The digest of the table or loader. */
  readonly source: string;
  readonly filter: boolean;
  /** Asks for whatever Redis holds, trusted or not, and claims nothing. */
  readonly peek: boolean;
  /** How long a refresh is left to one caller. */
  readonly refreshMs: number;
  /** Where the log and Redis's clock stood when this caller began to wait. */
  readonly waiting: { readonly epoch: string; readonly seq: number; readonly time: number } | undefined;
}

/** In place of the fingerprint of the container's own copy: the entry is damaged, so claim it. */
export const DISTRUST = "!";

/** Each key comes with its digest and that fingerprint. Each gets a `Finding` and an entry's text. */
export const LOOKUP = lua(
  LOG_LUA,
  TRUSTING_LUA,
  ENTRY_LUA,
  FILTER_LUA,
  `
  local input, count = ask.input, #KEYS - 1
  local keys, waiting = {unpack(KEYS, 2)}, input.waiting
  keys[count + 1], keys[count + 2] = P .. 'mark:' .. input.source, filterKey(input.source)
  for i = 1, waiting and count or 0 do keys[count + 2 + i] = offerKey(keys[i]) end
  local values = open(keys)
  if not input.peek and not mayAnswer() then return reply({}) end
  local cleared = ensureMark(input.source, values[count + 1])

  local entries, digests, marks, tags = {}, {}, {}, {}
  for i = 1, count do
    local e = parse(values[i])
    digests[i] = ARGV[i + 1]:sub(1, ${DIGEST_CHARS})
    if e and e.seq >= cleared and e.seq >= voidedAt(digests[i]) and ARGV[i + 1]:sub(-1) ~= '${DISTRUST}' then
      entries[i] = e
      if e.tags ~= '' then
        for tag in tagsOf(e) do
          if not marks[tag] then marks[tag], tags[#tags + 1] = 0, tag end
        end
      end
    end
  end
  for from = 1, #tags, 4000 do
    local names = {}
    for n = from, math.min(from + 3999, #tags) do names[#names + 1] = P .. 'mark:' .. tags[n] end
    for n, text in ipairs(call('MGET', unpack(names))) do marks[tags[from + n - 1]] = markOf(text) or math.huge end
  end

  local filter, unknown = input.filter and values[count + 2] and filtersOf(values[count + 2]).live, {}
  for i = 1, count do
    local e = entries[i]
    if e and e.tags ~= '' then
      for tag in tagsOf(e) do
        if e.seq < marks[tag] or e.seq < voidedAt(tag) then entries[i] = nil end
      end
    end
    if filter and not entries[i] and filter.seq >= cleared and filter.seq >= voidedAt(digests[i]) then unknown[#unknown + 1] = digests[i] end
  end
  local absent = touchBits(keys[count + 2] .. ':live', filter, unknown)

  local results, room = {}, ${MAX_CALL_BYTES}
  for i = 1, count do
    local e, finding, text = entries[i], 'busy', ''
    local offer = waiting and waiting.epoch == head.epoch and parse(values[count + 2 + i])
    if room < 0 then
      finding = 'again'
    elseif e and e.print ~= '' then
      local refresh = not input.peek and e.fresh > 0 and e.fresh <= now and e.claimUntil <= now
      local extend = not input.peek and e.expires < e.maxAt and e.expires - now < e.life / 2
      if refresh then e.claim, e.claimUntil = ask.token, now + input.refreshMs end
      if extend then e.expires = math.min(now + e.life, e.maxAt) end
      if refresh or extend then store(keys[i], e) end
      finding = e.claim == ask.token and 'refresh' or 'hit'
      text = ARGV[i + 1] == digests[i] .. e.print and e.text:sub(1, e.at - 1) or e.text
    elseif absent[digests[i]] then
      finding = 'filtered'
    elseif offer and offer.at <= #offer.text and offer.seq >= waiting.seq and ARGV[i + 1]:sub(-1) ~= '${DISTRUST}' then
      finding, text = 'offer', offer.text
    elseif offer and offer.at > #offer.text and offer.maxAt >= waiting.time then
      finding = offer.print
    elseif not input.peek and (not e or e.claimUntil <= now or e.claim == ask.token) then
      store(keys[i], bare(ask.token, now + ${CLAIM_MS}, now + ${CLAIM_KEPT_MS}, ''))
      finding = 'claimed'
    end
    results[2 * i - 1], results[2 * i], room = finding, text, room - #text
  end
  return reply(results)`,
);
