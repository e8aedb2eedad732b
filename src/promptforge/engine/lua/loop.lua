-- `models.loop`, with `messages` and `compactors`. Python checks the records and runs each round.

local engine = ...
local host, check, data, decode, entry = engine.host, engine.check, engine.data, engine.decode, engine.entry

local loop = {}

local function append(list, record)
  list[#list + 1] = record
  return list
end

local function system(list, content) return append(list, { role = "system", content = content }) end
local function user(list, content) return append(list, { role = "user", content = content }) end
local function tool(list, content, id) return append(list, { role = "tool", content = content, tool_call_id = id }) end

local function assistant(list, content, calls)
  return append(list, { role = "assistant", content = content, tool_calls = calls })
end

-- `messages.new`
function loop.new()
  entry.list_metatable = entry.list_metatable
    or { __index = { append = append, system = system, user = user, assistant = assistant, tool = tool } }
  return host.attach({}, entry.list_metatable)
end

-- `compactors.fail`
function loop.fail(reason)
  host.ask("exhaust_context", check.text("overflow reason", reason))
end

local function starts_with(records, sent)
  debug.sethook()  -- the copy bounds this work, which is most of a long loop's
  local index = 1
  while index <= #sent and data.same(rawget(records, index), sent[index]) do index = index + 1 end
  host.watch(coroutine.running())
  return index > #sent
end

local function is_sequence(t)
  local count = 0
  for _ in next, t do count = count + 1 end
  return count == rawlen(t)
end

local NOT_JSON = "messages must be a JSON-representable table"

-- Shows Python the records it has not seen, or all of them if an earlier one may have been edited.
local function send_records(list, author_ran)
  check.that(type(list) == "table", "messages must be a table of message tables", list)
  local records, sent = engine.marks.contents(list), entry.sent_records
  entry.sent_records = nil
  if sent and author_ran and not (is_sequence(records) and starts_with(records, sent)) then sent = nil end
  local fresh = sent and table.move(records, #sent + 1, rawlen(records), 1, {}) or records
  local encoded = data.encode(fresh) or data.encode_argument("messages", records, NOT_JSON)
  if string.find(encoded, "promptforge-image:", 1, true) then host.wait("draw_pages", encoded) end
  host.ask("add_records", encoded, sent ~= nil)
  local copies = data.copy(fresh)
  return sent and table.move(copies, 1, #copies, #sent + 1, sent) or copies
end

-- Runs the calls and records them. calls/batches.py describes the batch. Gives whether any of the author's Lua ran.
local function run_batch(list, batch)
  local record, results, author_ran = batch.record, {}, false
  for index, call in ipairs(record.tool_calls) do
    local plan = batch.plans and batch.plans[index] or {}
    if plan.failure then
      results[index] = plan.failure
    else
      local arguments = plan.arguments or data.encode_argument("arguments", call.arguments)
      local result, handled = engine.tools.run(call.name, arguments, "model")
      results[index], author_ran = result, author_ran or handled
    end
  end
  append(list, record)
  for index, call in ipairs(record.tool_calls) do tool(list, results[index], call.id) end
  return author_ran
end

local function add_notices(list)
  if type(list) ~= "table" then return end
  for _, notice in ipairs(decode(host.ask("take_notices"))) do user(list, notice) end
end

-- `compactors.summarise`. calls/compaction.py says what to keep.
function loop.summarise()
  local overflow = entry.overflow
  if not overflow then host.fail("compactors.summarise works only as the compactor of a loop that has overflowed") end
  local records = engine.marks.contents(overflow.list)
  local encoded = data.encode_argument("messages", records, NOT_JSON)
  local kept = host.wait("summarise_records", overflow.model, encoded, overflow.reason, overflow.size, overflow.counted)
  local shorter = loop.new()
  for _, part in ipairs(decode(kept)) do
    if type(part) == "string" then user(shorter, part) else append(shorter, records[part]) end
  end
  return shorter
end

local function set_overflow(overflow)
  entry.overflow = overflow
  host.ask("set_compacting", overflow ~= nil)
end

local OVERFLOW_ENDS = { __close = function(overflow) set_overflow(overflow.outer) end }

-- Puts the compactor's shorter list into `list`, which stays as it is if that is refused.
local function compact(list, compactor, model, reason)
  local size, counted = host.ask("conversation_size")
  local overflow <close> = setmetatable(
    { list = list, model = model, reason = reason, size = size, counted = counted, outer = entry.overflow }, OVERFLOW_ENDS)
  set_overflow(overflow)
  local shorter = compactor(reason)
  shorter = type(shorter) == "table" and engine.marks.contents(shorter) or nil
  host.ask("check_compacted", shorter and data.encode_argument("the compactor's list", shorter), size)
  local length = #shorter
  for index = 1, length do list[index] = shorter[index] end
  for index = #list, length + 1, -1 do list[index] = nil end
  entry.sent_records = nil
end

-- With a `schema`, gives the value of the reply that satisfies it.
function loop.converse(call, handle, list, compactor, schema)
  if compactor == nil then compactor = loop.fail end
  check.that(type(compactor) == "function", "compactor must be a function", compactor)
  host.check_may_suspend()
  local author_ran, answered_calls, slipped_rounds, misses = true, false, 0, 0
  local rounds_left = host.ask("round_cap")
  while rounds_left > 0 do
    add_notices(list)
    local model = engine.handles.model_argument(call, handle)
    local sent = send_records(list, author_ran)
    local outcome, payload = host.wait("loop_round", model, answered_calls, slipped_rounds, schema, misses)
    entry.sent_records = sent
    if outcome == "text" then
      assistant(list, payload)
      return nil
    end
    local found = outcome ~= "overflow" and decode(payload)
    if outcome == "value" then
      assistant(list, found.text)
      return decode(found.value)
    elseif outcome == "overflow" then
      compact(list, compactor, model, payload)
    elseif outcome == "miss" then
      if found.text ~= "" then assistant(list, found.text) end  -- providers refuse an empty message
      user(list, found.advice)
      author_ran, slipped_rounds, misses = false, 0, misses + 1
    elseif outcome == "written call" then
      user(assistant(list, found.text), found.advice)
      author_ran, slipped_rounds = false, slipped_rounds + 1
    else
      author_ran, answered_calls = run_batch(list, found), true
      slipped_rounds = found.slipped and slipped_rounds + 1 or 0
    end
    -- Misses have a limit of their own, and a precheck sends nothing.
    if outcome ~= "miss" and payload ~= "precheck" then rounds_left = rounds_left - 1 end
  end
  host.ask("exhaust_rounds")
end

function loop.run(...)
  local skipped = type((...)) == "userdata" and 1 or 0
  if select("#", ...) > skipped + 2 then host.fail("models.loop takes (handle?, messages, compactor?)") end
  local list, compactor = select(skipped + 1, ...)
  return loop.converse("models.loop", skipped == 1 and (...) or nil, list, compactor)
end

return loop
