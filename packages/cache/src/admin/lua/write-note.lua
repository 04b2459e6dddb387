-- Stores ARGV[1] in the scratch key KEYS[1], for read-note.lua to find.
local NOTE_MS = 60000

redis.call("SET", KEYS[1], ARGV[1], "PX", NOTE_MS)
return 1
