-- What every script of the protocol begins and ends with. The caller sends (see channel.ts):
--
--   KEYS[1]  the head; every other key has the same prefix
--   ARGV[1]  its cursor, or ""
--   ARGV[2]  what it holds: "log" if it follows this Redis, "watches" if it only has watches here, or ""
--   ARGV[3]  Redis's time or a little later, or "" to be told the time
--   ARGV[4]  a random token
--   ARGV[5]  the script's input, as JSON
--   ARGV[6]  what it wants of the hot set, or "": see sharing.lua
--
-- `open` reads the shared state and the script's own keys in one MGET, so that a hit is billed as two commands.
local Head = require("head")

local Call = { prefix = string.sub(KEYS[1], 1, -5), token = ARGV[4] }
local time, trustText, input

-- Redis's own time, in milliseconds. Whatever could make a read stale is judged by this, and not by `Call.now`.
function Call.time()
  if not time then
    local clock = redis.call("TIME")
    time = clock[1] * 1000 + math.floor(clock[2] / 1000)
  end
  return time
end

function Call.input()
  input = input or cjson.decode(ARGV[5])
  return input
end

-- Returns the values of `keys`, in order.
function Call.open(keys)
  local prefix = Call.prefix
  local values = redis.call("MGET", KEYS[1], prefix .. "trust", prefix .. "facts", prefix .. "hot", unpack(keys))
  local head = Head.parse(values[1])
  Call.head, trustText, Call.factsText, Call.hotText = head, values[2], values[3], values[4]
  Call.now = tonumber(ARGV[3]) or Call.time()
  Call.wasCurrent = head and Call.factsText and head.cursor == ARGV[1]
  if not Call.wasCurrent then
    require("catch-up").check(Call, values[1])
  end
  return { unpack(values, 5) }
end

-- Until when Redis may answer for everyone. The key expires then, so that a hit need not ask the time.
function Call.trustedUntil()
  local epoch, trustedUntil = string.match(trustText or "", "^(%x+) (%d+)$")
  return epoch == Call.head.epoch and trustedUntil or "0"
end

function Call.trustUntil(trustedUntil)
  trustText = Call.head.epoch .. " " .. trustedUntil
  redis.call("SET", Call.prefix .. "trust", trustText, "PXAT", trustedUntil)
end

-- Answers with the results, the trust, the time if it was read, the hot set, and what has changed since the cursor.
function Call.reply(results)
  local hotSet = ARGV[6] ~= "" and require("sharing").answer(ARGV[6]) or ""
  if Call.head.cursor == ARGV[1] then
    return { results, Call.trustedUntil(), time or 0, hotSet }
  end
  local records, facts = require("catch-up").news(Call)
  return { results, Call.trustedUntil(), time or 0, hotSet, Call.head.cursor, records, facts }
end

return Call
