-- Voids digests: the one thing that a write, a stream record, a queue message and the outbox all come down to.
local Call = require("call")
local Change = require("change")
local Entry = require("entry")
local Filter = require("filter")
local Journal = require("journal")
local Marks = require("marks")

local Void = {}

local function entryKey(digest)
  return Call.prefix .. "entry:" .. digest
end

-- A target is a digest, followed by the fingerprint of the value that the write left if that is known.
-- Returns the plan for them, whose `keys` must be read before `Void.apply`.
function Void.plan(targets)
  local plan = { digests = {}, sources = {}, present = {}, fingerprints = {}, keys = { Journal.key } }
  for i, target in ipairs(targets) do
    local digest, fingerprint = string.sub(target, 1, DIGEST_CHARS), string.sub(target, DIGEST_CHARS + 1)
    local source = string.sub(digest, 1, SOURCE_CHARS)
    plan.digests[i] = digest
    if not plan.present[source] then
      plan.present[source], plan.sources[#plan.sources + 1] = {}, source
      plan.keys[#plan.keys + 1] = Filter.key(source)
    end
    if fingerprint ~= NO_VALUE and string.find(digest, "^%x+$") then
      table.insert(plan.present[source], digest)
    end
    if fingerprint ~= "" then
      plan.fingerprints[entryKey(digest)] = fingerprint
      plan.keys[#plan.keys + 1] = entryKey(digest)
    end
  end
  return plan
end

-- Every digest that the write touches: its own, "anything in this source", and each index that its writer did not know.
function Void.reach(plan, knownIndexes)
  local digests = { unpack(plan.digests) }
  for _, source in ipairs(plan.sources) do
    digests[#digests + 1] = source .. ANY_WRITE
  end
  local unknown = {}
  for index in pairs(Change.factsOf(Call).indexes) do
    if plan.present[string.sub(index, 1, SOURCE_CHARS)] and not knownIndexes[index] then
      unknown[#unknown + 1] = index
    end
  end
  table.sort(unknown)
  for _, index in ipairs(unknown) do
    digests[#digests + 1] = index
  end
  return digests
end

-- An entry that already equals what was written is kept, unless a refresh that began earlier could replace it.
local function alreadyRight(text, fingerprint)
  local entry = fingerprint and Entry.parse(text, Call.head.epoch)
  return entry and entry.claim == "" and string.match(entry.fingerprint, "^[^.]*") == fingerprint
end

-- `values` are those of the plan's keys. The caller saves the head.
function Void.apply(plan, values, digests, late)
  local texts = {}
  for i, key in ipairs(plan.keys) do
    texts[key] = values[i]
  end
  local doomed, journalled = {}, {}
  for _, digest in ipairs(digests) do
    local key = entryKey(digest)
    doomed[#doomed + 1] = Marks.key(digest)
    -- The journal takes any digest of a source to stand for this one too.
    if string.sub(digest, SOURCE_CHARS + 1) ~= ANY_WRITE then
      journalled[#journalled + 1] = digest
      doomed[#doomed + 1] = not alreadyRight(texts[key], plan.fingerprints[key]) and key or nil
    end
  end
  for first = 1, #doomed, MAX_VALUES do
    redis.call("DEL", unpack(doomed, first, math.min(first + MAX_VALUES - 1, #doomed)))
  end
  for _, source in ipairs(plan.sources) do
    if texts[Filter.key(source)] and #plan.present[source] > 0 then
      Filter.feed(plan.present[source], texts[Filter.key(source)])
    end
  end
  Journal.open(texts[Journal.key])
  Journal.append(journalled, late)
end

return Void
