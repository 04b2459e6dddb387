-- The journal has every invalidated digest, watched or not, so that a load can be checked against all that overtook it.
-- Its tail is the key `journal`: "epoch position moments tail". A moment, "time:position,", says that the records after
-- that position, up to the next moment's, were written by that time.
local Call = require("call")
local Change = require("change")
local Ring = require("ring")

local Journal = { key = Call.prefix .. "journal" }

local MOMENT_MS = 250
-- Stands for the records of a tail that was lost. Any digest may have been among them.
local UNKNOWN = string.rep("z", DIGEST_CHARS)

local moments, tail

function Journal.open(text)
  local head = Call.head
  local epoch, position, storedMoments, tailAt = string.match(text or "", "^(%x+) (%d+) (%S*) ()")
  if epoch == head.epoch and position + 0 == head.position then
    moments, tail = storedMoments, string.sub(text, tailAt)
  else
    moments = head.position > 0 and Call.time() .. ":0," or ""
    tail = string.rep(UNKNOWN, head.position % Ring.journal.perPage)
  end
end

local function noteMoment()
  local time, kept, continued = Call.time(), {}, false
  for at, position in string.gmatch(moments, "(%d+):(%d+),") do
    if math.floor(at / MOMENT_MS) == math.floor(time / MOMENT_MS) then
      kept[#kept + 1], continued = time .. ":" .. position .. ",", true
    elseif time - at < INDEX_LAG_MS then
      kept[#kept + 1] = at .. ":" .. position .. ","
    end
  end
  -- Older gopher-lua cuts short a concatenation that ends an `or` inside another.
  if not continued then
    kept[#kept + 1] = time .. ":" .. Call.head.position .. ","
  end
  moments = table.concat(kept)
end

-- `late` says that the write is older than any index's lag.
function Journal.append(digests, late)
  local head = Call.head
  if not late then
    noteMoment()
  end
  tail = Ring.append(Call, Ring.journal, tail, head.position, table.concat(digests), Change.writes)
  head.position = head.position + #digests
  Change.set(Journal.key, table.concat({ head.epoch, head.position, moments, tail }, " "))
end

-- A position before every write that a global index may not show yet.
function Journal.positionBeforeLag()
  for at, position in string.gmatch(moments, "(%d+):(%d+),") do
    if Call.time() - at < INDEX_LAG_MS then
      return position + 0
    end
  end
  return Call.head.position
end

local firstWrites = {}

-- For each digest that was written after `since`, the position of its first write. Nil if that is not known.
local function firstWritesAfter(since)
  local position = Call.head.position
  local records = Ring.read(Call, Ring.journal, tail, position, since + 1, position)
  if not records then
    return nil
  end
  local first = {}
  for n = position - since, 1, -1 do
    local digest = string.sub(records, (n - 1) * DIGEST_CHARS + 1, n * DIGEST_CHARS)
    first[digest] = since + n
    first[string.sub(digest, 1, SOURCE_CHARS) .. ANY_WRITE] = since + n
  end
  return not first[UNKNOWN] and first or nil
end

-- The last position up to which `digest` is known not to have been written after `since`.
function Journal.unwrittenThrough(digest, since)
  if since == Call.head.position then
    return since
  end
  if firstWrites[since] == nil then
    firstWrites[since] = firstWritesAfter(since) or false
  end
  local first = firstWrites[since]
  if not first then
    return since
  end
  return first[digest] and first[digest] - 1 or Call.head.position
end

return Journal
