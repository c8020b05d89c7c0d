-- What a user keeps being shown and ignoring gives way: its rank in the list is multiplied by a factor.
-- Ranks, unlike scores, have one scale in every list and model.

local DEPTH = 100 -- only so many of a list's first entries change places, whatever n is, so that pages never overlap

local function little_endian(text, at)
  local a, b, c, d = byte(text, at, at + 3)
  return ((d * 256 + c) * 256 + b) * 256 + a
end

-- The factor of each item that the user has been ignoring, by its code, and how many they are.
local function fatigue_factors(request, user)
  local strength, latest, earlier = string.match(request.fatigue_in_brief, '(%S+) (%S+) ?(%S*)')
  local key, now, factors, count = request.prefix .. KEY.tallies, request.clock + 0, {}, 0
  local tallies = redis.call('HGET', key .. latest, user) or redis.call('HGET', key .. earlier, user) or ''
  for at = 1, #tallies, TALLY_BYTES do -- models/activity.py has the fields of a TALLY
    local unanswered = byte(tallies, at + 4)
    if unanswered > FREE_SHOWINGS then
      local left = math.min((FADED_BY - now + little_endian(tallies, at + 5)) / (FADED_BY - FADE_FROM), 1)
      if unanswered * left > FREE_SHOWINGS then
        count = count + 1
        factors[code_of(little_endian(tallies, at))] = math.exp(strength * (unanswered * left - FREE_SHOWINGS))
      end
    end
  end
  return factors, count
end

-- Puts the first DEPTH entries in the order of their ranks times their factors. The scores stay at their places.
local function demote(chosen, factors)
  local entries, scores = {}, {}
  for rank = 1, math.min(#chosen, DEPTH) do
    local entry, k = chosen[rank], rank
    entry.rank, scores[rank] = rank * (factors[entry[1]] or 1), entry[2]
    while k > 1 and entries[k - 1].rank > entry.rank do
      entries[k], k = entries[k - 1], k - 1
    end
    entries[k] = entry
  end
  for rank, entry in ipairs(entries) do
    chosen[rank], entry[2] = entry, scores[rank]
  end
  spend(#entries)
end

-- Calls `choose_entries`, with a deeper list in the request if some of them may have to give way.
local function with_fatigue(request, choose_entries)
  local factors, count = nil, 0
  if request.fatigue_in_brief and request.user and request.fatigue ~= false then
    factors, count = fatigue_factors(request, request.user)
  end
  if count == 0 then
    return choose_entries()
  end
  local wanted = request.wanted
  request.wanted, request.fatigue_factors = math.max(wanted, math.min(wanted + count, DEPTH)), factors
  local chosen = choose_entries()
  demote(chosen, factors)
  request.wanted = wanted
  release(request, chosen, wanted + 1)
  return chosen
end
