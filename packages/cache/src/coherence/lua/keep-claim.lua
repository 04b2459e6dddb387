-- Gives a claim another turn while its holder is still loading. KEYS holds the entries.
local Call = require("call")
local Entry = require("entry")

local claim = Call.input().claim
for i, text in ipairs(Call.open({ unpack(KEYS, 2) })) do
  local entry = Entry.parse(text, Call.head.epoch)
  if entry and entry.claim == claim.token .. claim.position and entry.claimUntil + 0 < Call.now + CLAIM_MS then
    entry.claimUntil = Call.now + CLAIM_MS
    if entry.fingerprint == "" then
      entry.expiresAt = Call.now + CLAIM_KEPT_MS
    end
    Entry.store(KEYS[i + 1], entry, Call.head.epoch)
  end
end
return Call.reply({})
