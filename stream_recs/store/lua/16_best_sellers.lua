-- The items with most buyers in the last days, from what store/purchases.py writes.
--
-- A sorted set for a window at least as long gives each item an upper bound. It is walked, each item's buyers are
-- counted, and an item is given once no unread one can have more.

local FIRST_SELLERS, LONGEST_PAGE = 16, 1000 -- items; each page is twice as long as the last
local SELLERS_UNDER_FILTER, SELLERS_WALKED = 200, 3000 -- items, after which a search by the bitmaps goes on
local MOST_SELLERS = 3000 -- items whose buyers are counted for one list

-- As `first_hour` in best_sellers.py.
local function first_hour(request)
  local now = math.floor(request.clock / 3600)
  return now - 24 * request.days - (request.days > DAYS_BY_THE_HOUR and now % 24 or 0)
end

local function buyers_since(packed, hour)
  local low, high = 0, #packed / BUYERS_ENTRY
  while low < high do
    local middle = (low + high - (low + high) % 2) / 2
    local a, b, c = byte(packed, middle * BUYERS_ENTRY + 1, middle * BUYERS_ENTRY + 3)
    if (a * 128 + b) * 128 + c >= hour then
      low = middle + 1
    else
      high = middle
    end
  end
  return low > 0 and number_at(packed, low * BUYERS_ENTRY - 3)
end

local function sellers_key(request)
  for _, days in ipairs(SELLER_WINDOWS) do
    if days >= request.days then
      return request.prefix .. KEY.sellers .. days
    end
  end
end

local function best_sellers(request)
  local key, since, ranking = sellers_key(request), first_hour(request), {}
  local past_page, counted = 0, 0 -- the most buyers of an item after the search's last page; the items counted so far

  function ranking.page(start, count)
    local following = redis.call('ZRANGE', key, start + count, start + count, 'REV', 'WITHSCORES')[2]
    past_page = math.floor((following or 0) / HOURS)
    return redis.call('ZRANGE', key, start, start + count - 1, 'REV')
  end
  function ranking.scores(codes)
    local buyers, bytes = counted < MOST_SELLERS and read_fields(request.prefix .. KEY.buyers, codes) or {}, 0
    for k = 1, #buyers do
      bytes, buyers[k] = bytes + #(buyers[k] or ''), buyers[k] and buyers_since(buyers[k], since)
    end
    counted = counted + #buyers
    spend(3 * #buyers + bytes / 400)
    return buyers
  end
  function ranking.entry(code, buyers)
    return { code, buyers, 'best_sellers', false, false, false }
  end

  -- An item waits as one number, which sorts faster than a pair: its buyers, and below them its place in `offered`.
  local waiting, offered, is_offered, unread_at_most = {}, {}, {}, math.huge
  local function offer(code, buyers)
    if buyers and not is_offered[code] then
      offered[#offered + 1], is_offered[code] = code, true
      waiting[#waiting + 1] = (buyers + 1) * HOURS - #offered
    end
  end

  -- A member's score is its buyers, and below them the hour of the earliest. If that is in the window, all are.
  local function read_page(start, count)
    local members, doubtful = redis.call('ZRANGE', key, start, start + count - 1, 'REV', 'WITHSCORES'), {}
    for k = 1, #members, 2 do
      local score = tonumber(members[k + 1])
      unread_at_most = (score - score % HOURS) / HOURS
      if score % HOURS >= since then
        offer(members[k], unread_at_most)
      else
        doubtful[#doubtful + 1] = members[k]
      end
    end
    for k, buyers in ipairs(ranking.scores(doubtful)) do
      offer(doubtful[k], buyers)
    end
    spend(#members)
    return #members == 2 * count
  end

  local function read_found(found, count)
    local entry
    for _ = 1, count do
      entry = found()
      if not entry then
        return false
      end
      offer(entry[1], entry[2])
    end
    unread_at_most = math.min(unread_at_most, math.max(entry[2], past_page))
    return true
  end

  local start, size, found = 0, FIRST_SELLERS, nil
  return function()
    while unread_at_most * HOURS > (waiting[#waiting] or 0) do
      if not found and request.blocks and start >= (request.is_filtered and SELLERS_UNDER_FILTER or SELLERS_WALKED) then
        found, size = search(request, ranking), FIRST_SELLERS
      end
      local has_more = found and read_found(found, size) or not found and read_page(start, size)
      if not has_more or counted >= MOST_SELLERS or work_left <= 0 then
        unread_at_most = 0
      end
      start, size = start + size, math.min(2 * size, LONGEST_PAGE)
      table.sort(waiting)
      spend(#waiting)
    end
    local best = table.remove(waiting)
    return best and ranking.entry(offered[HOURS - best % HOURS], string.format('%d', (best - best % HOURS) / HOURS))
  end
end
