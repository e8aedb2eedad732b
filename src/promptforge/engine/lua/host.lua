-- The two ways to call Python, and the error values that come back.
-- Only strings, numbers, booleans and nil cross, in either direction; vm.py is the other side.

local engine = ...
local entry, decode, call_python = engine.entry, engine.decode, engine.call_python
local getinfo, match, yield = debug.getinfo, string.match, coroutine.yield

local host = { halted = false }

-- Error value -> what the run needs to know if it goes uncaught. A lookalike table has no entry.
host.origins = engine.marks.side_table()

-- For metatables that the author can edit: a finalizer would run unhooked, in some later entry.
function host.attach(t, metatable)
  rawset(metatable, "__gc", nil)
  return setmetatable(t, metatable)
end

local function message_of(value)
  return host.origins[value] and tostring(value.message or value.kind) or value
end

local function concatenate(left, right)
  return message_of(left) .. message_of(right)
end

local function error_value(fields, origin)
  entry.error_metatable = entry.error_metatable or { __tostring = message_of, __concat = concatenate }
  origin.suspensions = entry.suspensions
  host.origins[fields] = origin
  return host.attach(fields, entry.error_metatable)
end

function host.fault_value(fields, fault)
  return error_value(decode(fields), { fault = fault })
end

function host.fail(message, detail)
  error(error_value({ kind = "lua", message = message }, { detail = detail }))
end

-- Ends the coroutine whatever the author does: no further instruction of it runs.
function host.halt()
  host.halted = true
  debug.sethook(error, "", 1)
  error("halted", 0)
end

local function settle(status, ...)
  if status == true then return ... end
  if status == false then error(host.fault_value(...)) end
  if status == nil then error("not enough memory", 0) end
  host.halt()
end

-- Calls Python and gets its answer at once.
function host.ask(name, ...)
  return settle(call_python(name, ...))
end

-- The file line of the innermost frame of the author's at or above `level`, the first line of that
-- frame's block, and its level. A block's chunk name holds its first line: see prompt/compiler.py.
function host.author_frame(level)
  for at = level + 1, level + 50 do
    local frame = getinfo(at, "Sl")
    if not frame then return nil end
    local first = match(frame.source, "^=\1(%d+)")
    if first then return tonumber(first) + frame.currentline - 1, first, at - 1 end
  end
end

function host.check_may_suspend()
  if entry.loading then error("attempt to yield from outside a coroutine", 0) end
end

-- Calls Python and lets other chains run until it answers.
function host.wait(name, ...)
  host.check_may_suspend()
  entry.suspensions = entry.suspensions + 1
  return settle(yield(name, host.author_frame(2), ...))
end

local function poll()
  host.ask("poll")
end

-- Lets Python stop the coroutine. Lua runs at less than half its speed while it is watched.
function host.watch(thread)
  debug.sethook(thread, poll, "", 10000)
end

return host
