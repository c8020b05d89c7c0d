-- The reply: the entries as JSON, with their reasons and attributes.

-- The entries whose item in the place `other` is not among the first neighbours of their item in the place `own`.
local function not_among_neighbours(request, entries, own, other)
  local codes, places, size, rest = new_array(), {}, 0, new_array()
  for k = 1, #entries do
    local code = entries[k][own]
    if not places[code] then
      size = size + 1
      codes[size], places[code] = code, size
    end
  end
  local key, within = KEY.standings, RELATED_WITHIN * CODE
  if not request.blocks then -- format 1 has only the whole lists, which are slower to read
    key, within = KEY.similar, RELATED_WITHIN * PLAIN_ENTRY
  end
  local neighbours = read_fields(request.prefix .. key, codes)
  for k = 1, #entries do
    local entry = entries[k]
    local at = find(neighbours[places[entry[own]]] or '', entry[other], 1, true)
    if not at or at > within then
      rest[#rest + 1] = entry
    end
  end
  return rest
end

-- A visitor would not accept a reason unless it and its entry are related: one is among the other's first neighbours.
local function withhold_unrelated_reasons(request, chosen)
  local explained = new_array()
  for k = request.offset + 1, #chosen do
    explained[#explained + 1] = chosen[k][4] and not chosen[k].is_related and chosen[k] or nil
  end
  if explained[1] then
    local unrelated = not_among_neighbours(request, not_among_neighbours(request, explained, 4, 1), 1, 4)
    for k = 1, #unrelated do
      unrelated[k][4] = false
    end
  end
end

local function reasons(request, chosen)
  local codes, texts = new_array(), { [false] = '' }
  for k = request.offset + 1, #chosen do
    local code = chosen[k][4] or false
    if not texts[code] then
      codes[#codes + 1], texts[code] = code, ''
    end
  end
  for k, metadata in ipairs(read_fields(request.prefix .. KEY.metadata, codes)) do
    texts[codes[k]] = metadata and ',"because":' .. id_in(metadata) or ''
  end
  return texts
end

local function attributes_of(entry, lines)
  local members = {}
  for _, line in ipairs(lines) do
    local json = json_in(entry.record, line)
    members[#members + 1] = json and sub(line, 2) .. json
  end
  return ',"attributes":{' .. table.concat(members, ',') .. '}}'
end

-- Redis's Lua hashes every byte of each string that it makes, so the reply is joined only once.
local function as_json(request, chosen, before, after)
  withhold_unrelated_reasons(request, chosen)
  local because, parts, score, offset = reasons(request, chosen), new_array(), '0', request.offset
  local opening, fields = '{"item":', request.fields
  parts[1] = before
  for k = 1, #chosen do
    local entry = chosen[k]
    score = entry[2] or byte(score) == MINUS and score or '0' -- what fills a list up never outscores it
    if k > offset then
      parts[k - offset + 1] = opening .. entry[6] .. ',"score":' .. score .. ',"source":"' .. entry[3] .. '"'
        .. because[entry[4] or false] .. (entry[5] and string.format(',"support":%d', entry[5]) or '')
        .. (fields and attributes_of(entry, fields) or '}')
      opening = ',{"item":'
    end
  end
  parts[#parts + 1] = after
  return table.concat(parts)
end
