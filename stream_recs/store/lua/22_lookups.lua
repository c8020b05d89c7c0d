-- The functions that clients call.

local MAX_LIST_BYTES = 500 * PLAIN_ENTRY

local function register(name, run)
  redis.register_function({
    function_name = name,
    flags = { 'no-writes' },
    callback = function(keys, args)
      start_call()
      local ok, result = pcall(run, keys, args)
      return ok and result or redis.error_reply(type(result) == 'table' and result.err or tostring(result))
    end,
  })
end

local function basket_in(json)
  return strings(json:find('^%s*%[') and decode(json, 'items'), 'items', MAX_BASKET)
end

local function refuse_other_user(request)
  if request.user then
    refuse('the option user is for the other lookups: this one has its user')
  end
end

-- To an experiment, each of these lookups is a page with one shelf. They give its list, its items and its user.
local AS_SHELF = {
  recs_for_user = function(request, user)
    refuse_other_user(request)
    return 'for_you', nil, user
  end,
  recs_for_items = function(request, json) return 'similar', basket_in(json) or {}, request.user end,
  recs_similar = function(request, item) return 'similar', { item }, request.user end,
  recs_trending = function(request) return 'trending', nil, request.user end,
}

-- The request of the user's arm, if an experiment changes a lookup that has this `list`, `items` and `user`.
local function under_experiment(key, request, options, list, items, user)
  local shelf = { list = list, items = items, n = request.wanted - request.offset }
  for name, value in pairs(options) do
    shelf[name] = value
  end
  shelf.user, shelf.placement = user, nil
  local page = open_request(key)
  page.user, page.placement = user, request.placement
  return select(2, apply_experiment(page, { shelf }, { request }))
end

-- A function that replies with one list. `subjects` is how many arguments come before n, and `extras` how many may
-- follow the options. `choose_entries` is given the request and all the arguments.
local function register_list(name, subjects, usage, choose_entries, extras)
  register(name, function(keys, args)
    if #keys ~= 1 or #args <= subjects or #args > subjects + 2 + (extras or 0) then
      refuse('usage: FCALL_RO ' .. name .. ' 1 <namespace> ' .. usage .. '<n> [options]')
    end
    local request, options = open_request(keys[1]), args[subjects + 2]
    request.wanted = whole(tonumber(args[subjects + 1]), 'n', MAX_RESULTS)
    if options then
      options = decode_object(options, 'options')
      apply_options(request, options, MAX_RESULTS)
    end
    local arm = request.placement and AS_SHELF[name]
      and under_experiment(keys[1], request, options, AS_SHELF[name](request, args[1]))
    if arm then
      return as_json(arm, LISTS[arm.list].choose(arm, arm.items), '{"items":[', end_of_reply(arm))
    end
    return as_json(request, choose_entries(request, unpack(args)), '{"items":[', end_of_reply(request))
  end)
end

register_list('recs_for_user', 1, '<user> ', function(request, user)
  refuse_other_user(request)
  return for_list(request, list_of(request, user), request.model, user)
end)

register_list('recs_for_items', 1, '<JSON array of items> ', function(request, json)
  return similar_to_basket(request, basket_in(json))
end)

register_list('recs_similar', 1, '<item> ', similar_to_one)

register_list('recs_trending', 0, '', LISTS.trending.choose)

register('recs_page', function(keys, args)
  if #keys ~= 1 or #args ~= 1 then
    refuse('usage: FCALL_RO recs_page 1 <namespace> <JSON request>')
  end
  return recs_page(open_request(keys[1]), args[1])
end)

-- The rest serve the Python API, whose lists are made on demand and must obey the same rules.

register_list('recs_for_list', 2, '<model> <packed list> ', function(request, model, packed, _, _, user)
  local list = #packed >= LIST_HEADER and read_list(packed)
  if not list or #packed - list.body > MAX_LIST_BYTES or not model:find('^[a-z-]+$') then
    refuse('not a list')
  end
  refuse_other_user(request)
  require_shard_of(request, user or '')
  request.model = model
  return for_list(request, list, model, user)
end, 1)

register_list('recs_popular', 0, '', function(request)
  return choose(request, popular(request), request.wanted, {})
end)

local function split_codes(packed, limit)
  local codes = {}
  for k = 1, math.min(math.floor(#packed / CODE), limit) do
    codes[k] = sub(packed, (k - 1) * CODE + 1, k * CODE)
  end
  return codes
end

-- The next part of a list. `earlier` has its entries so far, which count toward the caps. `like` is the code of the item
-- that it is about, if any.
register_list('recs_sift', 1, '<codes> ', function(request, codes, _, _, earlier, like)
  bar_with_variants(request, split_codes(like or '', 1))
  local counted, entries = {}, {}
  for k, code in ipairs((request.has_groups or request.max_per) and split_codes(earlier or '', MAX_COUNTED) or {}) do
    counted[k] = { code }
  end
  choose(request, from_array(counted), #counted, {})
  for k, code in ipairs(split_codes(codes, request.wanted)) do
    entries[k] = { code, as_text(k - 1), '' }
  end
  start_call() -- the earlier entries were paid for by earlier calls
  return choose(request, from_array(entries), request.wanted, {})
end, 2)

-- The caller may say whether this is a cluster, as 1 or 0. A library for the other kind of server is version 0.
redis.register_function({ function_name = 'recs_version', flags = { 'no-writes' }, callback = function(_, args)
  return (tonumber(args[1] or ON_CLUSTER) == ON_CLUSTER) and VERSION or 0
end })
