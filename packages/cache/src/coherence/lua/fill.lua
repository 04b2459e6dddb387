-- Ends a claim on some keys of one source. KEYS holds their entries, `input.loads` what became of each, and ARGV from 7
-- on their bodies. Each key gets "stored watchedUntil" or "refused watchedUntil".
--
-- Late fill: A claims, A reads v1, B writes v2 and invalidates, A offers v1. The write deleted A's claim, or left one
-- of the value's dependencies in the journal, so Redis does not store v1. Whoever began to wait before that write may
-- still have it, which keeps a key that is written without pause from starving its readers.
local Call = require("call")
local Dependencies = require("dependencies")
local Entry = require("entry")
local Journal = require("journal")
local Marks = require("marks")
local Watches = require("watches")

local OFFER_MS = 1000

local input = Call.input()
local claim, loads = input.claim, input.loads
local sourceDigest = string.sub(KEYS[2], -DIGEST_CHARS, SOURCE_CHARS - DIGEST_CHARS - 1) .. WHOLE_SOURCE
local values = Call.open({ Journal.key, Marks.key(sourceDigest), unpack(KEYS, 2) })
local head, now = Call.head, Call.now
Journal.open(values[1])

local everyDependency = {}
for _, load in ipairs(loads) do
  for _, digest in ipairs(load.dependencies) do
    everyDependency[#everyDependency + 1] = digest
  end
end
local marks = Marks.read(everyDependency)
marks[sourceDigest] = values[2]

-- A watch is granted also for a value that is refused: it covers the next load of that key.
local anyWatch = false
for i, load in ipairs(loads) do
  load.digest = string.sub(KEYS[i + 1], -DIGEST_CHARS)
  load.digests = { sourceDigest, unpack(load.dependencies) }
  load.watchedUntil = 0
  if load.watchMs > 0 then
    anyWatch, load.watchedUntil = true, now + load.watchMs
    Watches.grant(load.digest, load.watchedUntil)
    for _, digest in ipairs(load.digests) do
      Watches.grant(digest, load.watchedUntil)
    end
  end
end
if anyWatch then
  Watches.save()
end

local function offer(load, entry)
  entry.expiresAt = now + OFFER_MS
  Entry.store(Call.prefix .. "offer:" .. load.digest, entry, head.epoch)
end

local results, hot = {}, {}
for i, load in ipairs(loads) do
  local key, entry = KEYS[i + 1], load.entry
  local held = Entry.parse(values[i + 2], head.epoch)
  local mine = held and held.claim == claim.token .. claim.position
  local through = entry and Dependencies.rightThrough(load.digests, claim, marks) or -1
  local stored = mine and through == head.position
  if entry then
    entry.dependencies, entry.body = table.concat(load.dependencies), ARGV[i + 6]
  end
  if stored then
    Dependencies.mark(load.digests, claim, marks, load.neededUntil)
    entry.position, entry.watchedUntil = claim.position, load.watchedUntil
    Entry.store(key, entry, head.epoch)
    hot[#hot + 1] = load.wasListed and load.watchedUntil > 0 and load.digest or nil
  else
    -- A refresh that failed keeps its claim, as a pause before the next one.
    if mine and (held.fingerprint == "" or load.surrender == "unstorable") then
      redis.call("DEL", key)
    end
    if through >= 0 then
      entry.position = math.min(through, Journal.unwrittenThrough(load.digest, claim.position))
      offer(load, entry)
    elseif not entry and load.surrender ~= "released" then
      offer(load, { position = head.position, fingerprint = load.surrender, loadedAt = now, body = "" })
    end
  end
  results[i] = (stored and "stored " or "refused ") .. load.watchedUntil
end
if #hot > 0 then
  require("sharing").list(hot)
end
return Call.reply(results)
