-- Comes before a read of an index. It puts the index on record, so that a writer that was not told of it voids it all.
-- Answers "lagging" if one of `input.digests` was written so lately that a global index may not show it, or "current".
local Call = require("call")
local Change = require("change")
local Journal = require("journal")

Journal.open(Call.open({ Journal.key })[1])
local input, facts, time = Call.input(), Change.factsOf(Call), Call.time()
local digests = input.digests

if input.index then
  if not facts.indexes[input.index] then
    facts.indexes[input.index] = time
    Change.setFacts(Call, facts)
    Change.save(Call)
  end
  -- Writes from before the index was on record left no trace of it.
  if time - facts.indexes[input.index] < INDEX_LAG_MS then
    digests[#digests + 1] = string.sub(input.index, 1, SOURCE_CHARS) .. ANY_WRITE
  end
end

local since = Journal.positionBeforeLag()
local lagging = time - math.max(facts.lostAt, facts.voidedAt or 0) < INDEX_LAG_MS
for _, digest in ipairs(digests) do
  lagging = lagging or Journal.unwrittenThrough(digest, since) < Call.head.position
end
return Call.reply({ lagging and "lagging" or "current" })
