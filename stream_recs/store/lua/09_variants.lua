-- Variants, and the option `max_per`.

local EXHAUSTED_AFTER = 20 -- refusals for one term, after which a search passes over its items
local MOST_VARIANTS = 20 -- that stand in for the items of a cart

local function groups_of(request, codes)
  return request.has_groups and codes[1] and redis.call('HMGET', request.prefix .. KEY.groups, unpack(codes))
end

-- Leaves these items out of the list, with all their variants.
local function bar_with_variants(request, codes)
  local groups = groups_of(request, codes)
  for k, code in ipairs(codes) do
    request.taken[code] = true
    if groups and groups[k] then
      request.in_group[groups[k]] = math.huge
    end
  end
end

-- Some of the items that share a group with one of these.
local function variants_of(request, codes)
  local terms = {}
  for _, group in ipairs(groups_of(request, codes) or {}) do
    terms[#terms + 1] = group and #terms < MOST_VARIANTS and term_of('group', group) or nil
  end
  local found = codes_in(among(nil, blocks_of(request, terms)), request.blocks or 0, MOST_VARIANTS)
  return { unpack(found, 1, math.min(#found, MOST_VARIANTS)) }
end

local function has_bought_from(request, group)
  local list = request.history
  if not list.bought_by_group then
    local codes = bought_in(list.seen)
    spend(#codes)
    list.bought_by_group = {}
    for k, own in ipairs(groups_of(request, codes) or {}) do
      list.bought_by_group[own] = list.bought_by_group[own] or codes[k]
    end
  end
  local code = list.bought_by_group[group]
  return code and byte(list.seen, find(list.seen, code, 1, true) + CODE) % DISLIKED >= BOUGHT -- or else since refunded
end

-- The terms that an item counts under, besides its group, each with its cap.
local function caps_of(request, record)
  local caps = {}
  for _, limit in ipairs(request.max_per) do
    for _, value in ipairs(values_in(record, limit.line)) do
      caps[term_of(limit.name, value)] = limit.cap
      spend(1.5)
    end
  end
  return caps
end

local function count_in(request, group, caps, change)
  if group then
    request.in_group[group] = (request.in_group[group] or 0) + change
  end
  if caps then
    for term in pairs(caps) do
      request.under_cap[term] = (request.under_cap[term] or 0) + change
    end
  end
end

local function note_refusal(request, term)
  local state = request.search
  state.refusals, state.exhausted = state.refusals or {}, state.exhausted or {}
  state.refusals[term] = (state.refusals[term] or 0) + 1
  state.exhausted[#state.exhausted + 1] = state.refusals[term] == EXHAUSTED_AFTER and term or nil
end

local function has_room(request, group)
  if (request.in_group[group] or 0) >= (request.max_per and request.max_per.group or 1)
      or request.history and request.repeats ~= true and has_bought_from(request, group) then
    return note_refusal(request, term_of('group', group))
  end
  return true
end

-- Of some entries and their codes, those whose groups are not full yet, and those groups.
local function with_room(request, entries, codes)
  local groups = groups_of(request, codes)
  if not next(request.in_group) then
    return entries, codes, groups
  end
  local kept, kept_codes, kept_groups = {}, {}, {}
  for k = 1, #codes do
    local group, place = groups[k], #kept + 1
    if not group or has_room(request, group) then
      kept[place], kept_codes[place], kept_groups[place] = entries[k], codes[k], group
    end
  end
  return kept, kept_codes, kept_groups
end

-- Counts an item, and returns true, if its group and each of its `caps` leave room for it.
local function admit(request, group, caps)
  if group and not has_room(request, group) then
    return false
  end
  if caps then
    for term, cap in pairs(caps) do
      if (request.under_cap[term] or 0) >= cap then
        return note_refusal(request, term)
      end
    end
  end
  count_in(request, group, caps, 1)
  return true
end

local function groups_matter(request)
  return request.has_groups and not request.is_uncapped
    and not (request.repeats == true and request.max_per and request.max_per.group >= MAX_RANKED and not next(request.in_group))
end
