-- Puts the user in an arm of the experiment that runs on a page's placement, and changes one shelf as that arm says.

-- The same as `Experiment.arm_of` in experiments.py. Returns the arm's name, and its changes as JSON.
local function arm_of(experiment, user)
  local hash = tonumber(sub(redis.sha1hex(experiment.salt .. user), 1, 8), 16)
  return unpack(experiment.arms[hash % #experiment.arms + 1])
end

-- `wanted` is a shelf's number, or lists in order of preference.
local function place_of(shelves, wanted)
  if type(wanted) == 'number' then
    return shelves[wanted] and wanted
  end
  for _, list in ipairs(wanted) do
    for place, shelf in ipairs(shelves) do
      if shelf.list == list then
        return place
      end
    end
  end
end

-- A copy of a table with another's fields in place of its own. A JSON null counts as an empty table.
local function overlaid(base, changes)
  local copy = {}
  for _, part in ipairs({ base or {}, changes }) do
    for name, value in pairs(type(part) == 'table' and part or {}) do
      copy[name] = value
    end
  end
  return copy
end

-- The request for a shelf as an arm has it. `asked` is the request for the shelf as it was given.
local function read_changed_shelf(page, shelf, asked, changes)
  local changed = overlaid(shelf, changes)
  local list = LISTS[changed.list]
  changed.n = changes.n or not list.gives_all and asked.wanted - asked.offset or shelf.n
  changed.where = changes.where and overlaid(shelf.where, changes.where) or shelf.where
  if changed.list ~= shelf.list then
    changed.days = changes.days
  end
  if changes.exclude then
    changed.exclude = overlaid(shelf.exclude, {})
    for _, item in ipairs(changes.exclude) do
      table.insert(changed.exclude, item)
    end
  end
  changed.items = list.items and changed.items
  local request = read_shelf(page, changed)
  if shelf.list ~= 'rank' and not list.items and type(shelf.items) == 'table' then
    asked_about(request, shelf.items) -- a product's page must still not offer that product
  end
  return request
end

-- `requests` are those of the `shelves`, which are therefore valid. Returns the place of the shelf that the experiment
-- changes, and its new request. If the arm does not fit that shelf, the page is served as it was asked for.
local function apply_experiment(page, shelves, requests)
  local running = page.placement and page.user and redis.call('HGET', page.prefix .. KEY.running, page.placement)
  local experiment = running and cjson.decode(running)
  local place = experiment and place_of(shelves, experiment.shelf)
  if place then
    local arm, changes = arm_of(experiment, page.user)
    local fits, request = pcall(read_changed_shelf, page, shelves[place], requests[place], cjson.decode(changes))
    if fits then
      page.assignment = ',"experiment":' .. cjson.encode(experiment.name) .. ',"arm":' .. cjson.encode(arm)
      return place, request
    end
  end
end

-- What follows the last entry or shelf of a reply.
local function end_of_reply(request)
  return '],"as_of":' .. request.clock .. (request.assignment or '') .. '}'
end
