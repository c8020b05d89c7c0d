-- The lists. Each function takes a request, and returns the entries that it has chosen.

local TRUSTED = 50 -- under a filter, so many of a user's first entries keep their order, and the rest are scored anew
local POOL = 100 -- items that are scored for a user

local function fill_up(request, chosen)
  if #chosen < request.wanted then
    choose(request, trending_with_novelty(request), request.wanted, chosen)
    choose(request, everything(request), request.wanted, chosen)
  end
  return chosen
end

-- What the rules allow of `source`, filled up from items that share a tag with the item `like`, then from trending.
-- A list with a `subject` has places for new items, as `add_trials` describes. `choose_first` gives entries to begin with.
local function filled(request, source, subject, like, choose_first)
  local chosen = with_fatigue(request, function()
    local entries = choose(request, source, request.wanted, choose_first and choose_first() or new_array())
    if #entries < request.wanted and like then
      choose(request, same_tags(request, like), request.wanted, entries)
    end
    return fill_up(request, entries)
  end)
  if subject and request.has_trials and request.new_items ~= false and add_trials(request, chosen, subject) then
    fill_up(request, chosen)
  end
  return chosen
end

-- These items in the user's order, or in that of `scorer`. No score is above that of the last entry of `before`.
local function in_users_order(request, codes, label, before, scorer)
  local scores, keys, k = codes[1] and (scorer or personal_scores)(request, request.history, codes), {}, 0
  for place = 1, #codes do
    keys[place] = math.floor(scores[place] * -2 ^ 16) * 2 ^ 10 + place -- one number sorts faster than a pair
  end
  table.sort(keys)
  spend(8 * #codes)
  return no_higher_than(before, with_novelty(request, function()
    k = k + 1
    local place = keys[k] and keys[k] % 2 ^ 10
    local stored = place and math.min(math.max(math.floor(scores[place] * PER_NAT) + LOG_ZERO, 0), 2 ^ 14)
    return place and { codes[place], as_chance(stored), label, false, false, false }
  end, by_prior))
end

-- The codes of up to POOL items that the rules allow, caps aside. Each of `parts` is a source, and the size that it may
-- bring the pool up to.
local function pool_of(request, parts)
  local uncapped, pool, codes = derived(request, { taken = derived(request.taken, {}), is_uncapped = true }), {}, {}
  for _, part in ipairs(parts) do
    choose(uncapped, part[1], math.floor(part[2]), pool)
  end
  for k, entry in ipairs(pool) do
    codes[k] = entry[1]
  end
  return codes
end

-- The items in a bitmap among the entries of some packed lists: the first of each, then the second of each, and so on.
local function found_in(bitmap, lists, width)
  local entries, is_left = {}, true
  for at = 1, math.huge, width do
    if not is_left then
      return from_array(entries)
    end
    is_left = false
    for k = 1, #lists do
      if lists[k] and at < #lists[k] then
        local code = sub(lists[k], at, at + CODE - 1)
        entries[#entries + 1], is_left = is_in(bitmap, code) and { code } or nil, true
      end
    end
  end
end

-- All the items that pass the filters if they are few. Otherwise some that are cached, hot, near the user's, or popular.
local function candidates_that_pass(request, list)
  local bitmap, first, last, audience = filter_bitmap(request), present_part(request, list)
  return few_codes(request, bitmap, MAX_RANKED) or pool_of(request, {
    { found_in(bitmap, { sub(list.packed, first, last) }, BLEND_ENTRY), POOL / 4 },
    { found_in(bitmap, { hot_list(request, audience) }, HOT_ENTRY), POOL / 3 },
    { found_in(bitmap, read_fields(request.prefix .. KEY.similar, liked_lately(list.seen)), PLAIN_ENTRY), POOL * 2 / 3 },
    { everything(request), POOL },
  })
end

-- A narrow filter leaves little of a cached list, so other items that pass it are scored for the user.
local function for_narrow_filter(request, source)
  local chosen = choose(request, first_of(source, TRUSTED), request.wanted, new_array())
  if #chosen < request.wanted then
    local pool = candidates_that_pass(request, request.history)
    choose(request, in_users_order(request, pool, 'blend', chosen), request.wanted, chosen)
  end
  return chosen
end

local function for_list(request, list, model, user)
  request.user = user
  set_history(request, list)
  if model == 'popular' then
    return filled(request, with_novelty(request, popular(request), by_prior))
  elseif model == 'trending' then
    return filled(request, trending_with_novelty(request, true))
  elseif request.seen == '' then
    return filled(request, trending_with_novelty(request, true), { stranger = user or '' })
  elseif model ~= 'blend' then
    local source = with_text(plain(request, list.packed, list.body, model, list.seen))
    return filled(request, with_novelty(request, source, by_prior), { list = list })
  end
  local source, audience = blended(request, list)
  source = with_novelty(request, source, by_prior, audience)
  if request.blocks and request.is_narrowed then
    return filled(request, NOTHING, { list = list }, nil, function() return for_narrow_filter(request, source) end)
  end
  return filled(request, source, { list = list })
end

-- The codes of those of the items that are known, once each. The list is to leave them out, with their variants.
local function asked_about(request, items)
  local codes, is_asked = {}, {}
  for _, code in ipairs(read_fields(request.prefix .. KEY.codes, items or {})) do
    codes[#codes + 1], is_asked[code] = not is_asked[code] and code or nil, true
  end
  bar_with_variants(request, codes)
  return codes
end

local function neighbours_of(request, code)
  local packed = code and redis.call('HGET', request.prefix .. KEY.similar, code)
  return plain(request, packed or '', 1, request.similarity)
end

local function for_neighbours(request, source, codes, like)
  return filled(request, with_novelty(request, with_text(source), by_prior), codes[1] and { codes = codes }, like)
end

local function similar_to_one(request, item)
  local codes = asked_about(request, { item })
  return for_neighbours(request, neighbours_of(request, codes[1]), codes, codes[1])
end

local function similar_to_basket(request, items)
  local entries, by_code, codes, like, fewest = {}, {}, asked_about(request, items), nil, math.huge
  for _, code in ipairs(codes) do
    local count = 0
    for neighbour in neighbours_of(request, code) do
      count = count + 1
      local score, entry = neighbour[2], by_code[neighbour[1]]
      if not entry then
        entry = { neighbour[1], 0, neighbour[3], strongest = -1 }
        by_code[neighbour[1]], entries[#entries + 1] = entry, entry
      end
      entry[2] = entry[2] + score
      if score > entry.strongest then
        entry[4], entry.strongest = code, score
      end
    end
    spend(3 * count)
    if count <= fewest then -- tags stand in for the neighbours of the item that has least
      like, fewest = code, count
    end
  end
  return for_neighbours(request, from_array(sorted_by(entries, 2)), codes, like)
end

-- The lists that a shelf can name. Each has `choose`, and may have:
--   items     the most `items` that it takes, which it then needs
--   gives_all if `n` is by default the number of those
--   days      its default for `days`, which it then takes
--   defaults  of options, where they differ from the usual ones
local LISTS = { for_you = {}, trending = {}, similar = { items = MAX_BASKET } }

function LISTS.for_you.choose(request)
  return for_list(request, request.history, request.model, request.user)
end

function LISTS.trending.choose(request)
  return filled(request, trending_with_novelty(request, true))
end

function LISTS.similar.choose(request, items)
  return #items == 1 and similar_to_one(request, items[1]) or similar_to_basket(request, items)
end

local function companions_of(request, items)
  local function with_companions(codes, chosen)
    local source = with_novelty(request, with_text(bought_together(request, codes)), by_prior)
    return choose(request, no_higher_than(chosen, source), request.wanted, chosen)
  end
  local codes = asked_about(request, items)
  local chosen = with_companions(codes, {})
  if #chosen < request.wanted and request.has_groups then -- a new colour goes with what the other colours go with
    local count = #chosen
    for k = count + 1, #with_companions(variants_of(request, codes), chosen) do
      chosen[k][4], chosen[k][5] = false, false
    end
  end
  return chosen
end

LISTS.bought_together = { items = MAX_BASKET }

function LISTS.bought_together.choose(request, items)
  return filled(request, NOTHING, nil, nil, function() return companions_of(request, items) end)
end

LISTS.best_sellers = { days = 7 }

function LISTS.best_sellers.choose(request)
  return choose(request, with_novelty(request, best_sellers(request), by_prior), request.wanted, {})
end

LISTS.buy_again = { defaults = { repeats = true } }

function LISTS.buy_again.choose(request)
  local source = request.history and due_again(request, request.history) or NOTHING
  return choose(request, with_novelty(request, source, by_prior), request.wanted, {})
end

LISTS.recently_viewed = { defaults = { repeats = true } }

function LISTS.recently_viewed.choose(request)
  local k = 0
  return choose(request, function()
    k = k + 1
    return k * SEEN_ENTRY <= #request.seen and { seen_item(request.seen, k), as_text(1 / k), 'recently_viewed' } or nil
  end, request.wanted, {})
end

LISTS.new_arrivals = { days = 30 }

function LISTS.new_arrivals.choose(request)
  local chosen, since = {}, request.clock - request.days * 86400
  for _, stock in ipairs({ 0, OLD_STOCK }) do
    if request.seen ~= '' and #chosen < request.wanted then
      local pool = pool_of(request, { { catalogued_since(request, since, stock), POOL } })
      choose(request, in_users_order(request, pool, 'new_arrivals', chosen, suitabilities), request.wanted, chosen)
    end
    if #chosen < request.wanted then
      choose(request, catalogued_since(request, since, stock), request.wanted, chosen)
    end
  end
  return chosen
end

LISTS.rank = { items = MAX_RANKED, gives_all = true, defaults = { repeats = true, max_per = { group = MAX_RANKED } } }

-- An unknown item has no tags or attributes, and comes last. Its id, marked, stands in for its code.
function LISTS.rank.choose(request, items)
  local codes, unknown, chosen = {}, {}, {}
  local label = (request.seen ~= '' or request.model == 'popular') and request.model or 'trending'
  for k, code in ipairs(read_fields(request.prefix .. KEY.codes, items)) do
    table.insert(code and codes or unknown, code or items[k])
  end
  choose(request, in_users_order(request, codes, label, chosen), request.wanted, chosen)
  if unknown[1] and filters_allow(request, '') then
    for _, item in ipairs(request.exclude or {}) do
      request.taken['?' .. item] = true
    end
    for _, item in ipairs(unknown) do
      if #chosen < request.wanted and not request.taken['?' .. item] then
        chosen[#chosen + 1], request.taken['?' .. item] = { '?' .. item, false, 'unknown', false, false, cjson.encode(item) }, true
      end
    end
  end
  return chosen
end
