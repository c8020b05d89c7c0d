-- Finds the items that pass a request's filters, best first, however few they are.
--
-- A ranking says what is best. It has:
--   page(start, count)  codes in its order, from place `start`, which counts from 0
--   scores(codes)       each one's score, or false if it is not in the ranking
--   entry(code, score)  an entry for a source

local HEAD = 100 -- of an index. Checking so many items one by one costs about as much as reading the bitmaps
local FEW, LONGEST_WALK, CHUNK = 1000, 8000, 3000 -- items
local LOOSE_TRIES = 600 -- entries from a loose bitmap, before the exact one is worth its cost

local function in_order(ranking, codes)
  local scores, places, k = codes[1] and ranking.scores(codes), {}, 0
  for place = 1, #codes do
    places[#places + 1] = scores[place] and place or nil
  end
  table.sort(places, function(a, b) return scores[a] > scores[b] or scores[a] == scores[b] and a < b end)
  spend(2 * #codes)
  return function()
    k = k + 1
    return places[k] and ranking.entry(codes[places[k]], scores[places[k]])
  end
end

-- If the bitmap has few items, they are all scored. Otherwise the ranking is walked, and those that lie past
-- LONGEST_WALK are scored a chunk at a time.
local function in_bitmap(request, ranking, bitmap)
  local few, state = few_codes(request, bitmap, FEW), request.search
  local start, size, removed, part = 0, HEAD, 0, few and in_order(ranking, few) or NOTHING
  local block = few and 0 or request.blocks -- the next to score, or 0 if none is left

  local function next_codes()
    local codes = {}
    if start >= LONGEST_WALK then
      codes, block = codes_in(bitmap, block, CHUNK)
      return codes
    end
    local page = ranking.page(start, size)
    for k = 1, #page do
      codes[#codes + 1] = is_in(bitmap, page[k]) and page[k] or nil
    end
    spend(#page / 3)
    start, size, block = start + size, math.min(2 * size, FEW), #page < size and 0 or block
    return codes
  end

  return function()
    while work_left > 0 do
      local exhausted = state.exhausted and state.exhausted[removed + 1]
      if exhausted then
        removed = removed + 1
        remove_terms(request, bitmap, { exhausted })
      else
        local entry = part()
        if entry and (removed == 0 or is_in(bitmap, entry[1])) then
          return entry
        elseif not entry and (block == 0 or not next(bitmap)) then
          return nil
        elseif not entry then
          part = in_order(ranking, next_codes())
        end
      end
    end
  end
end

local function search(request, ranking)
  local source, tries, state = in_bitmap(request, ranking, filter_bitmap(request)), 0, request.search
  return function()
    tries = tries + 1
    if state.is_loose and tries > LOOSE_TRIES then
      state.bitmap, state.is_loose = passing(request, true)
      source = in_bitmap(request, ranking, state.bitmap)
    end
    return source()
  end
end

-- The head of some indexes, and then a search by a field of the items' standings, which `key` is sorted by.
-- A namespace of format 1 has no bitmaps until a writer has made them, and is searched further one by one.
local function from_indexes_on(request, keys, key, field, entry)
  local ranking = { entry = entry }
  function ranking.page(start, count)
    return redis.call('ZRANGE', key, start, start + count - 1, 'REV')
  end
  function ranking.scores(codes)
    local scores = read_fields(request.prefix .. KEY.standings, codes)
    for k = 1, #scores do
      local score = number_at(scores[k], field)
      scores[k] = (score > 0 or field == STANDING_INDEX_SCORE) and score
    end
    return scores
  end
  if not request.blocks then
    return from_indexes(keys, MAX_SCAN, entry)
  end
  return from_indexes(keys, HEAD, entry, function() return search(request, ranking) end)
end

-- Every item that the request's filters could admit: those with events by recent popularity, then the rest.
local function everything(request)
  local all = request.prefix .. KEY.index
  local keys, fewest = request.tags and tag_keys(request, request.tags) or { all }, math.huge
  for _, key in ipairs(tag_keys(request, request.all_tags or {})) do
    local size = redis.call('ZCARD', key)
    if size < fewest then
      keys, fewest = { key }, size
    end
  end
  return from_indexes_on(request, keys, all, STANDING_INDEX_SCORE, function(code, score)
    return { code, false, score > 0 and 'trending' or 'catalogue' }
  end)
end

local function popular(request)
  local key = request.prefix .. KEY.popular
  return from_indexes_on(request, { key }, key, STANDING_USERS, function(code, users)
    return { code, string.format('%d', users), 'popular' }
  end)
end

-- The items that were catalogued since a time, newest first. `stock` is 0 for those that were new to the shop then,
-- and OLD_STOCK for the others.
local function catalogued_since(request, since, stock)
  local low, high, ranking = stock + math.max(since, 0), stock - OLD_STOCK / 2, {}
  function ranking.page(start, count)
    return redis.call('ZRANGE', request.prefix .. KEY.arrivals, high, low, 'BYSCORE', 'REV', 'LIMIT', start, count)
  end
  function ranking.scores(codes)
    local times = read_fields(request.prefix .. KEY.arrival_times, codes)
    for k = 1, #times do
      local time = tonumber(times[k])
      times[k] = time ~= nil and time >= low and time <= high and time
    end
    return times
  end
  function ranking.entry(code)
    return { code, false, 'new_arrivals' }
  end
  local head, k, rest = ranking.page(0, HEAD), 0, nil
  return function()
    k = k + 1
    if head[k] then
      return ranking.entry(head[k])
    end
    rest = rest or #head == HEAD and request.blocks and search(request, ranking) or NOTHING
    return rest()
  end
end
