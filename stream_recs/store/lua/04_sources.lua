-- A source is a function that gives its next entry, best first, or nil. An entry is {code, score as text, source,
-- because, support}, and one more place for its metadata. Entries without a score fill a list up.

local PAGE = 100
local MAX_SCAN, MAX_SAME_TAGS = 10000, 300 -- entries that a source may take from the indexes

local function from_array(entries)
  local k = 0
  return function()
    k = k + 1
    return entries[k]
  end
end

local function NOTHING() end

local function first_of(source, count)
  return function()
    count = count - 1
    return count >= 0 and source() or nil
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

-- The same source with its numbers as text.
local function with_text(source)
  return function()
    local entry = source()
    if entry then
      entry[2] = as_text(entry[2])
    end
    return entry
  end
end

-- The same source with no score above that of the last of some `chosen` entries.
local function no_higher_than(chosen, source)
  local ceiling = chosen[1] and (chosen[#chosen][2] or '0')
  return not ceiling and source or function()
    local entry = source()
    if entry and tonumber(entry[2]) > tonumber(ceiling) then
      entry[2] = ceiling
    end
    return entry
  end
end

-- The boosts of the entries of `packed` from `first` to `last`, by their places in it.
local function boosts_in(request, packed, first, last, width)
  local boosts = {}
  if request.boosted and first < last then
    local codes = {}
    for at = first, last, width do
      codes[#codes + 1] = sub(packed, at, at + CODE - 1)
    end
    for k, boost in ipairs(redis.call('HMGET', request.prefix .. KEY.boosts, unpack(codes))) do
      boosts[first + (k - 1) * width] = boost and tonumber(boost) or nil
    end
  end
  return boosts
end

local function hot_list(request, audience)
  return redis.call('HGET', request.prefix .. KEY.now, audience) or ''
end

local function trending(request, scored)
  local hot, at = hot_list(request, STRANGER), 1 - HOT_ENTRY
  return function()
    at = at + HOT_ENTRY
    if at < #hot then
      return { sub(hot, at, at + CODE - 1), scored and as_share(log_score_at(hot, at + CODE)), 'trending', false, false, false }
    end
  end
end

-- A list with fixed scores. Each entry has one more number: the place of its reason in `seen` if that is given, or
-- else its support.
local function plain(request, packed, first, label, seen)
  local at = first - PLAIN_ENTRY
  local function source()
    at = at + PLAIN_ENTRY
    if at < #packed then
      local s1, s2, s3, s4, s5, e1, e2, e3 = byte(packed, at + CODE, at + PLAIN_ENTRY - 1)
      local score, extra = (((s1 * 128 + s2) * 128 + s3) * 128 + s4) * 128 + s5, (e1 * 128 + e2) * 128 + e3
      return { sub(packed, at, at + CODE - 1), (score - PLAIN_ZERO) / PLAIN_UNIT, label, seen and seen_item(seen, extra), not seen and extra, false }
    end
  end
  local entries, boosts = {}, boosts_in(request, packed, first, #packed, PLAIN_ENTRY)
  if not next(boosts) then
    return source
  end
  for entry in source do
    local boost = boosts[at] or 1
    entry[2], entries[#entries + 1] = entry[2] >= 0 and entry[2] * boost or entry[2] / math.max(boost, 1e-6), entry
  end
  return from_array(sorted_by(entries, 2))
end

-- The items of some indexes, a page of each at a time. An item that is in more of them comes first.
-- If they hold more than `budget`, the source that `go_on` makes follows, if there is one.
local function from_indexes(keys, budget, describe, go_on)
  local start, page, size = 0, from_array({}), math.ceil(PAGE / math.sqrt(#keys))
  return function()
    local entry = page()
    if not entry and budget > 0 then
      local entries, by_code = {}, {}
      for _, key in ipairs(keys) do
        local members = redis.call('ZRANGE', key, start, start + size - 1, 'REV', 'WITHSCORES')
        for k = 1, #members, 2 do
          local code, score = members[k], tonumber(members[k + 1])
          if not by_code[code] then
            by_code[code] = describe(code, score)
            by_code[code].rank, entries[#entries + 1] = score, by_code[code]
          end
          by_code[code].rank = by_code[code].rank + 1e11
        end
        budget = budget - #members / 2
      end
      start, page = start + size, from_array(#keys > 1 and sorted_by(entries, 'rank') or entries)
      entry = page()
    elseif not entry and go_on then
      page, go_on = go_on(), nil
      entry = page()
    end
    return entry
  end
end

local function tag_keys(request, tags)
  local keys = {}
  for k, tag in ipairs(tags) do
    keys[k] = request.prefix .. KEY.tag_index .. tag
  end
  return keys
end

local function tags_of(request, code)
  return tags_in(redis.call('HGET', request.prefix .. KEY.metadata, code))
end

local function same_tags(request, code)
  local keys = tag_keys(request, tags_of(request, code))
  return #keys == 0 and from_array({}) or from_indexes(keys, MAX_SAME_TAGS, function(other)
    return { other, false, 'tags' }
  end)
end
