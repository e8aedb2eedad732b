-- Lua values as JSON data: encoded, copied or compared. What has no JSON form is refused, never dropped.

local engine = ...
local host, marks = engine.host, engine.marks
local arrays, nulls, contents = marks.arrays, marks.nulls, marks.contents
local next, rawget, type = next, rawget, type
local concat, gsub, math_type, sort, utf8_length = table.concat, string.gsub, math.type, table.sort, utf8.len

local data = {}

local MAX_DEPTH, SHOWN_DEPTH = 200, 12
local REFUSED = {}
local trail = {}  -- the keys that lead to the value in hand

local ESCAPED = { ["\b"] = "\\b", ["\f"] = "\\f", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
ESCAPED['"'], ESCAPED["\\"] = '\\"', "\\\\"
for code = 0, 31 do
  ESCAPED[string.char(code)] = ESCAPED[string.char(code)] or string.format("\\u%04x", code)
end

function data.step(key)
  if type(key) == "string" then return "." .. key end
  return "[" .. ((type(key) == "number" or type(key) == "boolean") and tostring(key) or type(key)) .. "]"
end

local function refuse(depth, found)
  local path = ""
  for level = 1, math.min(depth, SHOWN_DEPTH) do path = path .. data.step(trail[level]) end
  REFUSED.problem = path .. " must be JSON data, got " .. found
  error(REFUSED)
end

-- Sorts the keys of `keys` into `names` and the rest. Skips those that `unless` has.
local function tally(keys, unless, depth, names, count, last)
  for key in next, keys do
    if unless and rawget(unless, key) ~= nil then
    elseif type(key) == "string" then
      if not utf8_length(key) then refuse(depth, "a key that is not UTF-8") end
      names = names or {}
      names[#names + 1] = key
    elseif math_type(key) == "integer" and key > 0 then
      count = count + 1
      if key > last then last = key end
    else
      refuse(depth, "a table with the key " .. data.step(key))
    end
  end
  return names, count, last
end

-- An object's names, or nil and an array's length. An unmarked empty table gives neither.
local function shape(t, depth)
  if depth >= MAX_DEPTH then refuse(depth, "a table that contains itself or is nested over 200 deep") end
  local names, count, last = tally(t, nil, depth, nil, 0, 0)
  if nulls[t] then names, count, last = tally(nulls[t], t, depth, names, count, last) end
  if names and count > 0 then refuse(depth, "a table with both a sequence and named keys") end
  if count < last then refuse(depth, "a sequence with a hole") end
  return names, not names and (count > 0 or arrays[t]) and count
end

local function check_scalar(value, kind, depth)
  if kind == "string" then
    if not utf8_length(value) then refuse(depth, "a string that is not UTF-8") end
  elseif kind == "number" then
    if value - value ~= 0 then refuse(depth, value ~= value and "NaN" or "an infinity") end
  elseif kind ~= "boolean" and kind ~= "nil" then
    refuse(depth, kind)
  end
end

local function quote(text)
  return '"' .. gsub(text, '[\0-\31"\\]', ESCAPED) .. '"'
end

local function encode(value, depth)
  local kind = type(value)
  if kind ~= "table" then
    check_scalar(value, kind, depth)
    if kind == "string" then return quote(value) end
    if math_type(value) == "float" then return host.ask("float_json", value) end
    return value == nil and "null" or tostring(value)
  end
  local t, parts = contents(value), {}
  local names, length = shape(t, depth)
  if names then sort(names) end
  for index = 1, names and #names or length or 0 do
    local key = names and names[index] or index
    trail[depth + 1] = key
    local encoded = encode(rawget(t, key), depth + 1)
    parts[index] = names and quote(key) .. ":" .. encoded or encoded
  end
  if length then return "[" .. concat(parts, ",") .. "]" end
  return "{" .. concat(parts, ",") .. "}"
end

local function copy(value, depth)
  local kind = type(value)
  if kind ~= "table" then
    check_scalar(value, kind, depth)
    return value
  end
  local t = contents(value)
  local names, length = shape(t, depth)
  local twin = table.create(length or 0, names and #names or 0)
  for index = 1, names and #names or length or 0 do
    local key = names and names[index] or index
    trail[depth + 1] = key
    twin[key] = copy(rawget(t, key), depth + 1)
    if twin[key] == nil then
      nulls[twin] = nulls[twin] or {}
      nulls[twin][key] = true
    end
  end
  if length then arrays[twin] = true end
  return twin
end

local function attempt(convert, value)
  local ok, result = pcall(convert, value, 0)
  if ok then return result end
  if not rawequal(result, REFUSED) then error(result, 0) end
  return nil, REFUSED.problem
end

-- Both give the result, or nil and a problem that reads on from the value's name: `.a[2] must be ...`.
function data.encode(value) return attempt(encode, value) end
function data.copy(value) return attempt(copy, value) end

-- The JSON of the argument `name`; without one, fails with `message`, or else with the problem itself.
function data.encode_argument(name, value, message)
  local encoded, problem = data.encode(value)
  if encoded then return encoded end
  host.fail(message or name .. problem, message and name .. problem)
end

-- Whether `value` still equals the `twin` that `copy` made of it.
function data.same(value, twin)
  if type(value) ~= "table" then return false end
  local t = contents(value)
  for key, kept in next, twin do
    local now = rawget(t, key)
    if type(kept) == "table" then
      if not data.same(now, kept) then return false end
    elseif now ~= kept then
      return false
    end
  end
  for key in next, t do
    if twin[key] == nil then return false end
  end
  return true
end

function data.is_data_type(value)
  local kind = type(value)
  return kind ~= "function" and kind ~= "userdata" and kind ~= "thread"
end

return data
