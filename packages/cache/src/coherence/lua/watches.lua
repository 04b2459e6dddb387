-- A watch is Redis's promise that, until a stated time, each write of a digest is logged and waits a lease. Only time
-- ends it. All watches are in one sorted set, scored by that time, beside the epoch: so their loss cannot go unnoticed.
local Call = require("call")
local Change = require("change")

local Watches = {}

local key = Call.prefix .. "watches"
-- A writer honours a watch this much longer than its reader counts on it, in case a failover moves Redis's clock.
local SLACK_MS = 2000
local SWEEP_EVERY = 32
local MOST_SWEPT = 2000

local granted, grantedDigests = {}, {}

-- Takes effect at `Watches.save`.
function Watches.grant(digest, watchedUntil)
  if not granted[digest] then
    grantedDigests[#grantedDigests + 1] = digest
  end
  granted[digest] = math.max(granted[digest] or 0, watchedUntil)
end

local function sweep()
  local ended = redis.call("ZCOUNT", key, "-inf", Call.time() - SLACK_MS)
  if ended > 0 then
    redis.call("ZREMRANGEBYRANK", key, 0, math.min(ended, MOST_SWEPT) - 1)
  end
end

-- The head changes too, so that a container's cursor proves a watch that a failover has lost.
function Watches.save()
  for first = 1, #grantedDigests, MAX_VALUES / 2 do
    local scored = {}
    for i = first, math.min(first + MAX_VALUES / 2 - 1, #grantedDigests) do
      scored[#scored + 1] = granted[grantedDigests[i]]
      scored[#scored + 1] = grantedDigests[i]
    end
    redis.call("ZADD", key, "GT", unpack(scored))
  end
  if #grantedDigests > SWEEP_EVERY or Call.head.proofCount % SWEEP_EVERY == 0 then
    sweep()
  end
  Change.save(Call)
end

-- Which of `digests` are watched, as a set. If the watches have been lost, it starts a new epoch.
function Watches.among(digests)
  local watched = {}
  for first = 1, #digests, MAX_VALUES do
    local last = math.min(first + MAX_VALUES - 1, #digests)
    local scores = redis.call("ZMSCORE", key, Call.head.epoch, unpack(digests, first, last))
    if not scores[1] then
      Change.newEpoch(Call, false)
      return {}
    end
    for i = first, last do
      local watchedUntil = tonumber(scores[i - first + 2] or 0)
      watched[digests[i]] = watchedUntil + SLACK_MS > Call.time()
    end
  end
  return watched
end

return Watches
