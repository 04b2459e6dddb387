-- Voids the targets in ARGV from 7 on, and logs those that are watched. Answers with the digests that it logged.
-- With `input.announce` another shard has voided them, and this one only logs them all for its own followers.
local Call = require("call")
local Change = require("change")
local Void = require("void")
local Watches = require("watches")

local input = Call.input()
local plan = Void.plan({ unpack(ARGV, 7) })
local values = Call.open(input.announce and {} or plan.keys)
local digests = Void.reach(plan, input.knownIndexes)
local logged = digests

if not input.announce then
  local watched = Watches.among(digests)
  logged = {}
  for _, digest in ipairs(digests) do
    -- A copy of a table's filter must hear of every key.
    if watched[digest] or watched[string.sub(digest, 1, SOURCE_CHARS) .. ANY_WRITE] then
      logged[#logged + 1] = digest
    end
  end
  Void.apply(plan, values, digests, input.late)
end
Change.log(Call, logged)
Change.save(Call)
return Call.reply(input.announce and {} or logged)
