-- A ring keeps the latest records of one width, numbered from 1. The newest are its tail, which its owner stores.
-- Older ones are in pages, each a key that is used again after a full turn. Any page may have been evicted.
local Ring = {
  -- The digests that were written while they were watched. Containers follow it.
  log = { name = "log", width = DIGEST_CHARS, perPage = 32, pages = 512 },
  -- Every digest that was written. Only a load that has ended reads it.
  journal = { name = "journal", width = DIGEST_CHARS, perPage = 32, pages = 512 },
  -- The entries that several containers have asked for.
  hot = { name = "hot", width = DIGEST_CHARS, perPage = 16, pages = 160 },
  proofs = { name = "proofs", width = 4, perPage = 64, pages = 4096 },
}

local function pageKey(call, ring, page)
  return call.prefix .. ring.name .. ":" .. page % ring.pages
end

local function pageLabel(call, page)
  return call.head.epoch .. " " .. page .. " "
end

-- The records from number `first` to `last`, or nil if the ring no longer has them all.
function Ring.read(call, ring, tail, count, first, last)
  local start = count - #tail / ring.width + 1
  local text = tail
  if first < start then
    local firstPage = math.floor((first - 1) / ring.perPage)
    local lastPage = math.floor((math.min(last, start - 1) - 1) / ring.perPage)
    if count - first >= ring.pages * ring.perPage then
      return nil
    end
    local keys = {}
    for page = firstPage, lastPage do
      keys[#keys + 1] = pageKey(call, ring, page)
    end
    local pages = redis.call("MGET", unpack(keys))
    for i = 1, #keys do
      local label = pageLabel(call, firstPage + i - 1)
      if not pages[i] or string.sub(pages[i], 1, #label) ~= label then
        return nil
      end
      pages[i] = string.sub(pages[i], #label + 1)
    end
    text, start = table.concat(pages) .. tail, firstPage * ring.perPage + 1
  end
  return string.sub(text, (first - start) * ring.width + 1, (last - start + 1) * ring.width)
end

-- Returns the new tail, which holds up to two pages. Pages that leave it are added to `writes`, for an MSET.
function Ring.append(call, ring, tail, count, records, writes)
  local page = (count - #tail / ring.width) / ring.perPage
  local pageChars = ring.perPage * ring.width
  local text, at = tail .. records, 1
  while #text - at + 1 >= 2 * pageChars do
    writes[#writes + 1] = pageKey(call, ring, page)
    writes[#writes + 1] = pageLabel(call, page) .. string.sub(text, at, at + pageChars - 1)
    page, at = page + 1, at + pageChars
  end
  return string.sub(text, at)
end

return Ring
