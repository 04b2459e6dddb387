-- An entry is one string, with spaces between its fields:
--
--   watchedUntil askers watchable epoch position claim claimUntil fingerprint lifetime dependencies body
--
-- watchedUntil  repeats the watch on all of the entry's digests, so that a hit need not look it up
-- askers        how many busy containers have had to ask for it since it was last listed as hot
-- watchable     "w", or "-" for a value that was built from something without a lease
-- position      where Redis stood when its load was claimed
-- claim         of the container that is loading or refreshing it, until `claimUntil`
-- lifetime      loadedAt freshUntil expiresAt extendBy maxAt: see ../entry.ts
-- dependencies  digests, each of which must have a mark no newer than `position`
-- body          the containers' own: see ../entry.ts
--
-- A bare claim has no fingerprint and no body. Anything that cannot be read like this is a miss.
local Entry = {}

local PATTERN = "^(%d+) (%d) (%S) (%x+) (%d+) (%w*) (%d+) (%S*) ((%d+) (%d+) (%d+) (%d+) (%d+)) (%w*) ()"

function Entry.parse(text, epoch)
  local watchedUntil, askers, watchable, entryEpoch, position, claim, claimUntil, fingerprint, lifetime, loadedAt,
    freshUntil, expiresAt, extendBy, maxAt, dependencies, bodyAt = string.match(text or "", PATTERN)
  if entryEpoch ~= epoch then
    return nil
  end
  return {
    watchedUntil = watchedUntil,
    askers = askers,
    watchable = watchable == "w",
    position = position + 0,
    claim = claim,
    claimUntil = claimUntil,
    fingerprint = fingerprint,
    lifetime = lifetime,
    loadedAt = loadedAt,
    freshUntil = freshUntil,
    expiresAt = expiresAt,
    extendBy = extendBy,
    maxAt = maxAt,
    dependencies = dependencies,
    text = text,
    bodyAt = bodyAt,
  }
end

function Entry.body(entry)
  return entry.body or string.sub(entry.text, entry.bodyAt)
end

function Entry.dependencies(entry)
  local digests = {}
  for at = 1, #entry.dependencies, DIGEST_CHARS do
    digests[#digests + 1] = string.sub(entry.dependencies, at, at + DIGEST_CHARS - 1)
  end
  return digests
end

-- These two fields come first and have one width, so that they can be changed without writing the value again.
function Entry.formatFront(entry)
  return string.format("%013d %d", entry.watchedUntil or 0, entry.askers or 0)
end

-- Fields that are missing are stored as empty, or as 0.
function Entry.store(key, entry, epoch)
  entry.lifetime = table.concat(
    { entry.loadedAt or 0, entry.freshUntil or 0, entry.expiresAt, entry.extendBy or 0, entry.maxAt or 0 },
    " "
  )
  local text = table.concat({
    Entry.formatFront(entry),
    entry.watchable and "w" or "-",
    epoch,
    entry.position,
    entry.claim or "",
    entry.claimUntil or 0,
    entry.fingerprint or "",
    entry.lifetime,
    entry.dependencies or "",
    Entry.body(entry),
  }, " ")
  if tonumber(entry.expiresAt) > 0 then
    redis.call("SET", key, text, "PXAT", entry.expiresAt)
  else
    redis.call("SET", key, text)
  end
end

return Entry
