-- Reads what encoding.py writes: numbers are big-endian 7-bit digits, and only a code's first byte has its top bit
-- set, so a plain search for a code cannot match anything else.

local CODE, SEEN_ENTRY, HOT_ENTRY, BLEND_ENTRY, PLAIN_ENTRY, LIST_HEADER = 4, 5, 6, 9, 12, 9
local BOUGHT, DISLIKED = 2, 4
local PER_NAT, ZERO = 256, 48 * 256 -- a log score is stored as ZERO + PER_NAT × score

local function number_at(text, first, width)
  local value = 0
  for at = first, first + width - 1 do
    value = value * 128 + text:byte(at)
  end
  return value
end

local function read_list(packed)
  local t1, t2, t3, t4, t5, s1, s2, v1, v2 = packed:byte(1, LIST_HEADER)
  local body = LIST_HEADER + (s1 * 128 + s2) * SEEN_ENTRY
  return {
    packed = packed,
    last_seen = (((t1 * 128 + t2) * 128 + t3) * 128 + t4) * 128 + t5,
    seen = packed:sub(LIST_HEADER + 1, body),
    body = body + 1,
    returning = body + (v1 * 128 + v2) * BLEND_ENTRY + 1,
  }
end

-- The user's k-th latest item.
local function seen_item(seen, k)
  if k > 0 then
    local at = (k - 1) * SEEN_ENTRY
    return seen:sub(at + 1, at + CODE)
  end
end

-- A card is an item's id as JSON. For a catalogued item, tabs add its title, when it goes, and its tags.
local function read_card(card)
  local a = card:find('\t', 1, true)
  if not a then
    return card, '', '', '[]'
  end
  local b = card:find('\t', a + 1, true)
  local c = card:find('\t', b + 1, true)
  return card:sub(1, a - 1), card:sub(a + 1, b - 1), card:sub(b + 1, c - 1), card:sub(c + 1)
end
