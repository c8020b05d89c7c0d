-- The rules that every list obeys, and the reply.

local NEWCOMER_RANK = 10

local function history_allows(request, code)
  local at = request.seen:find(code, 1, true)
  if not at or not request.repeats then
    return not at
  end
  return request.seen:byte(at + CODE) < (request.repeats == 'unbought' and BOUGHT or DISLIKED)
end

local function matches(wanted, has)
  local count = 0
  for _, tag in ipairs(wanted) do
    count = count + (has[tag] and 1 or 0)
  end
  return count
end

local function tags_allow(request, tags)
  if not (request.tags or request.all_tags or request.not_tags) then
    return true
  end
  local has = {}
  for _, tag in ipairs(cjson.decode(tags)) do
    has[tag] = true
  end
  return (not request.tags or matches(request.tags, has) > 0)
    and (not request.all_tags or matches(request.all_tags, has) == #request.all_tags)
    and (not request.not_tags or matches(request.not_tags, has) == 0)
end

-- Adds to `chosen` what the rules allow of `source`, until it has `wanted` entries or the source runs dry.
local function choose(request, source, wanted, chosen)
  local taken, spare = request.taken, 0
  while #chosen < wanted do
    local entries, codes, size = {}, {}, 0
    while size < wanted - #chosen + spare do
      local entry = source()
      if not entry then
        break
      elseif not taken[entry[1]] and history_allows(request, entry[1]) then
        size = size + 1
        entries[size], codes[size] = entry, entry[1]
      end
    end
    if size == 0 then
      break
    end
    for k, card in ipairs(redis.call('HMGET', request.prefix .. 'cards', unpack(codes))) do
      if card and #chosen < wanted and not taken[codes[k]] then
        local name, title, goes, tags = read_card(card)
        if (goes == '' or tonumber(goes) > wall_time(request)) and tags_allow(request, tags) then
          taken[codes[k]], entries[k][6] = true, name .. title
          chosen[#chosen + 1] = entries[k]
        end
      end
    end
    spare = math.min(2 * spare + 4, PAGE)
  end
  return chosen
end

-- Gives one place to a new item like `anchor`, if there is one, so that it can earn its first events.
local function admit_newcomer(request, chosen, anchor, turn)
  if #chosen >= NEWCOMER_RANK and request.newest and wall_time(request) - request.newest < NEW_FOR then
    local later = {}
    for k = NEWCOMER_RANK, #chosen do
      later[#later + 1], request.taken[chosen[k][1]], chosen[k] = chosen[k], nil, nil
    end
    choose(request, newcomers(request, anchor, turn), NEWCOMER_RANK, chosen)
    if chosen[NEWCOMER_RANK] then
      chosen[NEWCOMER_RANK][2] = later[1][2]
    end
    for _, entry in ipairs(later) do
      if #chosen < request.wanted and not request.taken[entry[1]] then
        chosen[#chosen + 1] = entry
      end
    end
  end
end

local function reasons(request, chosen)
  local codes, names = {}, {}
  for k = request.offset + 1, #chosen do
    local code = chosen[k][4]
    if code and not names[code] then
      codes[#codes + 1], names[code] = code, ''
    end
  end
  for k, card in ipairs(#codes > 0 and redis.call('HMGET', request.prefix .. 'cards', unpack(codes)) or codes) do
    names[codes[k]] = card and ',"because":' .. read_card(card) or ''
  end
  return names
end

local function reply(request, chosen)
  local because, parts, lowest = reasons(request, chosen), {}, 0
  for k, entry in ipairs(chosen) do
    lowest = math.min(lowest, entry[2] or 0)
    if k > request.offset then
      parts[#parts + 1] = '{"item":' .. entry[6] .. (',"score":%.7g'):format(entry[2] or lowest) .. ',"source":"'
        .. entry[3] .. '"' .. (because[entry[4] or ''] or '') .. (entry[5] and (',"support":%d}'):format(entry[5]) or '}')
    end
  end
  return '{"items":[' .. table.concat(parts, ',') .. '],"as_of":' .. request.clock .. '}'
end
