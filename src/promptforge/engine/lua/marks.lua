-- Facts about tables that are kept out of the author's sight.

local marks = {}

local WEAK_KEYS = { __mode = "k" }

function marks.side_table()
  return setmetatable({}, WEAK_KEYS)
end

marks.arrays = marks.side_table()  -- table -> true, if it is `[]` rather than `{}` when empty
marks.nulls = marks.side_table()   -- table -> the set of its keys that hold a JSON null

-- Both map a stand-in's metatable to a function that gives the data behind it.
marks.views = marks.side_table()    -- stand-ins that behave as tables
marks.records = marks.side_table()  -- stand-ins that have a JSON form but list no keys

local views, records, metatable_of = marks.views, marks.records, debug.getmetatable

-- The table that holds the keys of `t`.
function marks.keyed(t)
  local open = views[metatable_of(t)]
  return open and open(t) or t
end

-- The table that holds the JSON form of `t`.
function marks.contents(t)
  local metatable = metatable_of(t)
  if not metatable then return t end
  local open = views[metatable] or records[metatable]
  return open and open(t) or t
end

return marks
