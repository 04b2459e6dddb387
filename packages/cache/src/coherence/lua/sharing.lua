-- Shares the hot set. An entry that several containers have had to ask for is listed in a ring, whose tail is the key
-- `hot`: "epoch count tail". A busy container hears of it in one reply, wishes for it in its next call if it lacks it,
-- and is sent it with its watch. Losing any of this costs only round trips.
local Call = require("call")

local Sharing = {}

local MOST_LISTED = 128
-- How far back a container that is new, or far behind, starts.
local MOST_BEHIND = 2048
local MOST_GIFT_BYTES = 128000

local function parse(text)
  local epoch, count, tailAt = string.match(text or "", "^(%x+) (%d+) ()")
  if epoch ~= Call.head.epoch then
    return 0, "", 1
  end
  return count + 0, text, tailAt
end

function Sharing.list(digests)
  local key, writes, Ring = Call.prefix .. "hot", {}, require("ring")
  local count, text, tailAt = parse(Call.hotText)
  local tail = Ring.append(Call, Ring.hot, string.sub(text, tailAt), count, table.concat(digests), writes)
  Call.hotText = table.concat({ Call.head.epoch, count + #digests, tail }, " ")
  redis.call("MSET", key, Call.hotText, unpack(writes))
end

-- Adds "digest watchedUntil lifetime" and the body of each wish that is a hit and is watched.
local function addGifts(wishes, answer)
  local Entry, Marks = require("entry"), require("marks")
  local keys, asked = {}, {}
  for at = 1, #wishes, DIGEST_CHARS do
    local digest = string.sub(wishes, at, at + DIGEST_CHARS - 1)
    asked[#asked + 1] = { digest = digest }
    keys[#keys + 1] = Call.prefix .. "entry:" .. digest
    keys[#keys + 1] = Marks.key(string.sub(digest, 1, SOURCE_CHARS) .. WHOLE_SOURCE)
  end
  local values = redis.call("MGET", unpack(keys))
  for i, one in ipairs(asked) do
    local entry = Entry.parse(values[2 * i - 1], Call.head.epoch)
    local clearedAt = math.max(Marks.parse(values[2 * i]), Call.head.floor)
    if entry and entry.position >= clearedAt and entry.watchedUntil + 0 > Call.now then
      one.entry = entry
    end
  end
  require("upkeep").dropOutdated(asked)
  local room = MOST_GIFT_BYTES
  for _, one in ipairs(asked) do
    local entry = not one.postponed and one.entry
    if entry and #entry.text <= room then
      answer[#answer + 1] = one.digest .. " " .. entry.watchedUntil .. " " .. entry.lifetime
      answer[#answer + 1] = Entry.body(entry)
      room = room - #entry.text
    end
  end
end

-- `request` is "count wishes": how much of the list the caller has heard, and the digests that it wants.
-- Answers with "" if there is nothing new, or else with the new count, the digests listed up to it, and the gifts.
function Sharing.answer(request)
  local heard, wishes = string.match(request, "^(%d+) (%w*)$")
  local count, text, tailAt = parse(Call.hotText)
  if heard + 0 == count and wishes == "" then
    return ""
  end
  local Ring = require("ring")
  local from = math.max(heard + 0 <= count and heard + 0 or 0, count - MOST_BEHIND)
  local last = math.min(count, from + MOST_LISTED)
  local answer = { last .. "", Ring.read(Call, Ring.hot, string.sub(text, tailAt), count, from + 1, last) or "" }
  if wishes ~= "" then
    addGifts(wishes, answer)
  end
  return answer
end

return Sharing
