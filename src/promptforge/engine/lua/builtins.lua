-- The globals of the Plugins that ship with the runtime, by Plugin id.

local engine = ...
local host, check, data, decode = engine.host, engine.check, engine.data, engine.decode

local input, json, text, files = {}, {}, {}, {}

function input.connected()
  return host.ask("has_operator")
end

function input.ask(...)
  if select("#", ...) > 0 then error("input.ask takes no arguments", 2) end
  return engine.tools.call("promptforge/user-input/ask"), input.connected()
end

function json.decode(source)
  return decode(host.ask("compact_json", check.text("text", source)))
end

function json.encode(value)
  return data.encode_argument("value", value)
end

local function schema_text(schema)
  check.that(type(schema) == "table" or type(schema) == "string", "schema must be a table or JSON text", schema)
  return type(schema) == "table" and data.encode_argument("schema", schema) or check.text("schema", schema)
end

local function infer_from_messages(handle, list, schema, compactor, ...)
  if select("#", ...) > 0 then host.fail("json.infer takes (handle?, messages, schema, compactor?)") end
  return engine.loop.converse("json.infer", handle, list, compactor, schema_text(schema))
end

function json.infer(...)
  local count, handle, prompt, schema = select("#", ...), ...
  if type(handle) == "table" then return infer_from_messages(nil, ...) end
  if type(prompt) == "table" and (count > 2 or type(handle) == "userdata") then return infer_from_messages(...) end
  if count > 3 then host.fail("json.infer takes (handle?, prompt, schema)") end
  if count < 3 and type(handle) ~= "userdata" then handle, prompt, schema = nil, handle, prompt end
  check.text("prompt", prompt)
  schema = schema_text(schema)
  return decode(host.wait("infer_json", engine.handles.model_argument("json.infer", handle), prompt, schema))
end

function text.len(s)
  return engine.characters.index(s).length
end

function text.tokens(s)
  return host.ask("tokens_in_bytes", #engine.characters.index(s).text)
end

for _, name in ipairs({ "upper", "lower", "trim" }) do
  text[name] = function(s) return host.ask("text_" .. name, check.text("text", s)) end
end

function text.sub(s, first, last)
  local index = engine.characters.index(s)
  first, last = check.optional_integer("start", first), check.optional_integer("end", last)
  return engine.characters.sub(index, first or 1, last or -1)
end

function text.split(s, separator)
  return decode(host.ask("text_split", check.text("text", s), check.optional_text("separator", separator)))
end

function text.lines(s)
  return decode(host.ask("text_lines", check.text("text", s)))
end

-- Python gives only the lengths: the text need not cross again, nor be in the heap three times.
function text.chunks(s, tokens)
  check.text("text", s)
  check.that((check.whole(tokens) or 0) >= 1, "tokens must be a positive whole number", tokens)
  local pieces, at = decode(host.ask("text_chunk_lengths", s, check.whole(tokens))), 1
  for index, length in ipairs(pieces) do
    pieces[index], at = string.sub(s, at, at + length - 1), at + length
  end
  return pieces
end

function files.list()
  return decode(host.ask("passed_files"))
end

function files.text(name)
  return host.wait("read_passed_file", check.text("name", name), "text")
end

function files.search(query, count, options)
  query, count = check.text("query", query), check.optional_integer("count", count)
  check.that(options == nil or type(options) == "table", "options must be a table", options)
  for key in pairs(options or {}) do
    if key ~= "column" then host.fail("files.search has no option `" .. tostring(key) .. "`; it takes `column`") end
  end
  return decode(host.wait("search_passed_files", query, count, check.optional_text("column", options and options.column)))
end

function files.pages(name)
  return decode(host.wait("passed_file_pages", check.text("name", name)))
end

function files.image(name)
  return { type = "image_url", image_url = { url = host.wait("read_passed_file", check.text("name", name), "image") } }
end

return {
  ["promptforge/user-input"] = { input = input },
  ["promptforge/json"] = { json = json },
  ["promptforge/text"] = { text = text },
  ["promptforge/files"] = { files = files },
}
