-- A source is a function that gives its next entry, best first, or nil. An entry is {code, score, source, because,
-- support}. Entries without a score fill a list up.

local PAGE = 100
local MAX_SCAN = 20000 -- entries that one lookup may take from the shelves, so that no filter stalls Redis
local LEFT_THE_CHARTS = 256 -- an item that was hot when a list was cached, and no longer is, has sunk at least this

local function from_array(entries)
  local k = 0
  return function()
    k = k + 1
    return entries[k]
  end
end

local function sorted_by(entries, field)
  for k, entry in ipairs(entries) do
    entry.order = k
  end
  table.sort(entries, function(a, b)
    return a[field] > b[field] or a[field] == b[field] and a.order < b.order
  end)
  return entries
end

-- Each source in turn. They are given as functions that open them, since most lookups never need the later ones.
local function chain(source, ...)
  local later, k = { ... }, 0
  return function()
    local entry = source()
    while not entry and later[k + 1] do
      k = k + 1
      source = later[k]()
      entry = source()
    end
    return entry
  end
end

local function boosts_of(request, codes)
  return request.boosted and #codes > 0 and redis.call('HMGET', request.prefix .. 'boosts', unpack(codes)) or {}
end

local function chance(stored)
  return 1 / (1 + math.exp((ZERO - stored) / PER_NAT))
end

local function hot_list(request, audience)
  return redis.call('HGET', request.prefix .. 'now', audience) or ''
end

local function trending(request, scored)
  local hot, at = hot_list(request, 'stranger'), 1 - HOT_ENTRY
  return function()
    at = at + HOT_ENTRY
    if at < #hot then
      local share = scored and math.exp((number_at(hot, at + CODE, 2) - ZERO) / PER_NAT)
      return { hot:sub(at, at + CODE - 1), share, 'trending' }
    end
  end
end

