-- Evaluates an expression over named values. engine/expression.py is the other side.

local engine = ...

local function measure(value)
  if value == nil then error("it gave nil, not a boolean or a number", 0) end
  if type(value) == "boolean" then return value end
  if type(value) ~= "number" then error("it gave a " .. type(value) .. ", not a boolean or a number", 0) end
  if value - value ~= 0 then error("it gave " .. (value ~= value and "NaN" or "an infinity"), 0) end
  return value
end

local BOOLEANS = { ["true"] = true, yes = true, ["1"] = true, [1] = true, ["false"] = false, no = false, ["0"] = false, [0] = false }

-- The caller may give `_readings`: how to spell certain texts as numbers, or "" for one that is unclear.
local readings = {}

-- `value` with the same type as `other`, if it spells such a value.
local function read_like(value, other)
  if type(other) == "boolean" then
    local word = type(value) == "string" and string.lower(string.match(value, "^%s*(%w+)%s*$") or "") or value
    if BOOLEANS[word] ~= nil then return BOOLEANS[word] end
  elseif type(value) == "string" and type(other) == "number" then
    local spelling = readings[value] or value
    if readings[value] == "" or string.find(spelling, "^%s*[-+]?[%d.]+,%d[%d.,]*%s*$") then
      error("'" .. value .. "' is compared with a number, and has two readings: its mark may be for decimals or thousands", 0)
    end
    return tonumber(spelling) or value
  elseif type(value) == "string" and type(other) == "table" then
    local json = engine.host.ask("container_json", value)
    if json then return engine.decode(json) end
  end
  return value
end

local function equal(left, right)
  left, right = read_like(left, right), read_like(right, left)
  if type(left) ~= "table" or type(right) ~= "table" then return left == right end
  for key, item in pairs(left) do
    if not equal(item, right[key]) then return false end
  end
  for key in pairs(right) do
    if left[key] == nil then return false end
  end
  return true
end

-- engine/expression.py puts this in place of the operators.
local function compare(left, operator, right)
  if operator == "==" then return equal(left, right) end
  if operator == "~=" then return not equal(left, right) end
  left, right = read_like(left, right), read_like(right, left)
  if type(left) == "string" and type(right) == "string" and tonumber(left) and tonumber(right) then
    left, right = tonumber(left), tonumber(right) -- or "10" would come before "9"
  end
  if operator == "<" then return left < right end
  if operator == "<=" then return left <= right end
  if operator == ">" then return left > right end
  return left >= right
end

local function json_of(value)
  return value ~= nil and engine.data.encode(value) or "null"
end

-- `library` has the names of the sandbox's globals that it may use, and `values` is a JSON object.
return function(bytecode, library, values, form)
  local env = engine.decode(values)
  readings = env._readings or {}
  for name in string.gmatch(library, "%S+") do
    if env[name] == nil then env[name] = engine.entry.env[name] end
  end
  local last_left, last_right -- the outermost comparison is made last
  function env._compare(left, operator, right)
    last_left, last_right = left, right
    return compare(left, operator, right)
  end
  local value = assert(load(bytecode, "=expression", "b", env))()
  if form == "measure" then return measure(value) end
  if form == "sides" then return string.format("[%s,%s,%s]", value, json_of(last_left), json_of(last_right)) end
  return value ~= nil and value ~= false
end
