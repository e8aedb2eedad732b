"""Typed answers from a conversation, compactors, and offering all of a Plugin's tools."""

import random

import pytest
from support.cores import drive, result_of
from support.prompts import section
from support.recorded import asking

from promptforge.contract.chat import OVERFLOW
from promptforge.contract.effects import EffectError
from promptforge.contract.setup import ActivePlugin, Tool
from promptforge.engine.conversation import estimated_tokens

SCHEMA = "{type = 'object', required = {'n'}, properties = {n = {type = 'integer'}}}"
LOOK = "tools.add_local('look', 'd', {size = 'integer'}, function(given) return ('word '):rep(given.size) end)\n"


def said(text):
    return {"model": "m", "text": text, "finish_reason": "stop"}


def calling(name, *arguments):
    calls = [{"id": "", "name": name, "arguments": own} for own in arguments]
    return {"model": "m", "text": "", "finish_reason": "tool_calls", "tool_calls": calls}


def in_turn(*answers):
    left = iter(answers)
    return lambda _: next(left)


def typed(lua, front=""):
    return asking(LOOK + lua, front="plugins: [promptforge/json]\n" + front)


def test_a_typed_answer_takes_no_round_beyond_the_loops():
    lua = f"""local image = {{type = 'image_url', image_url = {{url = 'data:image/png;base64,AA'}}}}
local m = messages.new():system('s'):user({{image}})
return json.infer(w, m, {SCHEMA}).n .. ' ' .. #m .. ' ' .. m[#m].content"""
    run = drive(typed(lua), in_turn(calling("look", {"size": 1}), said('{"n": 4}')))
    assert run.result == '4 5 {"n": 4}'
    assert [(own.request["schema"]["required"], len(own.request["tools"])) for own in run.effects] == [(["n"], 1)] * 2
    assert run.effects[0].request["messages"][1]["content"][0]["type"] == "image_url"


def test_a_miss_goes_back_without_using_up_the_cap():
    source = typed(f"return json.infer(messages.new():user('q'), {SCHEMA}).n", "max_tool_iterations: 2")
    run = drive(source, in_turn(calling("look", {"size": 1}), said(""), said('{"n": "x"}'), said('{"n": 1}')))
    assert run.result == "1" and "$.n" in run.effects[3].request["messages"][-1]["content"]
    run = drive(source, lambda _: said("no"))
    assert (run.error.kind, len(run.effects)) == ("Completion", 3)


@pytest.mark.parametrize(
    ("returned", "problem"),
    [("nil", "compactors.fail"), ("m", "compactors.fail"), ("{m[1], m[2]}", "no tool result"), ("{}", "not be empty")],
)
def test_a_compactors_bad_list_is_refused_and_the_old_one_stays(returned, problem):
    lua = f"""local m = messages.new():user('q'):assistant('', {{{{id = 'a', name = 't'}}}}):tool(('x'):rep(9000), 'a')
local _, e = pcall(models.loop, m, function() return {returned} end)
return #m .. e.kind .. e.message"""
    result = result_of(asking(lua), context=1000)
    assert result.startswith("3lua") and problem in result


def test_a_compactor_may_edit_the_list_and_run_a_loop_of_its_own():
    lua = """local m = messages.new():user(('x'):rep(9000))
models.loop(m, function() local own = messages.new():user('a') models.loop(own) m[1] = own[1] return m end)
return #m .. m[2].content"""
    source = asking(lua, front="max_tool_iterations: 1")
    assert result_of(source, context=1000) == "2echo: a"
    assert "deferred" in drive(source, context=1000, edition=1).error.message


AGENT = (
    LOOK
    + """local m = messages.new():system('rules'):user('task ' .. item)
models.loop(m, compactors.summarise)
return m[#m].content"""
)
AGENTS = asking(
    "return table.concat(fanout('### Arm', {1, 2, 3}), ' ')", section("### Arm", AGENT), front="max_tool_iterations: 99"
)


def long_agent(seed, true_window):
    """Looks again and again at results of any size. An answer follows from its request and its place alone."""

    def answer(effect):
        rng, messages = random.Random(f"{seed} {effect.id}"), effect.request["messages"]
        if estimated_tokens(messages) > true_window:
            return EffectError("too large", reason=OVERFLOW)
        if "tools" not in effect.request:
            return said("noted " * rng.choice([3, 900]))
        if effect.number > 30:
            return said(f"done {effect.id}")
        return calling("look", *({"size": rng.choice([5, 100, 300, 2500])} for _ in range(rng.randint(1, 2))))

    return answer


@pytest.mark.parametrize("context", [1500, 4000, None])
@pytest.mark.parametrize("seed", range(6))
def test_summaries_keep_a_long_agent_going_in_any_order(seed, context):
    runs = [drive(AGENTS, long_agent(seed, 1500), random.Random(n), context=context) for n in range(2)]
    assert runs[0].error is None and runs[0].result == runs[1].result
    first, second = ({effect.id: effect.request for effect in run.effects} for run in runs)
    assert first == second and any("tools" not in request for request in first.values())
    for request in first.values():
        messages = request["messages"]
        assert context is None or estimated_tokens(messages) <= context - context // 8
        if "tools" in request:
            assert messages[0]["content"] == "rules" and messages[1]["content"].startswith("task ")
            calls = [call["id"] for message in messages for call in message.get("tool_calls", ())]
            assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


