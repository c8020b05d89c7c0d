-- The set of the items that a request's filters admit, from the bitmaps that bitmaps.py writes.
--
-- Here a bitmap is a table of its blocks that hold any item, by their places from 1. A block is a table of its words,
-- likewise, and is never changed once made.

local NARROW, NARROW_ALONE = 500, 4000 -- numbers in a range that is read one by one, beside other conditions and alone
local KEPT_BLOCKS = 1000 -- about 5 MB

local BIT, PLACE_OF_BIT, FULL = {}, {}, {}
for place = 0, 31 do
  BIT[place], PLACE_OF_BIT[2 ^ place], PLACE_OF_BIT[-2 ^ place] = 2 ^ place, place, place
end
for word = 1, BLOCK_WORDS do
  FULL[word] = -1
end

-- An item's block, its word in that, and its bit in that.
local function place_of(code)
  local a, b, c, d = byte(code, 1, CODE)
  local low, middle = a % 32, b % 64
  return (d * 128 + c) * 2 + (b - middle) / 64 + 1, middle * 4 + (a - 128 - low) / 32 + 1, BIT[low]
end

local function is_in(bitmap, code)
  local block, word, own = place_of(code)
  local bits = bitmap[block] and bitmap[block][word]
  return bits and band(bits, own) ~= 0
end

-- The codes in the blocks from `block` down, until there are over `limit`. Also the block to go on from.
local function codes_in(bitmap, block, limit)
  local codes, count, char = {}, 0, string.char
  while block > 0 and count <= limit do
    local half = (block - 1) % 2
    local c = (block - 1 - half) / 2 % 128
    local d = (block - 1 - half - 2 * c) / 256
    for word, bits in pairs(bitmap[block] or {}) do
      local quarter = (word - 1) % 4
      while bits ~= 0 do
        count = count + 1
        codes[count] = char(128 + 32 * quarter + PLACE_OF_BIT[band(bits, -bits)], 64 * half + (word - 1 - quarter) / 4, c, d)
        bits = band(bits, bits - 1)
      end
    end
    block = block - 1
  end
  spend(count / 2)
  return codes, block
end

-- The codes of a bitmap's items, unless there are over `limit`.
local function few_codes(request, bitmap, limit)
  local left = limit
  for _, words in pairs(bitmap) do
    for _, bits in pairs(words) do
      repeat
        left, bits = left - 1, band(bits, bits - 1)
      until bits == 0
      if left < 0 then
        return nil
      end
    end
  end
  return (codes_in(bitmap, request.blocks, limit))
end

-- Decoding a block costs more than combining it, so the latest are kept between calls, under their own bytes.
local decoded, decoded_count = {}, 0

local function words_in(packed)
  local words = decoded[packed]
  if not words then
    local is_dense, full_words = #packed == BLOCK_BYTES, 0
    words = {}
    for at = is_dense and 1 or 2, #packed, is_dense and 4 or SPARSE_WORD do
      local a, b, c, d = byte(packed, at, at + 3)
      local bits = ((d * 256 + c) * 256 + b) * 256 + a
      words[is_dense and (at + 3) / 4 or byte(packed, at - 1) + 1] = bits > 0 and bits or nil
      full_words = bits == 2 ^ 32 - 1 and full_words + 1 or full_words
    end
    words = full_words == BLOCK_WORDS and FULL or words
    if decoded_count == KEPT_BLOCKS then
      decoded, decoded_count = {}, 0
    end
    decoded[packed], decoded_count = words, decoded_count + 1
  end
  return words
end

