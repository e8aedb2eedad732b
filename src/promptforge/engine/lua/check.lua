-- Argument checks that the Engine's functions share.

local engine = ...
local fail = engine.host.fail

local check = {}

function check.type_name(value)
  return math.type(value) == "integer" and "integer" or type(value)
end

-- Fails with `expectation, got TYPE` unless `holds`.
function check.that(holds, expectation, value)
  if not holds then fail(expectation .. ", got " .. check.type_name(value)) end
end

function check.text(name, value, utf8_name)
  if type(value) ~= "string" then check.that(false, name .. " must be a string", value) end
  if not utf8.len(value) then fail((utf8_name or name) .. " must be a valid UTF-8 string") end
  return value
end

function check.optional_text(name, value)
  if value ~= nil then check.text(name, value) end
  return value
end

-- The value as an integer, if it is one or a whole float. Numeric strings are not.
function check.whole(value)
  return math.type(value) and math.tointeger(value)
end

function check.optional_integer(name, value)
  local whole = check.whole(value)
  check.that(whole or value == nil, name .. " must be an integer", value)
  return whole or nil
end

-- What a block or a handler returned, which must be able to become text.
function check.result(value)
  local kind = type(value)
  if kind == "string" or kind == "nil" or kind == "number" or kind == "boolean" then return value end
  fail("cannot return a " .. kind .. " as a result")
end

return check
