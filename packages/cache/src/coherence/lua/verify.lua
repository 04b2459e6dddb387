-- Says whether some digests have been written since a position, for a value that another shard holds.
-- Each of `input.checks` gets "right watchedUntil" or "wrong 0".
local Call = require("call")
local Dependencies = require("dependencies")
local Journal = require("journal")
local Marks = require("marks")
local Watches = require("watches")

Journal.open(Call.open({ Journal.key })[1])

local results, anyWatch = {}, false
for i, check in ipairs(Call.input().checks) do
  local marks = Marks.read(check.digests)
  results[i] = "wrong 0"
  if Dependencies.rightThrough(check.digests, check.since, marks) == Call.head.position then
    local watchedUntil = check.watchMs > 0 and Call.now + check.watchMs or 0
    if check.neededUntil > 0 then
      Dependencies.mark(check.digests, check.since, marks, check.neededUntil)
    end
    if watchedUntil > 0 then
      anyWatch = true
      for _, digest in ipairs(check.digests) do
        Watches.grant(digest, watchedUntil)
      end
    end
    results[i] = "right " .. watchedUntil
  end
end
if anyWatch then
  Watches.save()
end
return Call.reply(results)
