-- `sys`, `log`, `untrusted`, `jump`, `call` and `list_from_section`.

local engine = ...
local host, check, entry, var = engine.host, engine.check, engine.entry, engine.var

local basics = {}

basics.sys = setmetatable({}, {
  __metatable = "sys is sealed",
  __index = function(_, key)
    if type(key) ~= "string" then host.fail("sys fields must be accessed by string key") end
    return host.ask("sys_field", key)
  end,
  __newindex = function(_, key) host.fail("sys is read-only; cannot set " .. engine.frozen.field(key)) end,
})

engine.marks.records[debug.getmetatable(basics.sys)] = function() return engine.decode(host.ask("sys_json")) end

function basics.log(...)
  if select("#", ...) ~= 1 then host.fail("log expects exactly one argument") end
  local message = ...
  host.ask("log", type(message) == "string" and utf8.len(message) and message or nil)
end

function basics.untrusted(text)
  if type(text) == "number" then text = tostring(text) end
  return host.ask("untrusted", check.text("untrusted text", text))
end

function basics.list_from_section(heading)
  return engine.decode(host.ask("list_items", check.text("section target", heading)))
end

function basics.jump(target)
  if entry.handlers_running > 0 then
    host.fail("jump is unavailable inside a local tool handler: return a value from the handler "
      .. "and call jump from the block after the tool call returns")
  end
  entry.jump_target = check.text("section target", target)
  entry.jump_line = host.author_frame(2)
  error("jump to " .. target, 0)
end

function basics.call(target, input)
  var.read_back()
  check.text("section target", target)
  check.optional_text("input", input)
  var.snapshot()
  return host.wait("call", target, input)
end

return basics
