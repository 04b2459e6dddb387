-- Applies what the caller has read in the control item, and trusts Redis until `input.trustedUntil`. That is counted
-- from before the item was read: a writer that raised the outbox afterwards waits at least as long.
-- Without a control table there is no `input.control`, and only the caller's terms are put on record.
local Call = require("call")
local Change = require("change")
local Journal = require("journal")
local Void = require("void")

local input = Call.input()
local control = input.control
local plan = Void.plan({ unpack(ARGV, 7) })
local values = Call.open(plan.keys)
local head, time = Call.head, Call.time()
if input.epoch ~= head.epoch or control and input.trustedUntil <= time then
  return Call.reply({})
end
local facts, changed = Change.factsOf(Call), false

local function voidEverything()
  Journal.open(values[1])
  Journal.append({ EVERYTHING }, true)
  head.floor = head.position
  Change.log(Call, { EVERYTHING })
end

local function applyOutbox()
  local first = facts.generation == nil
  if facts.generation ~= control.generation or facts.setUp ~= control.setUp or facts.version < control.tidied then
    voidEverything()
    -- The first epoch that was ever trusted here has no watches to have lost.
    if first and control.firstEpoch and not facts.otherVersion and control.version == 0 then
      facts.lostAt = 0
    else
      facts.voidedAt = time
    end
  elseif control.version <= facts.version then
    return
  elseif #plan.digests > 0 then
    local digests = Void.reach(plan, {})
    Void.apply(plan, values, digests, false)
    Change.log(Call, digests)
  end
  -- Containers may have kept values under a lapse, of which no watch tells.
  if control.lapses ~= (facts.lapses or 0) then
    facts.lapseEndedAt = time
  end
  facts.generation, facts.setUp, facts.version, facts.lapses =
    control.generation, control.setUp, control.version, control.lapses
  changed = true
end

local function recordTerms()
  for term, endsAt in pairs(facts.terms) do
    if endsAt < time and not input.terms[term] then
      facts.terms[term], changed = nil, true
    end
  end
  for term, endsAt in pairs(input.terms) do
    if endsAt > (facts.terms[term] or 0) then
      facts.terms[term], changed = endsAt, true
    end
  end
end

if control then
  applyOutbox()
end
recordTerms()
if changed then
  Change.setFacts(Call, facts)
  Change.save(Call)
end
if control and input.trustedUntil > Call.trustedUntil() + 0 then
  Call.trustUntil(input.trustedUntil)
end
return Call.reply({})
