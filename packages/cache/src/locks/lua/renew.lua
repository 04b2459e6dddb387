-- Gives held locks their life again. Answers 1 if they were still held.
local Lines = require("lines")

if not Lines.held then
  return 0
end
Lines.save(string.upper(Lines.mode), Lines.lifeMs)
return 1
