-- What completes a cart, from its items' cached companions.
--
-- For speed, the heads of their lists are ranked first. The rest follows those, whatever n is, so pages never overlap.

local HEADS, SHORTEST_HEAD, WHOLE_LISTS = 45, 7, 1000 -- entries: in all heads, in one, and in all that is ever read
local SMALL_CART, OPENING = 5, 3 -- items; a small cart's opening has this many places, or one for each item
local CROWDING = 0.4 -- the k-th entry that is there for one item of the cart has its score divided by k to this power

-- Numbers sort faster than entries do.
local function by_score(entries)
  local keys, sorted = {}, {}
  for k = 1, #entries do
    keys[k] = math.floor(math.min(entries[k][2], 2 ^ 12) * -2 ^ 30) * 2 ^ 10 + k
  end
  table.sort(keys)
  for k = 1, #keys do
    sorted[k] = entries[keys[k] % 2 ^ 10]
  end
  return sorted
end

-- An entry for each item among the first `depth` of the lists, but for the `done` ones, which they then join.
-- Its reason is the item of the cart that adds most to its score.
local function summed_companions(request, codes, lists, depth, done)
  local entries, by_code, size = {}, {}, 0
  for own = 1, #codes do
    local packed = lists[own] or ''
    local last = math.min(#packed, depth * PLAIN_ENTRY)
    local boosts = boosts_in(request, packed, 1, last, PLAIN_ENTRY)
    for at = 1, last, PLAIN_ENTRY do
      local code = sub(packed, at, at + CODE - 1)
      local entry = by_code[code]
      if entry or not done[code] then
        local s1, s2, s3, s4, s5, e1, e2, e3 = byte(packed, at + CODE, at + PLAIN_ENTRY - 1)
        local score = ((((s1 * 128 + s2) * 128 + s3) * 128 + s4) * 128 + s5 - PLAIN_ZERO) / PLAIN_UNIT * (boosts[at] or 1)
        if not entry then
          size, entry = size + 1, { code, 0, 'bought_together', false, false, -1 }
          entries[size], by_code[code], done[code] = entry, entry, true
        end
        entry[2] = entry[2] + score
        if score > entry[6] then -- that place is free until the entry is chosen
          entry[4], entry[5], entry[6] = codes[own], ((e1 * 128 + e2) * 128 + e3 - e3 % COMPANION_FLAGS) / COMPANION_FLAGS, score
        end
      end
    end
    spend(2 * last / PLAIN_ENTRY)
  end
  return entries, by_code
end

local function is_alike_to_any(lists, code)
  for k = 1, #lists do
    local at = lists[k] and find(lists[k], code, 1, true)
    if at and band(byte(lists[k], at + PLAIN_ENTRY - 1), IS_ALIKE) > 0 then
      return true
    end
  end
end

-- The first of a list's companions that is still free and, if it `must_differ`, may open the list and is like none
-- of the items whose lists are `others`. Also its number of orders.
local function first_free(packed, by_code, must_differ, others)
  for at = 1, math.min(#packed, SHORTEST_HEAD * PLAIN_ENTRY), PLAIN_ENTRY do
    local entry = by_code[sub(packed, at, at + CODE - 1)]
    local e1, e2, e3 = byte(packed, at + PLAIN_ENTRY - 3, at + PLAIN_ENTRY - 1)
    if must_differ and band(e3, MAY_OPEN) == 0 then
      return nil
    elseif entry and not entry.opens and entry[2] > 0 and not is_alike_to_any(others, entry[1]) then
      return entry, math.floor(((e1 * 128 + e2) * 128 + e3) / COMPANION_FLAGS)
    end
  end
end

-- A small cart's items take turns to name an entry that is like none of them. One that has none names its best.
local function opening_in_turns(codes, lists, by_code)
  local openers = {}
  for round = 1, OPENING do
    local named = {}
    for own = 1, #codes do
      if round == 1 or #openers + #named < OPENING then
        local entry, orders = first_free(lists[own] or '', by_code, true, lists)
        if not entry and round == 1 then
          entry, orders = first_free(lists[own] or '', by_code, false, {})
        end
        if entry then
          named[#named + 1], entry.opens, entry[4], entry[5] = entry, true, codes[own], orders
        end
      end
    end
    for _, entry in ipairs(by_score(named)) do
      openers[#openers + 1] = entry
    end
  end
  return openers
end

-- A large cart's list opens with one entry: the best of those that are unlike the item that they go with.
local function single_opening(codes, lists, by_code)
  local best
  for own = 1, #codes do
    local entry = first_free(lists[own] or '', by_code, true, {})
    if entry and entry[4] == codes[own] and (not best or entry[2] > best[2]) then
      best = entry
    end
  end
  if best then
    best.opens = true
  end
  return { best }
end

local function bought_together(request, codes)
  local lists, done, said = read_fields(request.prefix .. KEY.companions, codes), {}, {}
  for code in pairs(request.taken) do
    done[code] = true
  end
  local function uncrowded(entries)
    entries = by_score(entries)
    for k = 1, #codes > 1 and #entries or 0 do
      local entry = entries[k]
      said[entry[4]] = (said[entry[4]] or 0) + 1
      entry[2] = entry[2] / said[entry[4]] ^ CROWDING
    end
    return #codes > 1 and by_score(entries) or entries
  end

  local size = math.max(#codes, 1)
  local heads, by_code = summed_companions(request, codes, lists, math.max(math.floor(HEADS / (size + 1)), SHORTEST_HEAD), done)
  local openers = (#codes <= SMALL_CART and opening_in_turns or single_opening)(codes, lists, by_code)
  heads = uncrowded(heads)
  local entries, k, ceiling, lift = openers, 0, math.huge, heads[1] and heads[1][2]
  return function()
    repeat
      k = k + 1
      if entries == openers and not entries[k] then
        entries, k = heads, 1
      end
      if entries == heads and not entries[k] then
        entries, k = uncrowded((summed_companions(request, codes, lists, math.floor(WHOLE_LISTS / size), done))), 1
      end
    until entries ~= heads or not heads[k].opens
    local entry = entries[k]
    if entry then
      ceiling = math.min(ceiling, entry[2] + (entry.opens and lift or 0))
      entry[2], entry.is_related = ceiling, true
    end
    return entry
  end
end
