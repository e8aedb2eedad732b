-- The `tasks` table.

local engine = ...
local host, check, data, decode, var = engine.host, engine.check, engine.data, engine.decode, engine.var

local tasks = {}

local function id_of(call, task)
  if type(task) == "table" then task = task.task end
  check.that(type(task) == "string", call .. " expects a Task handle or task id", task)
  return task
end

local function options_of(name, options)
  check.that(options == nil or type(options) == "table", name .. " must be a table", options)
  return options or {}
end

local function encoded_item(item)
  if item == nil then return nil end
  check.that(data.is_data_type(item), "item must be JSON data", item)
  return data.encode_argument("item", item, "item must be a JSON-representable value")
end

function tasks.spawn(target, options)
  options = options_of("tasks.spawn opts", options)
  var.read_back()
  check.text("section target", target)
  local input, item, index = check.optional_text("input", options.input), encoded_item(options.item), options.index
  check.that(index == nil or math.type(index) == "integer", "index must be a non-negative integer", index)
  if index and index < 0 then host.fail("index must be a non-negative integer, got " .. index) end
  var.snapshot()
  return { task = host.wait("spawn", target, input, item, index) }
end

-- Gives the ids of `set`, and the set of those that the wait delivered.
local function wait_on(call, set, options, for_all)
  check.that(type(set) == "table", call .. " expects a set of tasks", set)
  local ids = {}
  for index, task in ipairs(set) do ids[index] = id_of(call, task) end
  if #ids == 0 then host.fail(call .. " requires at least one task") end
  local timeout = options_of(call .. " opts", options).timeout
  check.that(timeout == nil or type(timeout) == "number", call .. " timeout must be a number", timeout)
  return ids, decode(host.wait("join", data.encode_argument("set", ids), timeout, for_all))
end

local function outcome(id)
  local ok, result, fault = host.ask("task_outcome", id)
  return ok, ok and result or host.fault_value(result, fault)
end

function tasks.join_any(set, options)
  local _, delivered = wait_on("tasks.join_any", set, options, false)
  local id = next(delivered)
  if not id then return nil end
  return { task = id }, outcome(id)
end

function tasks.join(set, options)
  local ids, delivered = wait_on("tasks.join", set, options, true)
  local results, timed_out = {}, false
  for index, id in ipairs(ids) do
    if delivered[id] then
      local ok, result = outcome(id)
      results[index] = { task = id, ok = ok, result = result }
    else
      timed_out = true
    end
  end
  return results, timed_out
end

function tasks.ready(task)
  return host.wait("task_is_ready", id_of("tasks.ready", task))
end

function tasks.status(task)
  return decode(host.wait("task_status", id_of("tasks.status", task)))
end

function tasks.pending(filter)
  local origin = options_of("tasks.pending filter", filter).origin
  return decode(host.wait("pending_tasks", check.optional_text("pending filter origin", origin)))
end

function tasks.note(text)
  host.wait("note_task", check.text("tasks.note text", text, "text"))
end

function tasks.cancel(task)
  host.wait("cancel_task", id_of("tasks.cancel", task))
end

function tasks.concurrency(limit)
  local is_count = type(limit) == "number" and limit >= 1 and limit % 1 == 0
  check.that(limit == nil or is_count, "tasks.concurrency limit must be a positive whole number", limit)
  return host.wait("task_concurrency", limit)
end

return tasks
