"""Approvals and the user-input tools are `question` effects."""

import socket
import threading

import pytest
import uvicorn
from mcp.server import MCPServer
from support.recorded import asking, calls_in, cli_json
from support.runtime import Person, call_of, change_effects, kill, resume, run
from support.scripted import last_text

pytestmark = pytest.mark.usefixtures("either_database")

REFUNDS = asking(
    """tools.add('refund')
local conversation = {{role = 'user', content = 'go'}}
models.loop(conversation)
return conversation[#conversation].content""",
    front="plugins: [acme/shop]\ntools: {refund: acme/shop/refund}",
)
REFUND = {"tool_calls": [{"name": "refund", "arguments": {"order": 7}}]}
USER_INPUT = "plugins: [promptforge/user-input]"


@pytest.fixture(scope="module")
def shop():
    """An MCP server in this process: its address, and the orders that it has refunded."""
    shop, refunded = MCPServer("shop", log_level="ERROR"), []

    @shop.tool()
    def refund(order: int) -> str:
        refunded.append(order)
        return "refunded"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        http = uvicorn.Server(uvicorn.Config(shop.streamable_http_app(), log_config=None))
        thread = threading.Thread(target=http.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", refunded
        http.should_exit = True
        thread.join(10)


@pytest.fixture
def refunded(shop, server, write, private_home):
    url, refunded = shop
    (private_home / "config.toml").write_text(server.config() + f'[plugins."acme/shop"]\nurl = "{url}"\n')
    write("p.md", REFUNDS)
    server.script = [REFUND]
    refunded.clear()
    return refunded


def shown_calls():
    return list(calls_in(cli_json("runs", "show")["steps"]))


@pytest.mark.parametrize(
    ("answer", "orders", "told"),
    [(True, [7], "refunded"), (False, [], "the operator refused")],
)
def test_a_tool_runs_only_after_a_yes(answer, orders, told, refunded):
    outcome, _ = run("p.md", Person(answer))
    assert refunded == orders and told in outcome.result
    _, question, tool, _ = shown_calls()
    assert (question["kind"], question.get("answer"), tool["kind"]) == ("question", answer, "tool")
    assert question["request"]["tag"] == "acme/shop/refund" and '{"order":7}' in question["request"]["text"]
    assert "reused" not in tool


def test_a_yes_in_advance_asks_nothing(refunded):
    assert "refunded" in cli_json("run", "p.md", "--yes")["result"]
    assert (refunded, [call["kind"] for call in shown_calls()]) == ([7], ["chat", "tool", "chat"])


def test_an_approval_left_unanswered_at_a_kill_has_not_acted(refunded, monkeypatch):
    kill(monkeypatch, "p.md", call_of("question"), operator=Person())
    assert cli_json("runs")[0]["status"] == "killed"
    person = Person(True)
    outcome, _ = resume(person)
    assert person.questions == ['acme/shop/refund: the model calls it with {"order":7}']
    assert (refunded, outcome.error, outcome.warnings) == ([7], None, [])


@pytest.mark.parametrize("shift", [0, -2], ids=["same numbers", "renumbered"])
def test_a_yes_is_not_used_for_another_identical_call(shift, refunded, server, monkeypatch):
    server.script = [REFUND, {"status": 400}]
    assert run("p.md", Person(True))[0].error

    def renumber(effect):
        effect.number += shift

    change_effects(monkeypatch, renumber)
    server.script, person = [REFUND], Person(False)
    outcome, _ = resume(person)
    assert (refunded, len(person.questions)) == ([7], 1)
    assert "the operator refused" in outcome.result


def test_the_operator_is_asked_once_by_a_script_and_by_a_model(server, write):
    lua = """tools.add('question')
local conversation = {{role = 'user', content = (input.ask())}}
models.loop(conversation)
return conversation[#conversation].content"""
    source = asking(lua, front=USER_INPUT + "\ntools: {question: promptforge/user-input/question}")
    server.script = [{"tool_calls": [{"name": "question", "arguments": {"text": "Which?"}}]}, {"status": 400}]
    person = Person("paint it", "blue")
    assert run(write("p.md", source), person)[0].error
    assert (person.questions, last_text(server.requests[0])) == (["", "Which?"], "paint it")
    assert resume(Person())[0].result == "echo: blue"
    questions = [(call["request"], call["answer"]) for call in shown_calls() if call["kind"] == "question"]
    assert questions == [({"form": "message", "text": ""}, "paint it"), ({"form": "message", "text": "Which?"}, "blue")]


def test_an_optional_operator_who_is_absent_answers_null(server, write):
    source = asking("return (input.ask())", front="plugins: [{ref: promptforge/user-input, optional: true}]")
    assert run(write("p.md", source))[0].result == "User input is unavailable in this host; continue without it."
    assert [(call["kind"], call["answer"]) for call in shown_calls()] == [("question", None)]


@pytest.mark.parametrize("arguments", ["{text = 5}", "{text = {'a'}}", "{}"])
def test_a_question_that_is_not_text_is_not_asked(arguments, server, write):
    source = asking(f"return tools.call('promptforge/user-input/question', {arguments})", front=USER_INPUT)
    person = Person("never")
    outcome, _ = run(write("p.md", source), person)
    assert "text must be a string" in outcome.error.message and person.questions == []
    assert "error" in shown_calls()[0]
