-- Checks a lookup's arguments, and gathers what every lookup needs.

local function refuse(reason)
  error('ERR stream-recs: ' .. reason, 0)
end

local function decode(text, name)
  if #text > MAX_JSON_BYTES then
    refuse(name .. ' may have at most ' .. MAX_JSON_BYTES .. ' bytes')
  end
  local ok, value = pcall(cjson.decode, text)
  return ok and value
end

local function decode_object(text, name)
  local value = decode(text, name)
  return type(value) == 'table' and text:find('^%s*{') and value or refuse(name .. ' must be a JSON object')
end

-- A caller's word, made safe for a message.
local function quoted(word)
  return cjson.encode((word:sub(1, 40):gsub('[^ -~]', '?')))
end

-- A JSON object's keys, in order.
local function keys_of(value, name, limit)
  if type(value) ~= 'table' or value[1] ~= nil then
    refuse(name .. ' must be a JSON object')
  end
  local keys = {}
  for key in pairs(value) do
    keys[#keys + 1] = #keys < limit and key or refuse(name .. ' may have at most ' .. limit .. ' keys')
  end
  table.sort(keys)
  return keys
end

local function strings(value, name, limit)
  local count = 0
  if type(value) == 'table' then
    for key, element in pairs(value) do
      count = (type(key) == 'number' and type(element) == 'string') and count + 1 or -math.huge
    end
  end
  if type(value) ~= 'table' or count ~= #value then
    refuse(name .. ' must be a JSON array of strings')
  elseif count > limit then
    refuse(name .. ' may have at most ' .. limit .. ' elements')
  end
  return count > 0 and value or nil
end

local function whole(value, name, limit)
  if type(value) ~= 'number' or not (value >= 0 and value <= limit) or value % 1 ~= 0 then
    refuse(name .. ' must be a whole number from 0 to ' .. limit)
  end
  return math.floor(value)
end

local function tags(value, name)
  return strings(value, name, MAX_TAGS)
end

local function boolean(value, name)
  if type(value) ~= 'boolean' then
    refuse(name .. ' must be true or false')
  end
  return value
end

-- Each option's reader, which checks its JSON value and returns what the request is to hold under the option's name.
-- It is also given the most entries that the list may have.
local OPTIONS = {
  tags = tags, all_tags = tags, not_tags = tags, offset = whole, catalogued = boolean, new_items = boolean, fatigue = boolean,
}

function OPTIONS.exclude(value, name)
  return strings(value, name, MAX_EXCLUDED)
end

function OPTIONS.repeats(value)
  if value ~= true and value ~= false and value ~= 'unbought' then
    refuse('repeats must be true, false or "unbought"')
  end
  return value
end

function OPTIONS.novelty(value)
  if type(value) ~= 'number' or not (value >= 0 and value <= 1) then
    refuse('novelty must be a number from 0 to 1')
  end
  return value > 0 and value or nil
end

function OPTIONS.user(value, name)
  return type(value) == 'string' and value or refuse(name .. ' must be a string')
end

OPTIONS.placement = OPTIONS.user

local crc_table

-- As zlib's crc32.
local function crc32(text)
  local bxor, rshift, crc = bit.bxor, bit.rshift, -1
  if not crc_table then
    crc_table = {}
    for value = 0, 255 do
      local entry = value
      for _ = 1, 8 do
        entry = bxor(rshift(entry, 1), band(entry, 1) * 0xEDB88320)
      end
      crc_table[value] = entry
    end
  end
  for at = 1, #text do
    crc = bxor(rshift(crc, 8), crc_table[band(bxor(crc, byte(text, at)), 255)])
  end
  return bxor(crc, -1) % 2 ^ 32
end

-- Any other part of a namespace would take the user for a stranger.
local function require_shard_of(request, user)
  local shard = request.shards and crc32(user) % request.shards
  if shard and shard ~= request.shard then
    refuse('wrong key: this namespace has ' .. request.shards .. ' shards, and the key for user ' .. quoted(user) ..
      ' is ' .. request.namespace .. ':read:' .. SHARD_TAG:format(shard))
  end
end

local function list_of(request, user)
  require_shard_of(request, user)
  local packed = redis.call('HGET', request.prefix .. KEY.lists, user)
  local list = packed and read_list(packed)
  if list and list.has_older_seen then
    list.seen = list.seen .. (redis.call('HGET', request.prefix .. KEY.older_seen, user) or '')
  end
  return list
end

-- `list` is that of the user whose history the rules apply to, if they are known.
local function set_history(request, list)
  request.history, request.seen = list, list and list.seen or ''
end

-- Returns the namespace, the prefix of the keys to read, and the shard's number if the key is a shard's.
local function read_key(key)
  if #key <= 64 and key:find('^[A-Za-z0-9_-]+$') then
    return key, ON_CLUSTER == 1 and key .. ':read:{' .. key .. '}' or key .. ':read'
  end
  local namespace, number = key:match('^([A-Za-z0-9_-]+):read:%D+(%d%d?%d?%d?)')
  if not namespace or #namespace > 64 or key ~= namespace .. ':read:' .. SHARD_TAG:format(number + 0) then
    refuse('the one key is the namespace: 1 to 64 letters, digits, _ or -. With shards, it is such as recs:read:' ..
      SHARD_TAG:format(0))
  end
  return namespace, key, number + 0
end

-- A shard with nothing in it may be one that the namespace does not have. The hub can tell, unless it is empty too.
-- On a cluster the hub is out of reach.
local function shards_by_the_hub(namespace, shard)
  local format, shards = unpack(redis.call('HMGET', namespace .. ':read' .. KEY.now, 'format', 'shards'))
  if format and not shards then
    refuse('wrong key: this namespace has one shard, and its key is ' .. namespace)
  elseif shards and shard >= shards + 0 then
    refuse('wrong key: this namespace has ' .. shards .. ' shards, and the key of the last is ' .. namespace ..
      ':read:' .. SHARD_TAG:format(shards - 1))
  end
  return shards
end

-- While a slot is being moved, a cluster client is sent on to the new node. There a key that has yet to arrive looks like
-- one that does not exist. The only sign is that Redis refuses a command with several keys, if one of them is missing.
local function refuse_half_a_slot(prefix)
  local probe = { 'EXISTS', prefix, prefix .. KEY.now }
  if redis.acl_check_cmd(unpack(probe)) and type(redis.pcall(unpack(probe))) == 'table' then
    error('TRYAGAIN the slot of this key is being moved to another node', 0)
  end
end

local function open_request(key)
  local namespace, prefix, shard = read_key(key)
  if ON_CLUSTER == 1 then
    refuse_half_a_slot(prefix)
  end
  local now = redis.call('HMGET', prefix .. KEY.now,
    'format', 'clock', 'model', 'similarity', 'boosted', 'on trial', 'grouped', 'blocks', 'fatigue in brief', 'shards')
  if now[1] and (tonumber(now[1]) or math.huge) > FORMAT then
    refuse('this namespace is stored in format ' .. now[1] .. ', and these functions read formats up to ' .. FORMAT)
  end
  local request = {
    prefix = prefix, clock = now[2] or '0', model = now[3], similarity = now[4], boosted = now[5] == '1',
    has_trials = now[6] and now[6] ~= '0', has_groups = now[7], blocks = now[8] and now[8] + 0, fatigue_in_brief = now[9],
    search = {}, offset = 0, wanted = false, history = false, seen = '', taken = {}, in_group = {},
  }
  local shards = now[10] or shard and ON_CLUSTER == 0 and shards_by_the_hub(namespace, shard)
  if shards then
    request.namespace, request.shard, request.shards = namespace, shard, shards + 0
  end
  return request
end

-- `wanted` is n before this, if that was given, and offset + n after it, which may be at most `limit`.
local function apply_options(request, options, limit)
  for name, value in pairs(options) do
    if not OPTIONS[name] then
      refuse('unknown option ' .. quoted(name) .. '; there are ' .. table.concat(keys_of(OPTIONS, '', math.huge), ', '))
    elseif value ~= cjson.null then
      request[name] = OPTIONS[name](value, name, limit)
    end
  end
  request.wanted = request.wanted and request.wanted + request.offset
  request.under_cap = request.max_per and {}
  request.is_narrowed = request.where or request.tags or request.all_tags or request.not_tags
  request.is_filtered = request.is_narrowed or request.catalogued
  if request.wanted and request.wanted > limit then
    refuse('offset + n may be at most ' .. limit)
  end
  for _, code in ipairs(read_fields(request.prefix .. KEY.codes, request.exclude or {})) do
    request.taken[code] = true
  end
  if type(options.user) == 'string' then
    set_history(request, list_of(request, options.user))
  end
end

local function wall_time(request)
  if not request.time then
    local time = redis.call('TIME')
    request.time = time[1] + time[2] / 1e6
  end
  return request.time
end
