-- Scores any items for a user, whether or not they are in the cached list. A score here is the log of the usual one.

local CENTRE = 5 -- of the hottest items, whose mean bonus is 0 as in a cached list
local CAUTION = 0.6 -- comes off an estimated bonus, since the item was not good enough to be cached
local EXCESS_KEPT = 0.2 -- of what an estimate has above the last cached score, so that such items stay in order
local NO_USERS = 10 -- an item that has no standing scores this much less than the last hot one
local LEAST_TASTE = 1 -- for new arrivals, even if the blend has not learned that likeness helps

local function in_nats(stored)
  return (stored - LOG_ZERO) / PER_NAT
end

-- A score that is under the ceiling, and hardly changed if it was well under. It keeps scores in order.
local function under(ceiling, score)
  local room = ceiling - score
  return room > 8 and score or ceiling - math.log(1 + math.exp(room))
end

local function log_boosts_of(request, codes)
  local boosts = request.boosted and read_fields(request.prefix .. KEY.boosts, codes) or {}
  for k = 1, #boosts do
    boosts[k] = boosts[k] and math.log(math.max(tonumber(boosts[k]), 1e-12))
  end
  return boosts
end

local function standings_of(request, codes)
  spend(4 * #codes)
  return read_fields(request.prefix .. KEY.standings, codes)
end

-- An audience's hot list, its lowest prior, the weights of its estimates if there are any, and the stream's age.
local function shared_by(request, audience)
  local shared = redis.call('HMGET', request.prefix .. KEY.now, audience, audience .. ' estimate', 'age')
  local hot = shared[1] or ''
  return hot, hot ~= '' and in_nats(log_score_at(hot, #hot - 1)) or 0, shared[2] and cjson.decode(shared[2]), tonumber(shared[3])
end

local function last_in(hot)
  return sub(hot, -HOT_ENTRY, CODE - HOT_ENTRY - 1)
end

local function index_score_in(standing)
  return number_at(standing, STANDING_INDEX_SCORE) / INDEX_UNIT * math.log(2)
end

-- The order of trending: its hot list, and then the index.
local function by_trending(request, codes)
  local hot, lowest = shared_by(request, STRANGER)
  local standings, boosts, scores = standings_of(request, codes), log_boosts_of(request, codes), {}
  local last_hot = index_score_in(standings_of(request, { last_in(hot) })[1])
  for k, code in ipairs(codes) do
    local at = find(hot, code, 1, true)
    scores[k] = at and in_nats(log_score_at(hot, at + CODE)) + (#hot - at) / HOT_ENTRY / 2 ^ 16 -- the place breaks a tie
      or under(lowest, lowest + math.min(index_score_in(standings[k]) - last_hot, 5) + (boosts[k] or 0))
  end
  return scores
end

local function by_all_users(request, codes)
  local scores = standings_of(request, codes)
  for k, standing in ipairs(scores) do
    scores[k] = math.log(number_at(standing, STANDING_USERS) + 0.5) - 20
  end
  return scores
end

-- On the scales of the cached ones: each item's bonus, and a function of its place that gives its prior, less the
-- last hot item's. The bonus is false for an item that has no standing.
local function estimates(request, list, codes, hot, weights, age)
  local all, count = { unpack(codes) }, #codes
  for at = 1, math.min(#hot, CENTRE * HOT_ENTRY), HOT_ENTRY do
    all[#all + 1] = sub(hot, at, at + CODE - 1)
  end
  all[#all + 1] = last_in(hot)
  local standings, prior_of, centre = standings_of(request, all), estimated_priors(weights, age), CAUTION
  local last_hot = table.remove(standings)
  local bonuses, least = estimated_bonuses(request, list, weights, standings), last_hot and prior_of(last_hot) or 0
  for k = count + 1, #bonuses do
    centre = centre + bonuses[k] / (#bonuses - count)
  end
  for k = 1, count do
    bonuses[k] = standings[k] and bonuses[k] - centre
  end
  return bonuses, function(k)
    return prior_of(standings[k]) - least
  end
end

-- A cached bonus is exact. The rest are estimated, as are the priors of items that are not hot.
local function by_blend(request, list, codes)
  local packed, seen, first, last, audience = list.packed, list.seen, present_part(request, list)
  if request.model ~= 'blend' then
    last = 0
  end
  local hot, lowest, weights, age = shared_by(request, audience)
  local boosts, scores, bonuses, prior_of = log_boosts_of(request, codes), {}, {}, nil
  if weights then
    bonuses, prior_of = estimates(request, list, codes, hot, weights, age)
  end
  local lowest_cached, min = in_nats(lowest_new(packed, first, last)), math.min
  for k = 1, #codes do
    local code, boost = codes[k], boosts[k] or 0
    local at, cached = find(hot, code, 1, true), find(packed, code, first, true)
    local prior = at and in_nats(log_score_at(hot, at + CODE))
    if cached and cached < last then
      local stored, bonus = log_score_at(packed, cached + CODE), log_score_at(packed, cached + CODE + 2)
      prior = prior or boosts[k] and min((stored - bonus) / PER_NAT + boost, lowest) or (stored - bonus) / PER_NAT
      scores[k] = in_nats(bonus) + (not at and prior > lowest + 1 and lowest - 1 or prior)
    elseif not bonuses[k] then
      scores[k] = prior or lowest - NO_USERS + boost
    else
      local score = bonuses[k] + (prior or lowest + min(prior_of(k) + boost, 0))
      if score > lowest_cached and (not at or find(seen, code, 1, true)) then -- a hot item may be newer than the list
        score = lowest_cached + EXCESS_KEPT * (score - lowest_cached)
      end
      scores[k] = score
    end
  end
  return scores
end

-- Another model's picks keep their order, ahead of all other items.
local function by_other_model(request, list, codes)
  local scores, places, count = by_blend(request, list, codes), {}, 0
  for entry in plain(request, list.packed, list.body, request.model, list.seen) do
    count = count + 1
    places[entry[1]] = count
  end
  spend(count)
  for k, code in ipairs(codes) do
    scores[k] = places[code] and -math.log(places[code]) or under(-math.log(count + 1), scores[k])
  end
  return scores
end

-- `list` is nil for an unknown user.
local function personal_scores(request, list, codes)
  if request.model == 'popular' then
    return by_all_users(request, codes)
  elseif request.model == 'trending' or not list or list.seen == '' then
    return by_trending(request, codes)
  end
  return (request.model == 'blend' and by_blend or by_other_model)(request, list, codes)
end

-- How well each item suits the user, however popular it is. One early click would otherwise outweigh any likeness.
local function suitabilities(request, list, codes)
  local _, _, audience = present_part(request, list)
  local _, _, weights = shared_by(request, audience)
  local scores = estimated_bonuses(request, list, {
    factors = math.max(weights and weights.factors or 0, 0),
    neighbours = math.max(weights and weights.neighbours or 0, LEAST_TASTE),
    likeness = math.max(weights and weights.likeness or 0, LEAST_TASTE),
    same_popularity = 0,
  }, standings_of(request, codes))
  for k, boost in ipairs(log_boosts_of(request, codes)) do
    scores[k] = scores[k] + (boost or 0)
  end
  return scores
end

-- What the user has bought: the likeliest as they are cached, and then the rest, latest first.
local function due_again(request, list)
  local packed, seen, is_given = list.packed, list.seen, {}
  local cached, older = request.model == 'blend' and list.returning or #packed + 1, 1
  return function()
    while cached < #packed do
      local at = cached
      cached = at + BLEND_ENTRY
      if byte(packed, at + BLEND_ENTRY - 1) == IS_REPEAT then
        local code = sub(packed, at, at + CODE - 1)
        local place = find(seen, code, 1, true)
        if place and band(byte(seen, place + CODE), BOUGHT) > 0 then
          is_given[code] = true
          return { code, as_chance(log_score_at(packed, at + CODE)), 'buy_again' }
        end
      end
    end
    while older < #seen and spend(0.3) do
      local code, flags = sub(seen, older, older + CODE - 1), byte(seen, older + CODE)
      local is_new = not is_given[code] -- a long history may have an item twice, and the first is right
      older, is_given[code] = older + SEEN_ENTRY, true
      if is_new and band(flags, BOUGHT) > 0 then
        return { code, '0', 'buy_again' }
      end
    end
  end
end
