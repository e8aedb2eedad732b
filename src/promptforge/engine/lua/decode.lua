-- Reads JSON. The text is always compact and valid: Python or `data.encode` wrote it.

local engine = ...
local arrays, nulls = engine.marks.arrays, engine.marks.nulls
local byte, char, find, gsub, sub = string.byte, string.char, string.find, string.gsub, string.sub

local QUOTE, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT, T, F, N = byte('"[]{}tfn', 1, -1)
local UNESCAPED = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", ['"'] = '"', ["\\"] = "\\" }

local function unescape(letter, digits)
  return letter == "u" and char(tonumber(digits, 16)) or UNESCAPED[letter] .. digits
end

local function read_string(text, at)
  local stop = find(text, '["\\]', at + 1)
  if byte(text, stop) == QUOTE then return sub(text, at + 1, stop - 1), stop + 1 end
  repeat stop = find(text, '["\\]', stop + 2) until byte(text, stop) == QUOTE
  return gsub(sub(text, at + 1, stop - 1), "\\(.)(%x?%x?%x?%x?)", unescape), stop + 1
end

local function mark_null(t, key)
  nulls[t] = nulls[t] or {}
  nulls[t][key] = true
end

local read

local function read_array(text, at)
  local array, length = {}, 0
  arrays[array] = true
  if byte(text, at + 1) == CLOSE_ARRAY then return array, at + 2 end
  repeat
    length = length + 1
    array[length], at = read(text, at + 1)
    if array[length] == nil then mark_null(array, length) end
  until byte(text, at) == CLOSE_ARRAY
  return array, at + 1
end

local function read_object(text, at)
  local object, key = {}, nil
  if byte(text, at + 1) == CLOSE_OBJECT then return object, at + 2 end
  repeat
    key, at = read_string(text, at + 1)
    object[key], at = read(text, at + 1)
    if object[key] == nil then mark_null(object, key) end
  until byte(text, at) == CLOSE_OBJECT
  return object, at + 1
end

function read(text, at)
  local first = byte(text, at)
  if first == QUOTE then return read_string(text, at) end
  if first == OPEN_OBJECT then return read_object(text, at) end
  if first == OPEN_ARRAY then return read_array(text, at) end
  if first == T then return true, at + 4 end
  if first == F then return false, at + 5 end
  if first == N then return nil, at + 4 end
  local _, stop = find(text, "^[-+.%deE]+", at)
  return tonumber(sub(text, at, stop)), stop + 1
end

return function(text)
  if text then return (read(text, 1)) end
  return nil
end
