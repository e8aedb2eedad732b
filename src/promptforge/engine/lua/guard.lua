-- The hidden metatable of _G, which serves `prose` and `argv`, and the author's own behind it.

local engine = ...
local host, entry = engine.host, engine.entry

local guard = {}

local function author_handler(name)
  return entry.author_metatable and rawget(entry.author_metatable, name)
end

-- The author's handlers are tail calls, so that `error(message, 2)` blames the line that made the access.
local function read(env, key)
  if key == "prose" then return engine.prose.read() end
  if key == "argv" then
    if entry.in_h1 then return nil end
    return engine.frozen.argv(engine.arguments.argv(), "argv")
  end
  local handler = author_handler("__index")
  if type(handler) == "function" then return handler(env, key) end
  if handler ~= nil then return handler[key] end
end

local function write(env, key, value)
  if key == "prose" then host.fail("prose is read-only: assign to `var` or a section global instead") end
  if key == "argv" and not entry.in_h1 then host.fail("argv is frozen outside H1: assign it in H1 only") end
  local handler = author_handler("__newindex")
  if handler == nil or key == "argv" then return rawset(env, key, value) end
  if type(handler) == "function" then return handler(env, key, value) end
  handler[key] = value
end

guard.metatable = { __index = read, __newindex = write }

local function set_author_metatable(metatable)
  if author_handler("__metatable") ~= nil then error("cannot change a protected metatable", 3) end
  local merged = {}
  for key, value in next, metatable or {} do merged[key] = value end
  merged.__index, merged.__newindex = read, write
  entry.author_metatable = metatable
  debug.setmetatable(entry.env, merged)
end

-- Both would let the garbage collector, which no seed governs, decide what a run does.
local function refuse_collector_fields(metatable)
  if rawget(metatable, "__gc") ~= nil then error("setmetatable: finalizers (__gc) are not available in the sandbox", 3) end
  if rawget(metatable, "__mode") ~= nil then
    error("setmetatable: weak tables (__mode) are not available in the sandbox", 3)
  end
end

function guard.setmetatable(t, metatable)
  if type(t) ~= "table" then error("bad argument #1 to 'setmetatable' (table expected, got " .. type(t) .. ")", 2) end
  if metatable ~= nil then
    if type(metatable) ~= "table" then
      error("bad argument #2 to 'setmetatable' (nil or table expected, got " .. type(metatable) .. ")", 2)
    end
    refuse_collector_fields(metatable)
  end
  if not rawequal(t, entry.env) then return setmetatable(t, metatable) end
  set_author_metatable(metatable)
  return t
end

function guard.getmetatable(...)
  if not rawequal((...), entry.env) then return getmetatable(...) end
  local disguise = author_handler("__metatable")
  if disguise ~= nil then return disguise end
  return entry.author_metatable
end

return guard
