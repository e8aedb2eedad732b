-- `pairs` and `next`, in an order that depends on the keys alone:
-- 1..n, then false and true, other finite numbers, UTF-8 strings, and last everything else.

local engine = ...
local host, marks, data = engine.host, engine.marks, engine.data
local keyed, raw_next, rawget, rawlen, type = marks.keyed, next, rawget, rawlen, type

local order = {}

local SEQUENCE, BOOLEAN, NUMBER, STRING, OTHER = 1, 2, 3, 4, 5
local SMALL = 64  -- up to this many keys, `next` looks for new ones on every call

local function group_of(key, length)
  local kind = type(key)
  if kind == "string" then return utf8.len(key) and STRING or OTHER end
  if kind == "number" then
    if math.type(key) == "integer" and key >= 1 and key <= length then return SEQUENCE end
    return key - key == 0 and NUMBER or OTHER
  end
  return kind == "boolean" and BOOLEAN or OTHER
end

local function false_first(a, b) return b and not a end

-- Addresses differ between processes, so tables and functions go by what they and their values hold.
local function sort_others(keys, t)
  local likeness = {}
  for _, key in ipairs(keys) do
    local spelling = (type(key) == "string" or type(key) == "number") and tostring(key) or data.encode(key)
    likeness[key] = type(key) .. (spelling or "") .. (data.encode(rawget(t, key)) or "")
  end
  table.sort(keys, function(a, b) return likeness[a] < likeness[b] end)
end

-- `length` is how far the sequence reaches, by default the table's own.
function order.keys(t, length)
  length = length or rawlen(t)
  local keys, count, groups = {}, 0, {}
  for key in raw_next, t do
    local group = group_of(key, length)
    local members = groups[group] or {}
    groups[group], members[#members + 1] = members, key
  end
  for group = SEQUENCE, OTHER do
    local members = groups[group]
    if members then
      if group == OTHER then sort_others(members, t) else table.sort(members, group == BOOLEAN and false_first or nil) end
      table.move(members, 1, #members, count + 1, keys)
      count = count + #members
    end
  end
  return keys
end

local function check_table(name, t)
  if type(t) ~= "table" then host.fail("bad argument #1 to '" .. name .. "' (table expected, got " .. type(t) .. ")") end
end

-- The first entry from position `at` of `keys` that is still there. A view hands out guarded values.
local function live_entry(t, source, keys, at)
  for position = at, #keys do
    local key = keys[position]
    local value = rawget(source, key)
    if value ~= nil then
      if rawequal(source, t) then return position, key, value end
      return position, key, t[key]
    end
  end
  return #keys, nil, nil
end

function order.pairs(t)
  check_table("pairs", t)
  local metatable = debug.getmetatable(t)
  local custom = metatable and rawget(metatable, "__pairs")
  if type(custom) == "function" then return custom(t) end
  if custom ~= nil then host.fail("attempt to call a " .. type(custom) .. " value (metamethod '__pairs')") end
  local source = keyed(t)
  local keys, at = order.keys(source), 0
  return function()
    local key, value
    at, key, value = live_entry(t, source, keys, at + 1)
    return key, value
  end, t, nil
end

local function precedes(a, b, length)
  local group, other_group = group_of(a, length), group_of(b, length)
  if group ~= other_group then return group < other_group end
  if group == BOOLEAN then return false_first(a, b) end
  return group ~= OTHER and a < b
end

local function first_key(source)
  if rawget(source, 1) ~= nil then return 1 end
  local length, first = rawlen(source), raw_next(source)
  for key in raw_next, source do
    if precedes(key, first, length) then first = key end
  end
  if first ~= nil and group_of(first, length) == OTHER then return order.keys(source)[1] end
  return first
end

-- Table -> its keys as a traversal with `next` found them, so that each step need not sort again.
local traversals = marks.side_table()

local function begin_traversal(source)
  local keys, positions = order.keys(source), {}
  for position = 1, #keys do positions[keys[position]] = position end
  traversals[source] = { keys = keys, positions = positions }
  return traversals[source]
end

local function has_new_key(source, traversal)
  for key in raw_next, source do
    if not traversal.positions[key] then return true end
  end
end

-- How many of `keys` come before a `key` that is no longer in the table.
local function position_of_absent(keys, key, length)
  local was_in_sequence = math.type(key) == "integer" and key >= 1
  for position, other in ipairs(keys) do
    if was_in_sequence then
      if group_of(other, length) ~= SEQUENCE or other > key then return position - 1 end
    elseif not precedes(other, key, length) then
      return position - 1
    end
  end
  return #keys
end

local function resume_traversal(source, key)
  local traversal = traversals[source]
  local at = traversal and traversal.positions[key]
  if at and not ((#traversal.keys <= SMALL or at == #traversal.keys) and has_new_key(source, traversal)) then
    return traversal.keys, at
  end
  traversal = begin_traversal(source)
  return traversal.keys, traversal.positions[key] or position_of_absent(traversal.keys, key, rawlen(source))
end

function order.next(t, key)
  check_table("next", t)
  local source = keyed(t)
  local keys, at
  if key == nil then
    traversals[source] = nil
    keys, at = { first_key(source) }, 0
  else
    keys, at = resume_traversal(source, key)
  end
  return select(2, live_entry(t, source, keys, at + 1))
end

return order
