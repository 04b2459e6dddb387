-- Deletes what a scratch source would leave for ever: its filter and its own mark. All else of it expires.
-- KEYS[1] is the head, and ARGV[1] the source's digest.
local Filter = require("filter")
local Marks = require("marks")

local key = Filter.key(ARGV[1])
return redis.call("DEL", key, key .. ":live", key .. ":next", Marks.key(ARGV[1]))
