-- Leaves the lines, and notes ARGV[4] as the last fence. Answers 1 if the locks were still held, also when repeated.
local Lines = require("lines")

-- Outlasts any call that is still on its way.
local RECEIPT_MS = 15000

if Lines.receipt then
  return tonumber(Lines.receipt)
end
if Lines.held then
  Lines.all[1].lastFence = tonumber(ARGV[4]) or Lines.all[1].lastFence
end
Lines.save(Lines.mode, 0)
local answer = Lines.held and 1 or 0
redis.call("SET", KEYS[#KEYS], answer, "PX", RECEIPT_MS)
return answer
