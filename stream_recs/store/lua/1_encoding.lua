-- Reads what encoding.py writes: numbers are big-endian 7-bit digits, and only a code's first byte has its top bit
-- set, so a plain search for a code cannot match anything else.

local CODE, SEEN_ENTRY, HOT_ENTRY, BLEND_ENTRY, PLAIN_ENTRY, LIST_HEADER = 4, 5, 6, 9, 12, 10
local BOUGHT, DISLIKED = 2, 4
local PER_NAT, ZERO = 256, 48 * 256 -- a log score is stored as ZERO + PER_NAT × score

local PER_UNIT, MIDDLE = 24, 64 -- and a component of a vector as MIDDLE + PER_UNIT × value
local TAB, MINUS = 9, 45

local byte, find, sub -- Redis hides its libraries while it loads this, so the first call sets them

local function bind_libraries()
  byte, find, sub = string.byte, string.find, string.sub
end

local function log_score_at(text, at)
  local high, low = byte(text, at, at + 1)
  return high * 128 + low
end

local function read_list(packed)
  local t1, t2, t3, t4, t5, s1, s2, v1, v2, factors = byte(packed, 1, LIST_HEADER)
  local body = LIST_HEADER + factors + (s1 * 128 + s2) * SEEN_ENTRY
  return {
    packed = packed,
    factors = factors,
    last_seen = (((t1 * 128 + t2) * 128 + t3) * 128 + t4) * 128 + t5,
    seen = sub(packed, LIST_HEADER + factors + 1, body),
    body = body + 1,
    returning = body + (v1 * 128 + v2) * BLEND_ENTRY + 1,
  }
end

-- The user's k-th latest item.
local function seen_item(seen, k)
  if k > 0 then
    local at = (k - 1) * SEEN_ENTRY
    return sub(seen, at + 1, at + CODE)
  end
end

-- A card begins as a reply's entry does: the item's id as JSON, and its title if it has one.
-- For a catalogued item, tabs add when it goes, if ever, and its tags.
local function read_card(card)
  local tab = find(card, '\t', 1, true)
  if not tab then
    return card
  end
  local goes = byte(card, tab + 1) ~= TAB and tonumber(sub(card, tab + 1, find(card, '\t', tab + 1, true) - 1))
  return sub(card, 1, tab - 1), goes
end

local function id_on(card)
  local tab = find(card, '\t', 1, true)
  return tab and sub(card, 1, (find(card, ',"title":', 1, true) or tab) - 1) or card
end

local function tags_on(card)
  local tab = card and find(card, '\t[', 1, true)
  return tab and cjson.decode(sub(card, tab + 1)) or {}
end

local function as_text(score)
  return string.format('%.7g', score)
end

-- Formatting a number costs more than ranking an item, and a stored log score has few values.
local function remembering(convert)
  local texts = {}
  return function(stored)
    local text = texts[stored]
    if not text then
      text = as_text(convert(math.exp((stored - ZERO) / PER_NAT)))
      texts[stored] = text
    end
    return text
  end
end

local as_share = remembering(function(odds) return odds end)
local as_chance = remembering(function(odds) return odds / (1 + odds) end)
