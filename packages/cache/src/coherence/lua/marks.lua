-- A mark, "epoch position expiresAt", says that a digest has not been written since that position. A write deletes it.
-- An entry stands only while each digest that it depends on has a mark no newer than itself, so voiding any number of
-- entries costs one deletion, and an evicted mark costs only a miss.
local Call = require("call")

local Marks = {}

-- Saves most fills from writing their marks again.
local SPARE_MS = 900000

function Marks.key(digest)
  return Call.prefix .. "mark:" .. digest
end

-- Returns the position, which is infinite if there is no mark, and the expiry, which is 0 for never.
function Marks.parse(text)
  local epoch, position, expiresAt = string.match(text or "", "^(%x+) (%d+) (%d+)$")
  if epoch ~= Call.head.epoch then
    return math.huge, 0
  end
  return position + 0, expiresAt + 0
end

-- The texts of the marks of `digests`, by digest.
function Marks.read(digests)
  local texts = {}
  for first = 1, #digests, MAX_VALUES do
    local keys = {}
    for i = first, math.min(first + MAX_VALUES - 1, #digests) do
      keys[#keys + 1] = Marks.key(digests[i])
    end
    for i, text in ipairs(redis.call("MGET", unpack(keys))) do
      texts[digests[first + i - 1]] = text
    end
  end
  return texts
end

-- Records that `digest` has not been written since `position`, unless `text` says as much. Returns the mark's text.
-- A source's own mark never expires, since its filter does not.
function Marks.record(digest, text, position, neededUntil)
  local known, expiresAt = Marks.parse(text)
  local forEver = string.sub(digest, SOURCE_CHARS + 1) == WHOLE_SOURCE
  if known <= position and (forEver or expiresAt >= neededUntil) then
    return text
  end
  -- A new local, since older gopher-lua overwrites the target of `and` and `or` before it has read all their operands.
  local keptUntil = forEver and 0 or math.max(expiresAt, neededUntil + SPARE_MS)
  text = table.concat({ Call.head.epoch, math.min(known, position), keptUntil }, " ")
  if forEver then
    redis.call("SET", Marks.key(digest), text)
  else
    redis.call("SET", Marks.key(digest), text, "PXAT", keptUntil)
  end
  return text
end

-- The position before which all of a source's entries are void. A missing mark starts at the present.
function Marks.clearedAt(sourceDigest, text)
  local position = Marks.parse(text)
  if position == math.huge then
    position = Call.head.position
    Marks.record(sourceDigest, text, position, 0)
  end
  return math.max(position, Call.head.floor)
end

return Marks
