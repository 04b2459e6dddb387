-- The same as a sync, but it fails on a Redis that is full, which could not take an invalidation either.
local Call = require("call")

redis.call("SET", Call.prefix .. "probe", "", "PX", 1000)
Call.open({})
return Call.reply({})
