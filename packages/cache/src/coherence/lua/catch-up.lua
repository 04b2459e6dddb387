-- For a caller whose cursor is not the head's: is its past still Redis's past, and what has it missed?
local Head = require("head")
local Ring = require("ring")

local CatchUp = {}
local cursor = Head.parseCursor(ARGV[1])
local holds = ARGV[2]
local proven = false

-- The proof that Redis has at the caller's cursor. Only a caller with watches is worth the reading of a page.
local function proofAtCursor(call)
  local head = call.head
  Head.readTails(head)
  if holds == "" and (head.proofCount - cursor.proofCount + 1) * Ring.proofs.width > #head.proofTail then
    return nil
  end
  return Ring.read(call, Ring.proofs, head.proofTail, head.proofCount, cursor.proofCount, cursor.proofCount)
end

-- Rollback: a container sees a write or a watch, a failover loses it, and other calls take its place in the count.
local function rolledBack(call)
  if not cursor or cursor.epoch ~= call.head.epoch then
    return false
  end
  if cursor.proofCount > call.head.proofCount then
    return true
  end
  local proof = proofAtCursor(call)
  proven = proof == cursor.proof
  return proof ~= nil and not proven
end

-- Starts a new epoch unless the state is whole and has lost nothing that the caller saw.
function CatchUp.check(call, headText)
  local head = call.head
  if not head or string.sub(call.factsText or "", 1, #head.epoch) ~= head.epoch or rolledBack(call) then
    require("change").newEpoch(call, headText ~= false and not head)
  end
end

-- Returns the log since the cursor, or "gap" if the caller's watches cannot be vouched for; and the facts, if new.
function CatchUp.news(call)
  local head = call.head
  local sameEpoch = cursor and cursor.epoch == head.epoch
  local facts = sameEpoch and cursor.revision == head.revision and "" or string.sub(call.factsText, #head.epoch + 1)
  if not sameEpoch or not (proven or call.wasCurrent) then
    return "gap", facts
  end
  if holds ~= "log" then
    return "", facts
  end
  Head.readTails(head)
  return Ring.read(call, Ring.log, head.logTail, head.logCount, cursor.logCount + 1, head.logCount) or "gap", facts
end

return CatchUp
