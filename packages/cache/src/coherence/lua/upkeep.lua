-- What some hits need besides an answer: a look at their dependencies, a watch, a refresh, a longer life,
-- or to be counted towards the hot set.
local Call = require("call")
local Entry = require("entry")
local Marks = require("marks")

local Upkeep = {}

-- An entry is listed as hot once this many containers have asked for it after the one that loaded it.
local HOT_ASKERS = 4

local watches, changed, hot = nil, {}, {}

-- Takes the entry from each key that depends on something written since. Past a bound, keys wait for the next call.
function Upkeep.dropOutdated(asked)
  local digests, listed, work = {}, {}, 0
  for _, one in ipairs(asked) do
    one.postponed = one.entry ~= nil and work >= MAX_VALUES
    one.dependencies = one.entry and not one.postponed and Entry.dependencies(one.entry) or {}
    work = work + #one.dependencies
    for _, digest in ipairs(one.dependencies) do
      if not listed[digest] then
        listed[digest], digests[#digests + 1] = true, digest
      end
    end
  end
  local marks = Marks.read(digests)
  for _, one in ipairs(asked) do
    for _, digest in ipairs(one.dependencies) do
      if one.entry and Marks.parse(marks[digest]) > one.entry.position then
        one.entry = nil
      end
    end
  end
end

local function watch(one, sourceDigest)
  local watchedUntil = Call.now + one.watchMs
  watches = require("watches")
  watches.grant(string.sub(one.key, -DIGEST_CHARS), watchedUntil)
  watches.grant(sourceDigest, watchedUntil)
  for _, digest in ipairs(one.dependencies or {}) do
    watches.grant(digest, watchedUntil)
  end
  one.entry.watchedUntil = watchedUntil
end

-- Returns "refresh" if this caller is to load the entry again, and otherwise "hit".
local function prolong(one)
  local entry, now, input = one.entry, Call.now, Call.input()
  if input.peek then
    return "hit"
  end
  local freshUntil, expiresAt, extendBy, maxAt =
    entry.freshUntil + 0, entry.expiresAt + 0, entry.extendBy + 0, entry.maxAt + 0
  local mine = string.sub(entry.claim, 1, #input.claimant) == input.claimant
  local refresh = freshUntil > 0 and freshUntil <= now and (mine or entry.claimUntil + 0 <= now)
  local extend = expiresAt < maxAt and expiresAt - now < extendBy / 2
  if refresh then
    entry.claim, entry.claimUntil = input.claimant .. Call.head.position, now + input.refreshMs
  end
  if extend then
    entry.expiresAt = math.min(now + extendBy, maxAt)
  end
  if refresh or extend then
    Entry.store(one.key, entry, Call.head.epoch)
  end
  return refresh and "refresh" or "hit"
end

-- Returns the finding.
function Upkeep.tend(one, sourceDigest)
  local entry = one.entry
  local finding = (entry.freshUntil ~= "0" or entry.extendBy ~= "0") and prolong(one) or "hit"
  if one.needsWatch then
    watch(one, sourceDigest)
  end
  if one.counts then
    entry.askers = (entry.askers + 1) % HOT_ASKERS
    hot[#hot + 1] = entry.askers == 0 and string.sub(one.key, -DIGEST_CHARS) or nil
  end
  changed[#changed + 1] = (one.needsWatch or one.counts) and one or nil
  return finding
end

-- An entry repeats its watch only once the watch is recorded, in case Redis refuses one of the writes.
function Upkeep.finish()
  if watches then
    watches.save()
  end
  for _, one in ipairs(changed) do
    redis.call("SETRANGE", one.key, 0, Entry.formatFront(one.entry))
  end
  if #hot > 0 then
    require("sharing").list(hot)
  end
end

return Upkeep
