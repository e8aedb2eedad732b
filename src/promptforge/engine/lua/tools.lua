-- The `tools` table, and running one tool call for a script or for the model.

local engine = ...
local host, check, data, decode = engine.host, engine.check, engine.data, engine.decode
local entry, handles = engine.entry, engine.handles

local tools = {}

local CALL_COUNTS = setmetatable({}, {
  __metatable = "tools.calls is read-only",
  __index = function(_, alias) return host.ask("call_count", engine.stdlib.tostring(alias)) end,
  __newindex = function() host.fail("tools.calls is read-only") end,
})

engine.marks.records[debug.getmetatable(CALL_COUNTS)] = function() return decode(host.ask("call_counts_json")) end

local function alias_of(tool)
  return type(tool) == "string" and tool or handles.reference("tool", tool)
end

local function sequence_of(t)
  local source, values = engine.marks.keyed(t), {}
  while rawget(source, #values + 1) ~= nil do values[#values + 1] = rawget(source, #values + 1) end
  return values
end

function tools.add(...)
  local count, target, description, extra = select("#", ...), ...
  if count >= 2 then check.text("tools.add override", description) end
  if count >= 3 then
    host.fail("tools.add takes one alias plus an optional override, got extra " .. check.type_name(extra))
  end
  if count == 0 then return end
  if type(target) == "table" and description then host.fail("tools.add array form takes no override") end
  local aliases = type(target) == "table" and sequence_of(target) or { target }
  for index = 1, type(target) == "table" and #aliases or 1 do
    local alias = alias_of(aliases[index])
    check.that(alias, "tools.add expects strings, Tool objects, or arrays of either", aliases[index])
    aliases[index] = alias
  end
  host.ask("add_tools", description, table.unpack(aliases))
end

function tools.always(alias, description)
  host.ask("always_offer", check.text("tools.always alias", alias), check.optional_text("tools.always description", description))
end

function tools.add_local(alias, description, params, handler)
  check.text("tools.add_local alias", alias)
  check.text("tools.add_local description", description)
  check.that(type(params) == "table", "tools.add_local params must be a table", params)
  check.that(type(handler) == "function", "tools.add_local handler must be a function", handler)
  local specs = {}
  for name, spec in engine.order.pairs(params) do
    specs[check.text("tools.add_local param name", name)] = data.is_data_type(spec) and spec
  end
  host.ask("add_local_tool", alias, description, data.encode_argument("tools.add_local params", specs))
  entry.handlers = entry.handlers or {}
  entry.handlers[alias] = handler
end

function tools.allow_tasks(targets)
  if targets == nil then
    host.ask("allow_tasks")
    return
  end
  check.that(type(targets) == "table", "tools.allow_tasks targets must be a list of section headings", targets)
  local headings = sequence_of(targets)
  for _, heading in ipairs(headings) do
    check.that(type(heading) == "string", "tools.allow_tasks targets must be section heading strings", heading)
  end
  host.ask("allow_tasks", data.encode_argument("tools.allow_tasks targets", headings))
end

local HANDLER_ENDS = setmetatable({}, {
  __close = function() entry.handlers_running = entry.handlers_running - 1 end,
})

local function run_handler(alias, arguments)
  entry.handlers_running = entry.handlers_running + 1
  local _ <close> = HANDLER_ENDS
  local value = check.result((entry.handlers[alias](decode(arguments))))
  return type(value) == "string" and value or host.ask("scalar_text", value)
end

-- `by` is "script" or "model". Gives the result, and whether any of the author's Lua ran.
function tools.run(alias, arguments, by)
  local route = host.ask("route_tool_call", alias, by)
  if route == "task" then
    engine.var.read_back()
    engine.var.snapshot()
    return host.wait("task_builtin", alias, arguments)
  end
  rawset(entry.tools, "calls", CALL_COUNTS)
  if route == "local" then return run_handler(alias, arguments), true end
  local result, is_json = host.wait("call_tool", alias, arguments, by)
  if is_json then return (decode(result)) end
  return result
end

function tools.call(tool, arguments)
  local alias = alias_of(tool)
  check.that(alias, "tools.call alias must be a string or Tool object", tool)
  check.that(arguments == nil or type(arguments) == "table", "args must be a table", arguments)
  local encoded = data.encode_argument("args", arguments or {}, "args must be a JSON-representable table")
  host.check_may_suspend()
  entry.suspensions = entry.suspensions + 1
  return (tools.run(alias, encoded, "script"))
end

return tools