def test_a_summary_reads_all_that_it_replaces_and_keeps_the_latest_turns():
    lua = """local m = messages.new():system('rules')
for n = 1, 40 do m:user('fact' .. n .. '.' .. ('y'):rep(200)):assistant(untrusted('ok')) end
models.loop(m:user('last'), compactors.summarise)"""
    run = drive(asking(lua), lambda _: said("gist"), context=1200)
    sent = str([effect.request["messages"] for effect in run.effects])
    assert run.error is None and all(f"fact{n}." in sent for n in range(1, 41))
    final = run.effects[-1].request["messages"]
    assert final[-1]["content"] == "last" and ">\ngist\n</untrusted_input_" in final[1]["content"]


def summarised_agent(task_result, *replies):
    """It asks "How many?" in a small window. Any other request is for a summary."""
    lua = f"""tools.allow_tasks()
return json.infer(messages.new():user('How many?'), {SCHEMA}, compactors.summarise).n"""
    source = asking(LOOK + lua, section("### Count", f"return {task_result}"), front="plugins: [promptforge/json]")
    next_reply = in_turn(*replies, said('{"n": 1}'))
    run = drive(source, lambda effect: next_reply(effect) if "tools" in effect.request else said("gist"), context=2000)
    assert run.error is None and any("tools" not in effect.request for effect in run.effects)
    return run


@pytest.mark.parametrize(
    ("reply", "ours"),
    [
        (said("no"), "That reply cannot be used"),
        (said("[look(size=1)]"), "as text, so it was not run"),
        (calling("task", {"target": "### Count"}), "completed"),
    ],
    ids=["a correction", "advice on a written call", "a task's notice"],
)
def test_a_user_record_of_ours_does_not_take_the_place_of_the_question_that_a_summary_keeps(reply, ours):
    run = summarised_agent("'four'", reply, *[calling("look", {"size": 300})] * 5)
    sent = [message for effect in run.effects if "tools" in effect.request for message in effect.request["messages"]]
    assert any(message["role"] == "user" and ours in message["content"] for message in sent)
    assert run.effects[-1].request["messages"][0]["content"].startswith("How many?")


def test_a_tasks_result_that_is_too_large_for_the_window_is_summarised():
    run = summarised_agent(
        "('word '):rep(3000)", calling("task", {"target": "### Count"}), calling("look", {"size": 1})
    )
    first = run.effects[-1].request["messages"][0]["content"]
    assert first.startswith("How many?") and ">\ngist\n</untrusted_input_" in first


def test_a_question_that_cannot_fit_is_not_summarised():
    lua = "models.loop(messages.new():user('a'):assistant('b'):user(('x'):rep(9000)), compactors.summarise)"
    run = drive(asking(lua), context=1000)
    assert (run.error.kind, run.effects) == ("ContextExhausted", [])
    assert "only as the compactor" in drive(asking("compactors.summarise('precheck')")).error.message


def with_plugins(lua, answer):
    tools = {"a/one": ["search", "get.page", "aliased", "task", "9"], "a/two": ["search"]}
    plugins = [ActivePlugin(own, [Tool(name, "d", {}) for name in names]) for own, names in tools.items()]
    front = "plugins: [a/one, a/two, {ref: a/absent, optional: true}]\ntools: {mine: a/one/aliased}"
    return drive(asking(lua, front=front), answer, plugins=plugins)


@pytest.mark.parametrize("call", ["add", "always"])
def test_a_star_offers_every_tool_under_a_name_of_its_own(call):
    lua = f"""tools.{call}('a/one/*') tools.add({{'a/absent/*', 'mine'}})
models.loop(messages.new():user('q'))
return tools.calls.one_search"""
    run = with_plugins(lua, in_turn(calling("one_search", {}), {"text": "r", "trusted": True}, said("done")))
    names = [tool["name"] for tool in run.effects[0].request["tools"]]
    assert names == ["get_page", "mine", "one_9", "one_search", "one_task"]
    assert (run.result, run.effects[1].request["path"]) == ("1", "a/one/search")


def test_a_star_needs_a_declared_plugin_and_takes_no_description():
    assert "not declared" in with_plugins("tools.add('a/three/*')", None).error.message
    assert "no description" in with_plugins("tools.add('a/one/*', 'd')", None).error.message
    assert "not bound" in with_plugins("tools.call('get_page')", None).error.message


@pytest.mark.parametrize(("context", "shown"), [(None, "100"), (5000, "5000")])
def test_a_listed_window_is_shown_but_refuses_nothing(context, shown):
    lua = "models.loop(messages.new():user(('x'):rep(9000))) return w.context"
    assert result_of(asking(lua), context=context, listed_context=100) == shown


def test_a_refusal_by_the_provider_is_summarised_whatever_window_is_listed():
    run = drive(AGENTS, long_agent(0, 1500), listed_context=100_000)
    assert run.error is None and any("tools" not in effect.request for effect in run.effects)
