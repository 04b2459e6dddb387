-- A renewal of the lease: the log since the caller's cursor, and nothing else.
local Call = require("call")

Call.open({})
return Call.reply({})
