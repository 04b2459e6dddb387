-- The keys of a lookup that Redis holds no value for. One caller gets the claim to load each, and the others wait.
local Call = require("call")
local Entry = require("entry")

local Miss = {}

local function digestOf(one)
  return string.sub(one.key, -DIGEST_CHARS)
end

local function absentAmong(misses, filterText, clearedAt)
  local digests = {}
  for i, one in ipairs(misses) do
    digests[i] = digestOf(one)
  end
  return require("filter").absentAmong(digests, filterText, clearedAt)
end

local function offersFor(misses)
  local keys = {}
  for i, one in ipairs(misses) do
    keys[i] = Call.prefix .. "offer:" .. digestOf(one)
  end
  return redis.call("MGET", unpack(keys))
end

-- What the last holder left for this waiter: a value that was right when its wait began, or word of why it has none.
local function takeOffer(one, offer, waiting)
  if not offer or offer.loadedAt + 0 <= one.rejectedAt + 0 then
    return nil
  end
  local body = Entry.body(offer)
  if body == "" then
    return offer.loadedAt + 0 >= waiting.time and offer.fingerprint or nil, ""
  end
  return offer.position >= waiting.position and "offer 0 " .. offer.lifetime or nil, body
end

-- The caller's idea of the time may be ahead by the delay of an earlier call, so it alone does not end another's claim.
local function standsForAnother(held, claimant)
  if not held or string.sub(held.claim, 1, #claimant) == claimant then
    return false
  end
  return held.claimUntil + 0 > Call.now or held.claimUntil + 0 > Call.time()
end

-- A claim is its claimant's token and the position. So one that a write deleted is not made again by a repeated call.
local function claim(one, claimant)
  local now, head = Call.now, Call.head
  if standsForAnother(one.entry, claimant) then
    return "busy"
  end
  Entry.store(one.key, {
    position = head.position,
    claim = claimant .. head.position,
    claimUntil = now + CLAIM_MS,
    expiresAt = now + CLAIM_KEPT_MS,
    body = "",
  }, head.epoch)
  return "claimed"
end

function Miss.answer(misses, results, room, filterText, clearedAt)
  local input, epoch = Call.input(), Call.head.epoch
  local absent = input.filtered and filterText and absentAmong(misses, filterText, clearedAt) or {}
  local offers = input.waiting and input.waiting.epoch == epoch and offersFor(misses) or {}
  for i, one in ipairs(misses) do
    local summary, body = takeOffer(one, Entry.parse(offers[i], epoch), input.waiting)
    if absent[digestOf(one)] then
      summary, body = "filtered", ""
    elseif not summary then
      summary, body = input.peek and "busy" or claim(one, input.claimant), ""
    elseif room < 0 then
      summary, body = "again", ""
    end
    results[2 * one.index - 1], results[2 * one.index], room = summary, body, room - #body
  end
end

return Miss
