-- The rules that every list obeys.

local MANY_REFUSED, FEW_PASS = 16, 0.1 -- once filters have refused so many, and passed under this share, the bitmaps sift

-- For an item that the user has had.
local function history_allows(request, code)
  local flags = request.repeats and byte(request.seen, find(request.seen, code, 1, true) + CODE)
  return flags and flags < (request.repeats == 'unbought' and BOUGHT or DISLIKED)
end

local function matches(wanted, has)
  local count = 0
  for _, tag in ipairs(wanted) do
    count = count + (has[tag] and 1 or 0)
  end
  return count
end

local function tags_allow(request, metadata)
  local has = {}
  spend(#metadata / 50)
  for _, tag in ipairs(tags_in(metadata)) do
    has[tag] = true
  end
  return (not request.tags or matches(request.tags, has) > 0)
    and (not request.all_tags or matches(request.all_tags, has) == #request.all_tags)
    and (not request.not_tags or matches(request.not_tags, has) == 0)
end

local function filters_allow(request, metadata, record)
  for _, condition in ipairs(request.where or {}) do
    if not meets(record, condition) then
      return false
    end
  end
  return (not request.catalogued or is_catalogued(metadata))
    and (not (request.tags or request.all_tags or request.not_tags) or tags_allow(request, metadata))
end

-- Up to `count` more entries of `source`, and their codes, that are worth reading the metadata of.
local function next_candidates(request, source, count)
  local taken, seen, bitmap = request.taken, request.seen, request.search.bitmap
  local entries, codes, size = new_array(), new_array(), 0
  for entry in (not bitmap or next(bitmap)) and source or NOTHING do
    local code = entry[1]
    if not taken[code] and (not bitmap or is_in(bitmap, code)) and (not find(seen, code, 1, true) or history_allows(request, code)) then
      size = size + 1
      entries[size], codes[size] = entry, code
      if size == count then
        break
      end
    end
  end
  return entries, codes
end

-- Adds to `chosen` what the rules allow of `source`, until it has `wanted` entries or the source runs dry.
-- An entry gains the head of its metadata, and where they matter its `record` of attributes, `group` and `caps`.
local function choose(request, source, wanted, chosen)
  local taken, prefix, is_filtered = request.taken, request.prefix, request.is_filtered
  local has_caps, has_groups = not request.is_uncapped and request.max_per and request.max_per[1], groups_matter(request)
  local count, spare, examined, refused = #chosen, has_groups and 3 or 0, 0, 0
  while count < wanted and work_left > 0 do
    if is_filtered and request.blocks and refused >= MANY_REFUSED and refused > (1 - FEW_PASS) * examined then
      filter_bitmap(request)
    end
    local entries, codes = next_candidates(request, source, wanted - count + spare)
    if not codes[1] then
      break
    end
    local size, groups = #codes, nil
    if has_groups then
      entries, codes, groups = with_room(request, entries, codes)
    end
    local found = read_fields(prefix .. KEY.metadata, codes)
    local records = (request.where or request.fields or has_caps) and read_fields(prefix .. KEY.attributes, codes)
    local bytes = #request.seen * size / 20
    for k = 1, #codes do
      local code, metadata, entry, record = codes[k], found[k], entries[k], records and records[k]
      bytes = bytes + (metadata and #metadata or 0) + (record and #record or 0)
      if metadata and count < wanted and not taken[code] and work_left > 0 then
        local head, hidden_from = read_metadata(metadata)
        if hidden_from and hidden_from <= wall_time(request) or is_filtered and not filters_allow(request, metadata, record)
            or entry[3] == 'catalogue' and not is_catalogued(metadata) then
          taken[code], refused = true, refused + 1 -- taken, so that another source's offer of it costs nothing
        else
          local group, caps = groups and groups[k], has_caps and caps_of(request, record)
          if not (group or caps) or admit(request, group, caps) then
            count = count + 1
            taken[code], entry[6], chosen[count] = true, head, entry
            if record then
              entry.record, entry.caps = record, caps
            end
            if group then
              entry.group = group
            end
          end
        end
      end
    end
    work_left, examined = work_left - size - 2 * #codes - bytes / 400, examined + size
    spare = math.min(2 * spare + 4, PAGE)
  end
  return chosen
end

-- Takes the entries from a place on out of `chosen`, and returns them. Their items may then be chosen again.
local function release(request, chosen, place)
  local released = {}
  for k = place, #chosen do
    released[#released + 1], request.taken[chosen[k][1]], chosen[k] = chosen[k], nil, nil
    count_in(request, released[#released].group, released[#released].caps, -1)
  end
  return released
end
