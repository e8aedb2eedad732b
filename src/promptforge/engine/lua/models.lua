-- The `models` table.

local engine = ...
local host, check, handles = engine.host, engine.check, engine.handles

local models = {}

local function label_of(call, label)
  if type(label) == "number" then return tostring(label) end
  check.that(type(label) == "string", call .. " label must be a string", label)
  return label
end

local function shown(value)
  return type(value) == "number" and host.ask("scalar_text", value) or type(value)
end

local OPTIONS = {}

function OPTIONS.max_tokens(value)
  local whole = check.whole(value)
  if whole and whole >= 1 and whole <= 4294967295 then return whole end
  host.fail("models.use option max_tokens must be an integer in [1, 4294967295], got " .. shown(value))
end

function OPTIONS.temperature(value)
  check.that(type(value) == "number", "models.use option temperature must be a number", value)
  if value - value ~= 0 then host.fail("models.use option temperature must be finite, got " .. shown(value)) end
  if value >= 0 and value <= 2 then return value + 0.0 end
  host.fail("models.use option temperature " .. shown(value) .. " is outside the supported range [0.0, 2.0]")
end

local function check_option_names(names)
  local offender
  for _, name in ipairs(names) do
    local kind = check.type_name(name)
    if kind ~= "string" and (not offender or kind < offender) then offender = kind end
  end
  if offender then host.fail("models.use option names must be strings, got " .. offender) end
end

local function checked_options(options)
  if options == nil then return {} end
  check.that(type(options) == "table", "models.use options must be a table", options)
  local source, checked = engine.marks.keyed(options), {}
  local names = engine.order.keys(source)
  check_option_names(names)
  for _, name in ipairs(names) do
    if not OPTIONS[name] then
      host.fail("models.use option " .. host.ask("quoted_text", name) .. " is unknown: expected temperature or max_tokens")
    end
    checked[name] = OPTIONS[name](rawget(source, name))
  end
  return checked
end

function models.use(...)
  local label, options = ...
  label = host.ask("bound_role", "models.use label", label_of("models.use", label))
  if select("#", ...) > 2 then host.fail("models.use takes at most 2 arguments, got " .. select("#", ...)) end
  options = checked_options(options)
  return handles.get("model", host.ask("select_model", label, options.temperature, options.max_tokens))
end

function models.default(label)
  return handles.get("model", host.ask("set_default_model", label_of("models.default", label)))
end

function models.get(label)
  return handles.get("model", host.ask("bound_role", "models.get alias", label_of("models.get", label)))
end

function models.infer(...)
  local count, handle, prompt = select("#", ...), ...
  if count > 2 then host.fail("models.infer takes (handle?, prompt)") end
  if count < 2 then handle, prompt = nil, handle end
  check.text("prompt", prompt)
  return host.wait("infer", handles.model_argument("models.infer", handle), prompt)
end

function models.loop(...)
  return engine.loop.run(...)
end

return models
