-- Read-only views: of `argv`, and of `var` as a Plugin's prelude sees it.

local engine = ...
local host, marks, data = engine.host, engine.marks, engine.data

local frozen = {}

-- Makes a function that wraps a value, at every depth. `complaint` words the refusal of a write.
local function freezer(label, complaint)
  local source_of, path_of, view_of = marks.side_table(), marks.side_table(), marks.side_table()
  local metatable = { __metatable = label }

  local function freeze(value, path, key)
    if type(value) ~= "table" then return value end
    if not view_of[value] then
      local view = setmetatable({}, metatable)
      view_of[value], source_of[view], path_of[view] = view, value, key and path .. data.step(key) or path
    end
    return view_of[value]
  end

  function metatable.__index(view, key) return freeze(source_of[view][key], path_of[view], key) end
  function metatable.__len(view) return #source_of[view] end
  function metatable.__newindex(view, key) host.fail(complaint(path_of[view], key)) end
  marks.views[metatable] = function(view) return marks.keyed(source_of[view]) end
  return freeze
end

function frozen.field(key)
  return type(key) == "string" and "'" .. key .. "'" or data.step(key)
end

frozen.argv = freezer("argv is frozen", function(_, key)
  return "argv is frozen outside H1: cannot set field " .. frozen.field(key)
end)

frozen.var = freezer("var is guarded", function(path, key)
  return path .. " is read-only inside a Plugin prelude; cannot set " .. frozen.field(key)
end)

return frozen
