-- The option `novelty`. An item that is r times as popular as the least of the most popular ones has its score divided
-- by r ^ novelty. Every other item keeps its score.
--
-- A measure of popularity is a function that gives log r for an item's code, or nil if the item is not among those.

local MOST_USED = 200 -- items whose numbers of users are read

-- Popularity as an audience's prior, which by default is the share of trending. A boost is taken out of the prior, or
-- the discount would cancel it.
local function by_prior(request, audience)
  local hot = hot_list(request, audience or STRANGER)
  local boosts, last = boosts_in(request, hot, 1, #hot, HOT_ENTRY), #hot - HOT_ENTRY + 1
  while last > 1 and boosts[last] do
    last = last - HOT_ENTRY
  end
  local lowest = last > 0 and log_score_at(hot, last + CODE)
  return function(code)
    local at = find(hot, code, 1, true)
    return at and (log_score_at(hot, at + CODE) - lowest) / PER_NAT - math.log(math.max(boosts[at] or 1, 1e-12))
  end
end

-- Popularity as the number of users of all time.
local function by_users(request)
  local members, users = redis.call('ZRANGE', request.prefix .. KEY.popular, 0, MOST_USED - 1, 'REV', 'WITHSCORES'), {}
  for k = 1, #members, 2 do
    users[members[k]] = members[k + 1]
  end
  return function(code)
    return users[code] and math.log(users[code] / members[#members])
  end
end

-- Puts `entry` into `waiting`, which has its best last, so that it comes out after those with the same score.
local function enqueue(waiting, entry)
  local low, high = 1, #waiting + 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if waiting[middle][2] < entry[2] then
      low = middle + 1
    else
      high = middle
    end
  end
  table.insert(waiting, low, entry)
end

-- The entries of `source`, which must all have scores, in the order of their discounted scores.
--
-- A discount never raises a score, so an entry can be given as soon as the source has fallen to its discounted score.
-- The order is thus that of sorting the whole source, whatever n is, and pages never overlap.
local function with_novelty(request, source, measure, audience)
  if not request.novelty then
    return source
  end
  local popularity, waiting, unread_at_most = measure(request, audience), {}, math.huge
  return with_text(function()
    while unread_at_most > (waiting[1] and waiting[#waiting][2] or -math.huge) do
      local entry = source()
      unread_at_most = entry and tonumber(entry[2]) or -math.huge
      if entry then
        local score, discount = unread_at_most, math.exp(request.novelty * math.max(popularity(entry[1]) or 0, 0))
        entry[2] = score >= 0 and score / discount or score * discount
        enqueue(waiting, entry)
      end
    end
    return table.remove(waiting)
  end)
end

-- Trending's scores are its shares, so a discount by those would leave its order as it is. It is discounted by users
-- instead, which favours what is rising over what has always sold.
local function trending_with_novelty(request, scored)
  if not request.novelty then
    return trending(request, scored)
  end
  local source = with_novelty(request, trending(request, true), by_users)
  return function()
    local entry = source()
    if entry and not scored then
      entry[2] = false
    end
    return entry
  end
end
