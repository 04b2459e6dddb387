-- A table's Bloom filter. `filter:<source>` describes the `live` bitmap, and the `next` one while it is being built.
-- Each bitmap's first byte says that it is whole, because setting a bit on an evicted one starts an empty one.
-- Every other byte holds six bits, so that a bitmap is text and survives Upstash's JSON. See bitmap.ts.
local Call = require("call")

local Filter = {}

Filter.WHOLE_BIT = 7
local VALUES_PER_BIT = 4

function Filter.key(digest)
  return Call.prefix .. "filter:" .. string.sub(digest, 1, SOURCE_CHARS)
end

function Filter.parse(text)
  local readable, filters = pcall(cjson.decode, text or "{}")
  if readable and type(filters) == "table" and filters.epoch == Call.head.epoch then
    return filters
  end
  return { epoch = Call.head.epoch }
end

-- Adds the operations on one digest's bits, at the places where bloom-filters puts them.
local function addOperations(command, generation, digest, setting)
  local first = tonumber(string.sub(digest, SOURCE_CHARS + 1, SOURCE_CHARS + 8), 16)
  local second = tonumber(string.sub(digest, SOURCE_CHARS + 9), 16)
  for n = 0, generation.hashes - 1 do
    local place = (first + n * second + (n * n * n - n) / 6) % generation.bits
    command[#command + 1] = setting and "SET" or "GET"
    command[#command + 1] = "u1"
    command[#command + 1] = 15 + 8 * math.floor(place / 6) - place % 6
    command[#command + 1] = setting and 1 or nil
  end
end

-- Reads or sets the bits of each digest. Returns, as a set, the digests that lacked one in a whole bitmap.
local function touchBits(key, generation, digests, setting)
  local lacking = {}
  local perCommand = math.floor(MAX_VALUES / (VALUES_PER_BIT * generation.hashes))
  for first = 1, #digests, perCommand do
    local command = { "BITFIELD", key, "GET", "u1", Filter.WHOLE_BIT }
    for i = first, math.min(first + perCommand - 1, #digests) do
      addOperations(command, generation, digests[i], setting)
    end
    local bits = redis.call(unpack(command))
    local whole = bits[1] == 1
    for n = 2, #bits do
      if whole and bits[n] == 0 then
        lacking[digests[first + math.floor((n - 2) / generation.hashes)]] = true
      end
    end
  end
  return lacking
end

-- Which of a table's digests surely have no item, as a set. A clear may have hidden new keys from an older filter.
function Filter.absentAmong(digests, text, clearedAt)
  local live = Filter.parse(text).live
  if not live or live.position < clearedAt then
    return {}
  end
  return touchBits(Filter.key(digests[1]) .. ":live", live, digests, false)
end

function Filter.feed(digests, text)
  local filters = Filter.parse(text)
  for _, name in ipairs({ "live", "next" }) do
    if filters[name] then
      touchBits(Filter.key(digests[1]) .. ":" .. name, filters[name], digests, true)
    end
  end
end

return Filter
