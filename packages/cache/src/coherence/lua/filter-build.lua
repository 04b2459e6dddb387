-- Building and copying a table's filter. `input.step` names one of the functions below.
local Call = require("call")
local Change = require("change")
local Filter = require("filter")
local Marks = require("marks")

local SCRATCH_MS = 300000

local input = Call.input()
local key = Filter.key(input.source)
local values = Call.open({ Marks.key(input.source), key })
local clearedAt, filters = Marks.clearedAt(input.source, values[1]), Filter.parse(values[2])

local function isWhole(name)
  local generation = filters[name]
  return generation
    and generation.position >= clearedAt
    and redis.call("GETBIT", key .. ":" .. name, Filter.WHOLE_BIT) == 1
end

local steps = {}

-- Answers with the generations, and with whether the live one and the next are whole.
function steps.inspect()
  return { cjson.encode(filters), isWhole("live") and "whole" or "missing", isWhole("next") and "whole" or "missing" }
end

-- Starts a generation, or takes over the one named by `input.resume`. From here on every invalidation sets its bits, so
-- a key is either there when the scan starts or added by its writer. Answers with nothing if another builder is busy.
--
-- Other list: a builder that counts two shards gives this one only some of the keys that it owns as one of three.
function steps.begin()
  local setUp = Change.factsOf(Call).setUp
  if setUp and setUp ~= input.setUp then
    return {}
  end
  local wanted, building = input.generation, isWhole("next") and filters.next
  if building and building.token ~= wanted.token and building.busyUntil > Call.now and not input.force then
    return {}
  end
  if building and building.token == input.resume then
    building.token, building.busyUntil = wanted.token, wanted.busyUntil
  elseif not building or building.token ~= wanted.token then
    wanted.position = Call.head.position
    wanted.stamp = table.concat({ Call.head.epoch, Call.head.position, Call.time() }, ":")
    filters.next = wanted
    redis.call("SET", key .. ":next", "A")
  end
  redis.call("SET", key, cjson.encode(filters))
  return { cjson.encode(filters.next) }
end

-- Appends ARGV[7] to the builder's scratch bitmap, unless it is a repeat or the earlier chunks were evicted.
function steps.upload()
  local scratch = key .. ":" .. input.token
  if input.offset == 0 then
    redis.call("SET", scratch, ARGV[7], "PX", SCRATCH_MS)
  elseif redis.call("STRLEN", scratch) == input.offset then
    redis.call("APPEND", scratch, ARGV[7])
  end
  return {}
end

-- Adds the scratch bitmap to the next one, notes the progress, and swaps it in if it is finished.
function steps.checkpoint()
  local generation = input.generation
  local scratch = key .. ":" .. generation.token
  if filters.live and filters.live.token == generation.token then
    return { "saved" }
  end
  if not isWhole("next") or filters.next.token ~= generation.token or filters.next.stamp ~= generation.stamp then
    redis.call("DEL", scratch)
    return { "lost" }
  end
  if redis.call("STRLEN", scratch) ~= 1 + generation.bits / 6 then
    return { "lost" }
  end
  redis.call("BITOP", "OR", key .. ":next", key .. ":next", scratch)
  redis.call("PEXPIRE", scratch, 5000)
  filters.next = generation
  if generation.finishedAt then
    filters.live, filters.next = generation, nil
    -- Should the script fail halfway, no description is left beside a bitmap of another size.
    redis.call("DEL", key)
    redis.call("RENAME", key .. ":next", key .. ":live")
  end
  redis.call("SET", key, cjson.encode(filters))
  return { "saved" }
end

-- Answers with the live generation, a chunk of its bitmap, and until when every write of the table is watched.
function steps.download()
  if not isWhole("live") or filters.live.bits > input.mostBits then
    return {}
  end
  local Watches = require("watches")
  local watchedUntil = Call.now + input.watchMs
  Watches.grant(string.sub(input.source, 1, SOURCE_CHARS) .. ANY_WRITE, watchedUntil)
  Watches.save()
  local chunk = redis.call("GETRANGE", key .. ":live", input.offset, input.offset + input.chars - 1)
  return { cjson.encode(filters.live), chunk, tostring(watchedUntil) }
end

return Call.reply(steps[input.step]())
