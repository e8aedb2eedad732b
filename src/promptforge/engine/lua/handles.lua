-- Model handles and Tool objects. They are light userdata, so no Python object stands behind them.

local engine = ...
local host, decode, check = engine.host, engine.decode, engine.check

local handles = {}

local described = {}                   -- handle -> its kind, the text by which Python knows it, its anchor
local made = { model = {}, tool = {} }

local METATABLE = { __metatable = "handles are frozen" }

function METATABLE.__index(handle, key)
  local about = described[handle]
  local fields = decode(host.ask(about.kind .. "_fields", about.reference))
  local nulls = engine.marks.nulls[fields]
  if fields[key] == nil and not (nulls and nulls[key]) then
    error("attempt to get an unknown field " .. engine.frozen.field(key), 2)
  end
  return fields[key]
end

function METATABLE.__newindex(handle, key)
  local name = type(key) == "string" and host.ask("quoted_text", key) or engine.data.step(key)
  local what = described[handle].kind == "tool" and "Tool objects" or "model handles"
  host.fail(what .. " are frozen: cannot assign field " .. name)
end

function handles.get(kind, reference)
  if made[kind][reference] then return made[kind][reference] end
  -- The address of a living closure's upvalue is the one userdata that plain Lua can make.
  local function anchor() return reference end
  local handle = debug.upvalueid(anchor, 1)
  debug.setmetatable(handle, METATABLE)
  described[handle], made[kind][reference] = { kind = kind, reference = reference, anchor = anchor }, handle
  return handle
end

function handles.reference(kind, value)
  local about = described[value]
  return about and about.kind == kind and about.reference or nil
end

-- The reference of the optional handle that `call` was given.
function handles.model_argument(call, handle)
  if handle == nil then return nil end
  check.that(type(handle) == "userdata", call .. " handle must be a model handle", handle)
  return handles.reference("model", handle) or host.fail(call .. " handle must be a model handle")
end

return handles
