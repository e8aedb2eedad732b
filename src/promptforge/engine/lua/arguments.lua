-- The chain's `args` and `argv`.

local engine = ...
local host, decode = engine.host, engine.decode

local arguments = { text = "" }

local argv, decoded

function arguments.set(text)
  arguments.text, argv, decoded = text, nil, false
end

-- A copy that the H1 pass may edit.
function arguments.fresh_argv()
  return decode(host.ask("argv_json"))
end

function arguments.argv()
  if not decoded then argv, decoded = arguments.fresh_argv(), true end
  return argv
end

function arguments.repair(value)
  host.ask("repair_argv", value ~= nil and engine.data.encode_argument("argv", value))
  arguments.set(arguments.text)
end

return arguments
