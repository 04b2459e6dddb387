-- The head is the one key that every script reads. It says where this Redis stands:
--
--   v3 epoch position logCount proofCount proof revision floor proofTail logTail
--
-- epoch       random, and new whenever Redis may have forgotten something. All that an older one stored is void.
-- position    how many digests have been invalidated. Entries, claims, marks and filters are judged by it.
-- logCount    how many of those were watched, and so went into the log that containers follow
-- proofCount  how many calls have changed the head. Each left a random proof, by which a rollback is told.
-- revision    of the facts
-- floor       whatever was stored before this position is void
--
-- The fields from `epoch` to `revision` are the cursor, which a container sends back with its next call.
local Head = {}

function Head.parse(text)
  local cursor, epoch, position, logCount, proofCount, revision, floor, tailsAt =
    string.match(text or "", "^v3 ((%x+) (%d+) (%d+) (%d+) %x+ (%d+)) (%d+) ()")
  if not cursor then
    return nil
  end
  return {
    cursor = cursor,
    epoch = epoch,
    position = position + 0,
    logCount = logCount + 0,
    proofCount = proofCount + 0,
    revision = revision + 0,
    floor = floor + 0,
    text = text,
    tailsAt = tailsAt,
  }
end

-- The tails are most of the text, and a call that finds nothing new needs neither.
function Head.readTails(head)
  if not head.logTail then
    local gap = string.find(head.text, " ", head.tailsAt, true)
    head.proofTail = string.sub(head.text, head.tailsAt, gap - 1)
    head.logTail = string.sub(head.text, gap + 1)
  end
end

-- Brings `head.cursor` up to date too.
function Head.format(head, proof)
  head.cursor = table.concat({ head.epoch, head.position, head.logCount, head.proofCount, proof, head.revision }, " ")
  return table.concat({ "v3", head.cursor, head.floor, head.proofTail, head.logTail }, " ")
end

function Head.parseCursor(text)
  local epoch, position, logCount, proofCount, proof, revision =
    string.match(text, "^(%x+) (%d+) (%d+) (%d+) (%x+) (%d+)$")
  return epoch
    and {
      epoch = epoch,
      position = position + 0,
      logCount = logCount + 0,
      proofCount = proofCount + 0,
      proof = proof,
      revision = revision + 0,
    }
end

return Head
