-- The `store` table.

local engine = ...
local host, check, entry = engine.host, engine.check, engine.entry

local store = {}

local function text(name, value)
  if entry.loading and type(value) == "number" then return tostring(value) end
  return check.text(name, value)
end

-- Where Lua cannot suspend (while loading, or in a `gsub` callback), other chains just get no turn.
local function operate(...)
  if entry.loading or not coroutine.isyieldable() then return host.ask("store_now", ...) end
  return host.wait("store_and_park", ...)
end

local function reader(operation)
  return function(path, first, last)
    return operate(operation, text("path", path), check.optional_integer("start", first), check.optional_integer("end", last))
  end
end

local function writer(operation)
  return function(path, contents)
    return (operate(operation, text("path", path), text("contents", contents)))
  end
end

store.read, store.read_numbered = reader("read"), reader("read_numbered")
store.write, store.append = writer("write"), writer("append")

function store.str_replace(path, old, new)
  return (operate("str_replace", text("path", path), text("old", old), text("new", new)))
end

function store.delete(path)
  return (operate("delete", text("path", path)))
end

function store.exists(path)
  return operate("exists", text("path", path))
end

function store.glob(pattern)
  return engine.decode(operate("glob", text("pattern", pattern)))
end

return store
