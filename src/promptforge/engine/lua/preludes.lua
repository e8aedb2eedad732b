-- Runs a Plugin's prelude in an environment of its own, and installs the globals that it defines.

local engine = ...
local host, entry, stdlib, frozen = engine.host, engine.entry, engine.stdlib, engine.frozen

local VISIBLE = [[assert error getmetatable ipairs next pairs pcall select setmetatable tonumber tostring type
  xpcall string table math tools store untrusted]]

local function run(id, bytecode)
  local visible = { var = frozen.var(engine.var.view, "var") }
  for name in string.gmatch(VISIBLE, "%S+") do visible[name] = rawget(entry.env, name) end
  local defined = setmetatable({}, { __index = visible, __metatable = false })
  local ok, failure = stdlib.pcall(assert(load(bytecode, id, "b", defined)))
  if not ok then host.ask("fail_prelude", id, stdlib.tostring(failure)) end
  return defined
end

local function sealed(id, name, t)
  local metatable = {
    __metatable = name .. " is sealed",
    __index = t,
    __newindex = function(_, key)
      host.fail(name .. " is read-only: Plugin `" .. id .. "` defines it; cannot set " .. frozen.field(key))
    end,
  }
  engine.marks.records[metatable] = function() return engine.marks.contents(t) end
  return setmetatable({}, metatable)
end

local function describe_bad_key(key)
  if type(key) ~= "string" then return "a key of type " .. engine.check.type_name(key) end
  return not utf8.len(key) and "a string key that is not valid UTF-8"
end

local function install(id, name, value)
  host.ask("claim_global", id, name)
  rawset(entry.env, name, type(value) == "table" and sealed(id, name, value) or value)
end

return function(id, bytecode)
  if id == "promptforge/prompts" then return install(id, "prompts", engine.prompts) end
  local globals = bytecode and run(id, bytecode) or engine.builtins[id] or {}
  for _, name in ipairs(engine.order.keys(globals)) do
    local bad_key, value = describe_bad_key(name), rawget(globals, name)
    if bad_key then
      host.fail("Plugin `" .. id .. "`: its prelude defines a global under " .. bad_key
        .. "; a global's name must be a UTF-8 string")
    end
    install(id, name, value)
  end
end
