-- Fills in the placeholders of a block's prose. Python scans the text and resolves `args`, `item` and `sys`.

local engine = ...
local host, marks, data, var, entry = engine.host, engine.marks, engine.data, engine.var, engine.entry

local prose = {}

-- The value that the keys in `rest` lead to; or nil, the kind of fault, and the table that lacks the key.
local function walk(value, rest)
  for key, after in string.gmatch(rest, "%.([^.]+)()") do
    if type(value) ~= "table" then return nil, "MissingKey" end
    local t = value
    if rawequal(t, var.view) then
      value = t[key]
    else
      t = marks.contents(t)
      value = rawget(t, key)
    end
    if value == nil then
      local is_null = after > #rest and marks.nulls[t] and marks.nulls[t][key]
      return nil, is_null and "NullValue" or "MissingKey", marks.contents(t), key
    end
  end
  return value
end

local function root_value(name)
  if name == "var" then return var.view end
  if name == "argv" then return engine.arguments.argv(), "NilArgv" end
  local value = entry.env[name]
  local _, problem = data.copy(value)
  if problem then return nil, "Serialize", name .. problem end
  return value, "UnknownNamespace"
end

local function names_in(t)
  local names = {}
  for key in next, t or {} do
    if type(key) == "string" and #names < 1000 then names[#names + 1] = key end
  end
  return table.concat(names, "\n")
end

local function render(number, path)
  local name, rest = string.match(path, "^([^.]*)(.*)")
  local root, fault, detail = root_value(name)
  if root == nil then host.ask("fail_placeholder", number, fault, detail, name, names_in(entry.env)) end
  local value, key_fault, holder, key = walk(root, rest)
  if value == nil then host.ask("fail_placeholder", number, key_fault, nil, key, names_in(holder)) end
  return type(value) == "string" and value or data.encode_argument(path, value)
end

function prose.read()
  if entry.prose or entry.loading then return entry.prose end
  var.read_back()
  local pieces, number = {}, 0
  repeat
    local text, path, is_last = host.ask("prose_piece", number)
    pieces[#pieces + 1] = text
    pieces[#pieces + 1] = path and render(number, path) or nil
    number = number + 1
  until is_last
  entry.prose = table.concat(pieces)
  return entry.prose
end

return prose
