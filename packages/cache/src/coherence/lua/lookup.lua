-- Looks up some keys of one source. KEYS holds their entries. From ARGV[7] on, each has
-- "watchMs rejectedAt fingerprint": for how long the caller wants a watch on it, up to which time of loading the caller
-- cannot use an entry, and the fingerprint of the copy that it holds.
--
-- Each key gets two results: "finding watchedUntil lifetime", and the entry's body unless the caller has it.
-- A hit is answered here. The modules for anything else are not even set up until they are needed.
local Call = require("call")
local Entry = require("entry")
local Marks = require("marks")

local count = #KEYS - 1
local source = string.sub(KEYS[2], -DIGEST_CHARS, SOURCE_CHARS - DIGEST_CHARS - 1)
local sourceDigest = source .. WHOLE_SOURCE
local values = Call.open({ Marks.key(sourceDigest), Call.prefix .. "filter:" .. source, unpack(KEYS, 2) })
local epoch, now = Call.head.epoch, Call.now
local clearedAt = Marks.clearedAt(sourceDigest, values[1])

local asked, anyDependencies = {}, false
for i = 1, count do
  local watchMs, rejectedAt, fingerprint = string.match(ARGV[i + 6], "^(%d+) (%d+) (.*)$")
  local entry = Entry.parse(values[i + 2], epoch)
  if entry and entry.position < clearedAt then
    entry = nil
  elseif entry and entry.fingerprint ~= "" and rejectedAt ~= "0" and entry.loadedAt + 0 <= rejectedAt + 0 then
    entry = nil
  end
  asked[i] = { key = KEYS[i + 1], entry = entry, watchMs = watchMs + 0, rejectedAt = rejectedAt, held = fingerprint }
  anyDependencies = anyDependencies or entry ~= nil and entry.dependencies ~= ""
end
if anyDependencies then
  require("upkeep").dropOutdated(asked)
end

local results, misses, room, upkeep = {}, {}, MAX_CALL_BYTES, nil
for i, one in ipairs(asked) do
  local entry, summary, body = one.entry, "again", ""
  if room < 0 or one.postponed then
    summary = "again"
  elseif entry and entry.fingerprint ~= "" then
    local finding = "hit"
    local sent = one.held ~= entry.fingerprint
    local wanted = one.watchMs > 0 and entry.watchable
    one.needsWatch, one.counts = wanted and entry.watchedUntil - now < one.watchMs / 2, wanted and sent
    if one.needsWatch or one.counts or entry.freshUntil ~= "0" or entry.extendBy ~= "0" then
      upkeep = require("upkeep")
      finding = upkeep.tend(one, sourceDigest)
    end
    summary = finding .. " " .. entry.watchedUntil .. " " .. entry.lifetime
    body = sent and Entry.body(entry) or ""
  else
    misses[#misses + 1], one.index = one, i
  end
  results[2 * i - 1], results[2 * i], room = summary, body, room - #body
end
if upkeep then
  upkeep.finish()
end
if #misses > 0 then
  require("miss").answer(misses, results, room, values[2], clearedAt)
end
return Call.reply(results)
