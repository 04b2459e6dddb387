-- One step of a walk through the keys that match ARGV[2]. It starts at the cursor ARGV[1] or, without one, at the
-- cursor that is noted in KEYS[1]. With ARGV[3] it notes where the next step starts.
-- Answers with the cursor that it used, the next one, and some keys.

-- A script holds up all of Redis, so each step looks at few keys.
local KEYS_A_STEP = 500
local NOTE_SECONDS = 86400

local from = ARGV[1] ~= "" and ARGV[1] or redis.call("GET", KEYS[1]) or "0"
local page = redis.call("SCAN", from, "MATCH", ARGV[2], "COUNT", KEYS_A_STEP)
if ARGV[3] ~= "" then
  redis.call("SET", KEYS[1], page[1], "EX", NOTE_SECONDS)
end
return { from, page[1], page[2] }