-- The stored blocks of some terms, each with its place, and `bytes`, their size. Only those that `within` has matter.
local function blocks_of(request, terms, within)
  local blocks, places, suffixes = { bytes = 0 }, {}, {}
  for place = 1, request.blocks or 0 do
    if not within or within[place] then
      places[#places + 1], suffixes[#places + 1] = place, string.format('%d', place - 1)
    end
  end
  for _, term in ipairs(terms) do
    local digest, fields, before = sub(redis.sha1hex(term), 1, TERM_DIGITS), {}, blocks.bytes
    for k = 1, #places do
      fields[k] = digest .. suffixes[k]
    end
    for k, packed in ipairs(read_fields(request.prefix .. KEY.bitmaps, fields)) do
      if packed then
        blocks[#blocks + 1], blocks.bytes = { packed, places[k] }, blocks.bytes + #packed
      end
    end
    if not spend(#places + (blocks.bytes - before) / 30) then
      break
    end
  end
  return blocks
end

-- These three combine two blocks. The first two give nil for an empty one, and take time by the words of `a`.

local function both(a, b)
  if a == FULL or b == FULL then
    return a == FULL and b or a
  end
  local words, band = {}, band
  for word, bits in pairs(a) do
    bits = b[word] and band(bits, b[word])
    if bits and bits ~= 0 then
      words[word] = bits
    end
  end
  return next(words) and words
end

local function without(a, b)
  local words, band = {}, band
  for word, bits in pairs(a) do
    bits = b[word] and band(bits, -1 - b[word]) or bits
    if bits ~= 0 then
      words[word] = bits
    end
  end
  return next(words) and words
end

local function either(a, b)
  local words = {}
  for word, bits in pairs(a) do
    words[word] = bits
  end
  for word, bits in pairs(b) do
    words[word] = words[word] and bor(words[word], bits) or bits
  end
  return words
end

-- The items of `within`, or of all if that is nil, that are in any of the stored blocks.
local function among(within, blocks)
  local bitmap = {}
  for _, block in ipairs(blocks) do
    local packed, place = block[1], block[2]
    local kept = not within and FULL or within[place]
    if kept then
      kept = #packed == BLOCK_BYTES and both(kept, words_in(packed)) or #packed < BLOCK_BYTES and both(words_in(packed), kept)
      bitmap[place] = kept and bitmap[place] and either(bitmap[place], kept) or kept or bitmap[place]
    end
  end
  return bitmap
end

local function remove_terms(request, bitmap, terms)
  for _, block in ipairs(terms[1] and blocks_of(request, terms, bitmap) or terms) do
    bitmap[block[2]] = bitmap[block[2]] and without(bitmap[block[2]], words_in(block[1]))
  end
end

local function terms_of(name, values)
  local terms = {}
  for k, value in ipairs(values) do
    terms[k] = term_of(name, value)
  end
  return terms
end

-- As `_octave` in attributes.py.
local function octave(number)
  local _, exponent = math.frexp(number)
  local size = math.min(math.max(exponent, LOWEST_OCTAVE), HIGHEST_OCTAVE) - LOWEST_OCTAVE
  return number > 0 and size or number < 0 and 0 - size or 0
end

-- The items of `within` that have a number in a condition's range, and whether that is loose.
-- Unless it `must_be_exact`, a broad range is widened to whole octaves, which are read 32 items at a step.
local function in_range(request, within, condition, must_be_exact)
  local key, range = request.prefix .. KEY.numbers .. condition.name, condition.range
  local low = range.above >= range.at_least and string.format('(%.17g', range.above) or string.format('%.17g', range.at_least)
  local high = range.below <= range.at_most and string.format('(%.17g', range.below) or string.format('%.17g', range.at_most)
  local limit = must_be_exact and math.floor(math.max(2 * work_left, 0)) or within and NARROW or NARROW_ALONE
  local members, bitmap = redis.call('ZRANGE', key, low, high, 'BYSCORE', 'LIMIT', 0, limit), {}
  spend(#members / 3)
  if #members == limit and not must_be_exact then
    local least = redis.call('ZRANGE', key, low, high, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
    local most = redis.call('ZRANGE', key, high, low, 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')[2]
    local terms = {}
    for each = octave(tonumber(least)), octave(tonumber(most)) do
      terms[#terms + 1] = condition.name .. '\n~' .. each
    end
    return among(within, blocks_of(request, terms, within)), true
  end
  for k = 1, #members do
    if not within or is_in(within, members[k]) then
      local block, word, own = place_of(members[k])
      bitmap[block] = bitmap[block] or {}
      bitmap[block][word] = bor(bitmap[block][word] or 0, own)
    end
  end
  return bitmap, false
end

-- The visible items that pass the filters, and whether that is loose: then it has others too, near a range's ends.
local function passing(request, must_be_exact)
  local required, forbidden, ranges = {}, terms_of('', request.not_tags or {}), {}
  required[1] = request.tags and terms_of('', request.tags)
  required[#required + 1] = request.catalogued and { 'catalogued' } or nil
  for _, term in ipairs(terms_of('', request.all_tags or {})) do
    required[#required + 1] = { term }
  end
  for _, condition in ipairs(request.where or {}) do
    required[#required + 1] = condition.any_of and {}
    ranges[#ranges + 1] = condition.range and condition
    for value in pairs(condition.any_of or {}) do
      table.insert(required[#required], term_of(condition.name, value))
    end
    for value in pairs(condition.none_of or {}) do
      forbidden[#forbidden + 1] = term_of(condition.name, value)
    end
  end

  -- The smallest go first, since each step reads only the words that the steps before it have left.
  for k, terms in ipairs(required) do
    required[k] = blocks_of(request, terms)
  end
  table.sort(required, function(a, b) return a.bytes < b.bytes end)
  local bitmap, is_loose, is_widened
  for _, blocks in ipairs(required) do
    bitmap = among(bitmap, blocks)
  end
  for _, condition in ipairs(ranges) do
    if not bitmap or next(bitmap) then
      bitmap, is_widened = in_range(request, bitmap, condition, must_be_exact)
      is_loose = is_loose or is_widened
    end
  end
  bitmap = among(bitmap, blocks_of(request, { 'visible' }, bitmap))
  remove_terms(request, bitmap, forbidden)
  return bitmap, is_loose
end

-- The request's bitmap, which is made when it is first needed.
local function filter_bitmap(request)
  local search = request.search
  if not search.bitmap then
    search.bitmap, search.is_loose = passing(request)
  end
  return search.bitmap
end
