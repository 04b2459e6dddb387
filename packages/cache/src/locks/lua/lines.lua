-- A lock is a line of places in order of arrival, each with its own expiry. A place is granted once nothing ahead of it
-- conflicts with it, so neither writers nor readers starve. The line is one string, since Upstash may evict one key of
-- several, or merge a hash field by field: "<last fence>;<W or R if held, w or r if waiting><owner>:<expiry>,...".
--
-- KEYS holds the lines, and last the key of this owner's receipt: what its release answered.
-- ARGV holds the owner, its mode ("w" or "r"), the lock's life, and the script's own argument.
local Lines = { owner = ARGV[1], mode = ARGV[2], lifeMs = tonumber(ARGV[3]), all = {} }

-- How long an empty line remembers its last fence, which saves the next writer a read of the control table.
local LAST_FENCE_KEPT_MS = 60000

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local texts = redis.call("MGET", unpack(KEYS))

local function parse(key, text)
  local line = { key = key, lastFence = tonumber(string.match(text, "^%d+") or ""), places = {} }
  for kind, owner, expiry in string.gmatch(text, "[;,](%a)(%w+):(%d+)") do
    if tonumber(expiry) > now then
      local place = { kind = kind, owner = owner, expiry = tonumber(expiry) }
      table.insert(line.places, place)
      if owner == Lines.owner then
        line.own = place
      end
    end
  end
  return line
end

Lines.now, Lines.receipt = now, texts[#KEYS]
-- Whether this owner has a place in every line, and whether it has been granted them all.
Lines.placed, Lines.held = true, true
for i = 1, #KEYS - 1 do
  local line = parse(KEYS[i], texts[i] or "")
  Lines.placed = Lines.placed and line.own ~= nil
  Lines.held = Lines.held and Lines.placed and line.own.kind == string.upper(Lines.mode)
  Lines.all[i] = line
end

-- Gives this owner's place in every line a kind and a life. A life of 0 removes it.
function Lines.save(kind, lifeMs)
  for _, line in ipairs(Lines.all) do
    if line.own then
      line.own.kind, line.own.expiry = kind, now + lifeMs
    end
    local places, lastExpiry = {}, now
    for _, place in ipairs(line.places) do
      if place.expiry > now then
        places[#places + 1] = string.format("%s%s:%.0f", place.kind, place.owner, place.expiry)
        lastExpiry = math.max(lastExpiry, place.expiry)
      end
    end
    local lastFence = line.lastFence and string.format("%.0f", line.lastFence) or ""
    local keptMs = lastExpiry - now + (line.lastFence and LAST_FENCE_KEPT_MS or 0)
    if keptMs > 0 then
      redis.call("SET", line.key, lastFence .. ";" .. table.concat(places, ","), "PX", keptMs)
    else
      redis.call("DEL", line.key)
    end
  end
end

return Lines
