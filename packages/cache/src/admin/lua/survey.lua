-- Reads the head in KEYS[1] and the facts in KEYS[2]. Unlike the protocol's scripts, it never starts an epoch.
-- Answers "unused", "other version", or "used" with the epoch and the facts.
local Head = require("head")

local values = redis.call("MGET", KEYS[1], KEYS[2])
local head, factsText = Head.parse(values[1]), values[2] or ""
if not head then
  return { values[1] and "other version" or "unused" }
end
if string.sub(factsText, 1, #head.epoch) ~= head.epoch then
  return { "unused" }
end
return { "used", head.epoch, string.sub(factsText, #head.epoch + 1) }
