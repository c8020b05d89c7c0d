-- Checks a lookup's arguments, and gathers what every lookup needs.

local MAX_RESULTS, MAX_JSON_BYTES = 200, 300000
local MAX_LENGTH = { exclude = 1000, tags = 64, all_tags = 64, not_tags = 64, items = 100 }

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

local function strings(value, name)
  local count = 0
  if type(value) == 'table' then
    for key, element in pairs(value) do
      count = (type(key) == 'number' and type(element) == 'string') and count + 1 or -math.huge
    end
  end
  if type(value) ~= 'table' or count ~= #value then
    refuse(name .. ' must be a JSON array of strings')
  elseif count > MAX_LENGTH[name] then
    refuse(name .. ' may have at most ' .. MAX_LENGTH[name] .. ' elements')
  end
  return count > 0 and value or nil
end

local function whole(value, name)
  if type(value) ~= 'number' or not (value >= 0 and value <= MAX_RESULTS) or value % 1 ~= 0 then
    refuse(name .. ' must be a whole number from 0 to ' .. MAX_RESULTS)
  end
  return math.floor(value)
end

local OPTIONS = { exclude = strings, tags = strings, all_tags = strings, not_tags = strings, offset = whole }

function OPTIONS.repeats(value)
  if value ~= true and value ~= false and value ~= 'unbought' then
    refuse('repeats must be true, false or "unbought"')
  end
  return value
end

function OPTIONS.user(value)
  return type(value) == 'string' and value or refuse('user must be a string')
end

local function read_options(request, text)
  local options = decode(text, 'options')
  if type(options) ~= 'table' or not text:find('^%s*{') then
    refuse('options must be a JSON object')
  end
  for name, value in pairs(options) do
    if not OPTIONS[name] then
      refuse('unknown option ' .. cjson.encode(name:sub(1, 40):gsub('[^ -~]', '?') .. '') ..
        '; there are exclude, tags, all_tags, not_tags, offset, repeats and user')
    elseif value ~= cjson.null then
      request[name] = OPTIONS[name](value, name)
    end
  end
end

local function codes_of(request, items)
  return redis.call('HMGET', request.prefix .. 'codes', unpack(items))
end

local function list_of(request, user)
  local packed = redis.call('HGET', request.prefix .. 'lists', user)
  return packed and read_list(packed)
end

local function open_request(namespace, n, options)
  if not namespace or #namespace > 64 or not namespace:find('^[A-Za-z0-9_-]+$') then
    refuse('the one key is the namespace: 1 to 64 letters, digits, _ or -')
  end
  local prefix = namespace .. ':read:'
  local now = redis.call('HMGET', prefix .. 'now', 'format', 'clock', 'model', 'similarity', 'boosted', 'newest')
  if now[1] and now[1] ~= FORMAT then
    refuse('this namespace is stored in format ' .. now[1] .. ', and these functions read format ' .. FORMAT)
  end
  local request = {
    prefix = prefix, clock = now[2] or '0', model = now[3], similarity = now[4], boosted = now[5] == '1',
    newest = now[6], offset = 0, seen = '', taken = {}, wanted = whole(tonumber(n), 'n'),
  }
  if options then
    read_options(request, options)
    request.wanted = request.wanted + request.offset
    if request.wanted > MAX_RESULTS then
      refuse('offset + n may be at most ' .. MAX_RESULTS)
    end
    for _, code in ipairs(request.exclude and codes_of(request, request.exclude) or {}) do
      request.taken[code] = true
    end
    local list = request.user and list_of(request, request.user)
    request.seen = list and list.seen or ''
  end
  return request
end

local function wall_time(request)
  if not request.time then
    local time = redis.call('TIME')
    request.time = time[1] + time[2] / 1e6
  end
  return request.time
end
