-- Takes all the locks or none. If they are busy, ARGV[4] says whether to "stay" in line or to "leave".
local Lines = require("lines")

-- Every script reads the whole line, so it must stay short.
local MAX_WAITERS = 256

-- Late acquire: the call stalls, its owner gives up and releases, and then the call arrives.
if Lines.receipt then
  return { "refused" }
end

local mode, ahead, waiters = Lines.mode, 0, 0
for _, line in ipairs(Lines.all) do
  -- All lines are joined in one step, so any two owners stand in the same order everywhere and cannot deadlock.
  if not Lines.placed then
    if line.own then
      line.own.expiry = 0
    end
    line.own = { owner = Lines.owner }
    table.insert(line.places, line.own)
  end
  local conflicts, waiting = 0, 0
  for _, place in ipairs(line.places) do
    if place == line.own then
      break
    end
    if place.owner ~= Lines.owner and (mode == "w" or string.lower(place.kind) == "w") then
      conflicts = conflicts + 1
    end
    if place.kind == string.lower(place.kind) then
      waiting = waiting + 1
    end
  end
  -- In one assignment, older gopher-lua also writes the first result over the script's first local.
  ahead = math.max(ahead, conflicts)
  waiters = math.max(waiters, waiting)
end

if ahead == 0 then
  Lines.save(string.upper(mode), Lines.lifeMs)
  return { "granted", Lines.all[1].lastFence }
end
if ARGV[4] ~= "stay" or waiters >= MAX_WAITERS then
  if Lines.placed then
    Lines.save(mode, 0)
  end
  return { "refused" }
end
if not Lines.placed or Lines.all[1].own.expiry - Lines.now < 0.75 * PLACE_MS then
  Lines.save(mode, PLACE_MS)
end
return { "waiting", ahead }