-- The cached personal bonuses on top of today's popularity, merged with what is popular and has no bonus.
local function blended(request, list)
  local packed, visiting = list.packed, request.clock - list.last_seen < VISIT
  local first, last = list.body, list.returning - 1
  if not visiting then
    first, last = list.returning, #packed
  end
  local hot = hot_list(request, (#list.seen < REGULAR * SEEN_ENTRY and 'new, ' or '') .. (visiting and 'visiting' or 'returning'))
  local lowest = #hot > 0 and number_at(hot, #hot - 1, 2) or 0
  local sub, find, byte = string.sub, string.find, string.byte

  local boosts = {}
  if request.boosted then
    for at = first, last, BLEND_ENTRY do
      boosts[#boosts + 1] = sub(packed, at, at + 3)
    end
    boosts = boosts_of(request, boosts)
  end

  local scores, places, size = {}, {}, 0
  for at = first, last, BLEND_ENTRY do
    local s1, s2, b1, b2 = byte(packed, at + 4, at + 7)
    local score, bonus = s1 * 128 + s2, b1 * 128 + b2 - ZERO
    local found = find(hot, sub(packed, at, at + 3), 1, true)
    if found then
      local p1, p2 = byte(hot, found + 4, found + 5)
      score = bonus + p1 * 128 + p2
    elseif boosts[size + 1] then
      score = bonus + math.min(score - bonus + math.log(boosts[size + 1]) * PER_NAT, lowest)
    elseif score - bonus > lowest + LEFT_THE_CHARTS then
      score = bonus + lowest - LEFT_THE_CHARTS
    end
    local k = size -- an insertion sort, since the cached order is usually still close
    while k > 0 and scores[k] < score do
      scores[k + 1], places[k + 1] = scores[k], places[k]
      k = k - 1
    end
    scores[k + 1], places[k + 1], size = score, at, size + 1
  end

  local k, next_hot = 1, 1
  return function()
    while next_hot < #hot do
      local p1, p2 = byte(hot, next_hot + 4, next_hot + 5)
      if k <= size and scores[k] >= p1 * 128 + p2 then
        break
      end
      local code = sub(hot, next_hot, next_hot + 3)
      local cached = find(packed, code, first, true)
      next_hot = next_hot + HOT_ENTRY
      if not cached or cached > last then
        return { code, chance(p1 * 128 + p2), 'trending' }
      end
    end
    if k <= size then
      local at = places[k]
      local because = seen_item(list.seen, byte(packed, at + 8))
      k = k + 1
      return { sub(packed, at, at + 3), chance(scores[k - 1]), because and 'blend' or 'trending', because }
    end
  end
end

-- The entries of a list with fixed scores. Each has one more number: a place in `seen`, or without that its support.
local function plain(request, packed, first, label, seen)
  local entries, codes = {}, {}
  for at = first, #packed, PLAIN_ENTRY do
    local s1, s2, s3, s4, s5, e1, e2, e3 = packed:byte(at + CODE, at + PLAIN_ENTRY - 1)
    local score, extra = (((s1 * 128 + s2) * 128 + s3) * 128 + s4) * 128 + s5, (e1 * 128 + e2) * 128 + e3
    codes[#codes + 1] = packed:sub(at, at + CODE - 1)
    entries[#codes] = { codes[#codes], (score - 2e9) / 1e6, label, seen and seen_item(seen, extra), not seen and extra }
  end
  for k, boost in ipairs(boosts_of(request, codes)) do
    local score = entries[k][2]
    entries[k][2] = score >= 0 and score * (boost or 1) or score / math.max(tonumber(boost or 1), 1e-6)
  end
  return request.boosted and sorted_by(entries, 2) or entries
end

-- Sorted sets of items, a page of each at a time. What is on more of them comes first.
local function shelved(request, keys, describe)
  local start, page, size = 0, from_array({}), math.ceil(PAGE / math.sqrt(#keys))
  return function()
    local entry = page()
    if not entry and (request.scanned or 0) < MAX_SCAN then
      local entries, by_code = {}, {}
      for _, key in ipairs(keys) do
        local members = redis.call('ZRANGE', key, start, start + size - 1, 'REV', 'WITHSCORES')
        for k = 1, #members, 2 do
          local code, heat = members[k], tonumber(members[k + 1])
          if not by_code[code] then
            by_code[code] = describe(code, heat)
            by_code[code].rank, entries[#entries + 1] = heat, by_code[code]
          end
          by_code[code].rank = by_code[code].rank + 1e11
        end
        request.scanned = (request.scanned or 0) + #members / 2
      end
      start, page = start + size, from_array(#keys > 1 and sorted_by(entries, 'rank') or entries)
      entry = page()
    end
    return entry
  end
end

local function tag_keys(request, tags)
  local keys = {}
  for k, tag in ipairs(tags) do
    keys[k] = request.prefix .. 'tag:' .. tag
  end
  return keys
end

-- Every item that the request's tags could admit: those with events by how they trend, then the rest.
local function everything(request)
  local keys = request.tags and tag_keys(request, request.tags) or { request.prefix .. 'shelf' }
  local fewest = math.huge
  for _, key in ipairs(tag_keys(request, request.all_tags or {})) do
    local size = redis.call('ZCARD', key)
    if size < fewest then
      keys, fewest = { key }, size
    end
  end
  return shelved(request, keys, function(code, heat)
    return { code, false, heat > 0 and 'trending' or 'catalogue' }
  end)
end

local function popular(request)
  return shelved(request, { request.prefix .. 'popular' }, function(code, users)
    return { code, users, 'popular' }
  end)
end

local function tags_of(request, code)
  local card = code and redis.call('HGET', request.prefix .. 'cards', code)
  return card and cjson.decode((select(4, read_card(card)))) or {}
end

local function tag_mates(request, code)
  local keys = tag_keys(request, tags_of(request, code))
  return #keys == 0 and from_array({}) or shelved(request, keys, function(mate)
    return { mate, false, 'tags' }
  end)
end

-- Items lately catalogued that have no events and share a tag with `code`. `turn` spreads the exposure among them.
local function newcomers(request, code, turn)
  local entries, since = {}, wall_time(request) - NEW_FOR + UNTOUCHED
  for _, key in ipairs(tag_keys(request, tags_of(request, code))) do
    local codes = #entries < 20 and redis.call('ZRANGE', key, 0, since, 'BYSCORE', 'REV', 'LIMIT', 0, 20) or {}
    for k = 1, #codes do
      entries[#entries + 1] = { codes[(k + turn) % #codes + 1], false, 'new' }
    end
  end
  return from_array(entries)
end
