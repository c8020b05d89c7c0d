-- Gives one place in every TRIAL_SPACING to a new item that is on trial, so that it can earn its first events.
--
-- The places and the items are drawn from a seed and not at random, so that a list keeps its pages between two calls.

local DRAWS = 12 -- trials that are considered for one place
local PERIOD = 3600 -- seconds of the stream's clock, after which strangers and items draw again
local PRIME = 67108859 -- under 2^26, so that its square is exact

-- A number below PRIME that is as good as random, made from another and some text.
local function scrambled(number, text)
  for k = 1, #text do
    number = (number * number + 40503 * byte(text, k) + 7919) % PRIME
  end
  return (number * number + 7919) % PRIME
end

local function has_any(anchors, codes)
  for k = 1, math.min(#codes, LIKED_LATELY) do
    if find(anchors, codes[k], 1, true) then
      return true
    end
  end
end

-- The items that win their draws and have one of the items `liked` among their anchors. Without those, any item will do.
-- An item's draw does not depend on its chance, so a higher chance can only add lists to those that hold it.
local function drawn_items(request, trials, seed, liked)
  local count, codes, entries = #trials / TRIAL_ENTRY, {}, {}
  for k = seed, seed + math.min(DRAWS, count) - 1 do
    local at = k % count * TRIAL_ENTRY + 1
    local code = sub(trials, at, at + CODE - 1)
    if scrambled(seed, code) % CERTAIN < byte(trials, at + CODE) and not (request.fatigue_factors and request.fatigue_factors[code]) then
      codes[#codes + 1] = code
    end
  end
  local anchors = liked and codes[1] and redis.call('HMGET', request.prefix .. KEY.anchors, unpack(codes))
  for k, code in ipairs(codes) do
    if not liked or has_any(anchors[k] or '', liked) then
      entries[#entries + 1] = { code, false, 'new' }
    end
  end
  return entries
end

-- Puts the first of `entries` that the rules allow at a place, with the score that was there. The rest move down.
local function insert(request, chosen, place, entries)
  local later = release(request, chosen, place)
  -- The search's bitmap may lack items for want of room under a cap, which the later entries have just given back.
  if choose(derived(request, { search = {} }), from_array(entries), place, chosen)[place] then
    chosen[place][2] = later[1][2]
  end
  for _, entry in ipairs(later) do
    if #chosen < request.wanted and not request.taken[entry[1]] and admit(request, entry.group, entry.caps) then
      chosen[#chosen + 1], request.taken[entry[1]] = entry, true
    end
  end
end

-- `subject` is whom or what the list is for: a user's cached `list`, some items' `codes`, or a `stranger`'s id.
-- Returns whether the list has become shorter, as it does if a new item takes the room of two others under `max_per`.
local function add_trials(request, chosen, subject)
  local list, period = subject.list, math.floor(request.clock / PERIOD) % PRIME
  local seed = list and scrambled(list.last_seen % PRIME, sub(list.seen, 1, 3 * SEEN_ENTRY))
    or scrambled(period, subject.stranger or subject.codes[1])
  local first, length = seed % TRIAL_SPACING + 1, #chosen
  if first <= #chosen then
    local trials = redis.call('HGET', request.prefix .. KEY.now, 'trials') or ''
    local liked = list and liked_lately(list.seen) or subject.codes
    for place = first, #chosen, TRIAL_SPACING do
      seed = scrambled(seed, 'place')
      local entries = drawn_items(request, trials, seed, liked)
      if entries[1] and chosen[place] then
        insert(request, chosen, place, entries)
      end
    end
  end
  return #chosen < length
end
