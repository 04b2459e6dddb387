-- Changing the head. What belongs with it is written in the same MSET, so a full Redis takes all of it or none.
local Head = require("head")
local Ring = require("ring")

local Change = { writes = {} }

function Change.set(key, text)
  Change.writes[#Change.writes + 1] = key
  Change.writes[#Change.writes + 1] = text
end

-- The facts are what changes seldom: see ../channel.ts. They carry their epoch, so that those of another cannot pass.
function Change.setFacts(call, facts)
  call.head.revision = call.head.revision + 1
  call.factsText = call.head.epoch .. cjson.encode(facts)
  Change.set(call.prefix .. "facts", call.factsText)
end

function Change.factsOf(call)
  return cjson.decode(string.sub(call.factsText, #call.head.epoch + 1))
end

-- Adds digests to the log that containers follow.
function Change.log(call, digests)
  local head = call.head
  Head.readTails(head)
  head.logTail = Ring.append(call, Ring.log, head.logTail, head.logCount, table.concat(digests), Change.writes)
  head.logCount = head.logCount + #digests
end

function Change.save(call)
  local head, proof = call.head, string.sub(call.token, 1, Ring.proofs.width)
  Head.readTails(head)
  head.proofTail = Ring.append(call, Ring.proofs, head.proofTail, head.proofCount, proof, Change.writes)
  head.proofCount = head.proofCount + 1
  redis.call("MSET", KEYS[1], Head.format(head, proof), unpack(Change.writes))
  Change.writes = {}
end

-- Starts again from nothing. Watches may have been lost, so writers count everything as watched for a grace.
-- `otherVersion` says that another version of the library is at work here, whose containers take no watches at all.
function Change.newEpoch(call, otherVersion)
  local epoch = string.sub(call.token, -8) .. string.format("%06x", call.time() % 16777216)
  call.head =
    { epoch = epoch, position = 0, logCount = 0, proofCount = 0, revision = 0, floor = 0, proofTail = "", logTail = "" }
  redis.call("UNLINK", call.prefix .. "watches")
  redis.call("ZADD", call.prefix .. "watches", "+inf", epoch)
  Change.setFacts(call, { lostAt = call.time(), otherVersion = otherVersion, terms = {}, indexes = {} })
  Change.save(call)
end

return Change
