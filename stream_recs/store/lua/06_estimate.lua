-- Estimates the blend's score of any item from its standing. docs/model.md has the equations.
--
-- Making a table or a string costs more than all the arithmetic, so the loops over items make hardly any.

local LIKED, LIKED_DECAY = 40, 0.97 -- the user's latest liked items, each of which counts for less than a later one
local FACTORS_GAIN, NEIGHBOURS_GAIN, LIKENESS_GAIN = 1.5, 0.35, 0.5 -- on the blend's weights
local NEIGHBOURS_SCALE, LIKENESS_SCALE = 2, 20

-- A user's `liked` items and, of the last few, the mean weight of each of their `terms` and their mean `log_users`.
local function taste_of(request, list)
  local liked, terms, log_users, count = liked_lately(list.seen, LIKED), {}, 0, 0
  local latest = read_fields(request.prefix .. KEY.standings, { unpack(liked, 1, LIKED_LATELY) })
  for _, standing in ipairs(latest) do
    if standing then
      log_users, count = log_users + math.log(1 + number_at(standing, STANDING_USERS)), count + 1
      local factors, half_lives = byte(standing, STANDING_VECTOR - 2, STANDING_VECTOR - 1)
      for at = STANDING_VECTOR + factors + half_lives, #standing, TERM_ENTRY do
        local a, b, c, weight = byte(standing, at, at + 3)
        local term = (a * 128 + b) * 128 + c
        terms[term] = (terms[term] or 0) + weight / #latest / (TERM_UNIT * TERM_UNIT)
      end
    end
  end
  return { liked = liked, terms = next(terms) and terms, log_users = count > 0 and log_users / count }
end

-- For each standing that has liked items among its neighbours, the sum of their weights.
local function nearness(liked, standings)
  local width, heads, sums, weight = RELATED_WITHIN * CODE, {}, {}, 1
  local none = string.rep(' ', width)
  for k = 1, #standings do
    heads[k] = standings[k] and sub(standings[k], 1, width) or none
  end
  local all = table.concat(heads)
  for _, code in ipairs(liked) do
    local at = find(all, code, 1, true)
    while at do
      local k = (at - 1 - (at - 1) % width) / width + 1
      sums[k], at = (sums[k] or 0) + weight, find(all, code, at + CODE, true)
    end
    weight = weight * LIKED_DECAY
  end
  return sums
end

-- Each item's bonus, plus a constant. It is 0 for one that has no standing.
local function estimated_bonuses(request, list, weights, standings)
  list.taste = list.taste or taste_of(request, list) -- it is kept for the other shelves
  local terms, usual_log_users, near = list.taste.terms, list.taste.log_users, nearness(list.taste.liked, standings)
  local of_factors, of_neighbours = FACTORS_GAIN * weights.factors, NEIGHBOURS_GAIN * weights.neighbours
  local of_likeness, of_users = LIKENESS_GAIN * weights.likeness, weights.same_popularity
  local byte, log, bonuses, product_with = byte, math.log, {}, dot_product(list)
  for k = 1, #standings do
    local standing, bonus = standings[k], 0
    if standing then
      local u1, u2, u3, u4, _, _, _, _, _, _, _, _, _, factors, half_lives = byte(standing, STANDING_USERS, STANDING_VECTOR - 1)
      local likeness = 0
      bonus = of_factors * product_with(standing, STANDING_VECTOR)
      if usual_log_users then
        local gap = log(1 + ((u1 * 128 + u2) * 128 + u3) * 128 + u4) - usual_log_users
        bonus = bonus - of_users * (gap < 0 and -gap or gap)
      end
      if near[k] then
        bonus = bonus + of_neighbours * log(1 + NEIGHBOURS_SCALE * near[k])
      end
      for at = STANDING_VECTOR + factors + half_lives, terms and #standing or 0, TERM_ENTRY do
        local a, b, c, weight = byte(standing, at, at + 3)
        likeness = likeness + weight * (terms[(a * 128 + b) * 128 + c] or 0)
      end
      if likeness > 0 then
        bonus = bonus + of_likeness * log(1 + LIKENESS_SCALE * likeness)
      end
    end
    bonuses[k] = bonus
  end
  return bonuses
end

local light, heavy -- the two signals of a decayed count, by its stored level

local function signals_by_level(smoothing)
  local signals = {}
  for level = 1, 127 do
    signals[level] = math.log(1 + 2 ^ ((level - COUNT_ZERO) / PER_OCTAVE) / smoothing)
  end
  return signals
end

-- Returns a function of a standing: the item's prior at this `age` of the stream's clock, plus a constant.
local function estimated_priors(weights, age)
  if not light then
    light, heavy = signals_by_level(weights.smoothings[1]), signals_by_level(weights.smoothings[2])
  end
  local byte, log, half_lives, prior, count = byte, math.log, weights.half_lives, weights.prior, #weights.half_lives
  return function(standing)
    local u1, u2, u3, u4, _, _, _, _, a, b, c, d, e, factors, stored = byte(standing, STANDING_USERS, STANDING_VECTOR - 1)
    local written, at = (((a * 128 + b) * 128 + c) * 128 + d) * 128 + e, STANDING_VECTOR + factors - 1
    local elapsed = age > written and (age - written) * PER_OCTAVE or 0
    local total = prior[2 * count + 1] * log(1 + ((u1 * 128 + u2) * 128 + u3) * 128 + u4)
    for h = 1, count < stored and count or stored do
      local fall = elapsed / half_lives[h] + 0.5
      local level = fall < 2 * COUNT_ZERO and byte(standing, at + h) - (fall - fall % 1) or 0
      if level > 0 then
        total = total + prior[h] * light[level] + prior[count + h] * heavy[level]
      end
    end
    return total
  end
end
