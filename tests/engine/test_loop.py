"""What `models.loop` does beyond the conformance cases."""

from support.cores import drive
from support.prompts import prompt

ROLE = "models: {w: {}}"


def replies(*steps):
    """Each step is a reply's text, or its other fields."""
    script = iter(steps)

    def answer(_):
        step = next(script)
        return {"model": "m", "text": "", "finish_reason": "stop"} | ({"text": step} if isinstance(step, str) else step)

    return answer


def calling(*ids, **fields):
    return {"tool_calls": [{"id": call_id, "name": "t", "arguments": {}} for call_id in ids], **fields}


def test_a_handler_that_edits_the_history_changes_the_next_request():
    lua = """
    local m = messages.new():user({{type = 'text', text = 'old'}})
    tools.add_local('t', 'd', {}, function() if #m > 1 then m[1].content[1].text = 'new' end end)
    models.loop(w, m)
    """
    driven = drive(prompt(lua, front=ROLE), replies(calling("a"), calling("b"), "end"))
    assert [effect.request["messages"][0]["content"][0]["text"] for effect in driven.effects] == ["old", "old", "new"]


def test_a_loop_inside_a_handler_leaves_the_outer_one_whole():
    lua = """
    tools.add_local('t', 'd', {}, function()
      local inner = messages.new():user('inner')
      models.loop(w, inner)
      return inner[2].content
    end)
    models.loop(w, messages.new():user('outer'))
    """
    driven = drive(prompt(lua, front=ROLE), replies(calling("a"), "found", "end"))
    assert [message["content"] for message in driven.effects[-1].request["messages"]] == ["outer", "", "found"]


def test_missing_and_reused_call_ids_become_unique():
    lua = "tools.add_local('t', 'd', {}, function() end) models.loop(w, messages.new():user('q'))"
    driven = drive(prompt(lua, front=ROLE), replies(calling("a", "a", ""), calling("a", "call_1"), "end"))
    ids = [message["tool_call_id"] for message in driven.effects[-1].request["messages"] if message["role"] == "tool"]
    assert ids[0] == "a"
    assert len(set(ids)) == 5


def test_opaque_data_goes_back_but_lua_never_sees_it():
    lua = """
    tools.add_local('t', 'd', {}, function() end)
    local m, keys = messages.new():user('q'), {}
    models.loop(w, m)
    for key in pairs(m[2]) do keys[#keys + 1] = key end
    return table.concat(keys, ' ')
    """
    driven = drive(prompt(lua, front=ROLE), replies(calling("a", opaque={"signature": "s"}), "end"))
    assert driven.result == "content role tool_calls"
    assert driven.effects[1].request["messages"][1]["opaque"] == {"signature": "s"}


def test_the_providers_count_replaces_the_estimate():
    lua = "local m = messages.new():user('q') models.loop(w, m) models.loop(w, m:user('more'))"
    counted = {"text": "a", "usage": {"input_tokens": 800, "output_tokens": 100}}
    assert drive(prompt(lua, front=ROLE), replies(counted), context=1000).error.kind == "ContextExhausted"
    counted["usage"]["reasoning_tokens"] = 50
    assert drive(prompt(lua, front=ROLE), replies(counted, "b"), context=1000).result == "done"


def test_an_unknown_window_refuses_nothing():
    lua = "models.loop(w, messages.new():user(('x'):rep(5000000))) return w.context == nil"
    assert drive(prompt(lua, front=ROLE), replies("a"), context=None).result == "true"
