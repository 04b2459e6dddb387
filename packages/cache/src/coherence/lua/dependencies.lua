-- Judges a value by the digests that it was built from.
local Call = require("call")
local Journal = require("journal")
local Marks = require("marks")

local Dependencies = {}

-- The last position at which a value is known to be right, if it was loaded after `since`. Negative if there is none.
-- `since` is an epoch and a position, and `marks` holds the marks' texts by digest.
function Dependencies.rightThrough(digests, since, marks)
  local head = Call.head
  if since.epoch ~= head.epoch or since.position < head.floor or since.position > head.position then
    return -1
  end
  local through = head.position
  for _, digest in ipairs(digests) do
    if Marks.parse(marks[digest]) > since.position then
      through = math.min(through, Journal.unwrittenThrough(digest, since.position))
    end
  end
  return through
end

-- For digests that are right through the present: leaves the marks by which a lookup can tell so.
function Dependencies.mark(digests, since, marks, neededUntil)
  for _, digest in ipairs(digests) do
    marks[digest] = Marks.record(digest, marks[digest], since.position, neededUntil)
  end
end

return Dependencies
