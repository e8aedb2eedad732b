"""An MCP server's own questions are asked of the operator, recorded, and able to wait."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from support.prompts import prompt, section

import promptforge

SERVER = Path(__file__).with_name("servers") / "asking.py"
OLD, NEW = "2025-11-25", "2026-07-28"
each_protocol = pytest.mark.parametrize("version", [OLD, NEW])
SEATS = {"seats": {"type": "integer", "minimum": 1}}
TRIP = {"city": {"type": "string"}, "class": {"type": "string", "enum": ["first", "second"], "default": "second"}}
CALL = "return tools.call('acme/x/ask', {forms = args})"


@pytest.fixture
def set_up(private_home, tmp_path, monkeypatch):
    """Writes `p.md` and the configuration. Gives a function that counts how often the tool has started."""

    def write(version, settings="", lua=CALL):
        monkeypatch.chdir(tmp_path)
        Path("p.md").write_text(prompt(lua, section("### Arm", CALL), front="plugins: [acme/x]"))
        command = json.dumps([sys.executable, str(SERVER), version])
        (private_home / "config.toml").write_text(
            f'[plugins."acme/x"]\ncommand = {command}\ntrusted = true\n{settings}'
        )
        return lambda: len((private_home / "starts.log").read_text())

    return write


def accepted(**content):
    return {"action": "accept", "content": content}


def waiting(call, *arguments, **options):
    with pytest.raises(promptforge.PromptError) as caught:
        call(*arguments, **options)
    assert caught.value.waiting, caught.value
    return caught.value.waiting


@each_protocol
def test_the_operator_fills_in_forms(version, set_up):
    set_up(version)
    forms = [SEATS, TRIP, TRIP, {}, {"sure": {"type": "boolean"}}, {"code": {"type": "string"}}, SEATS]
    answers = iter(["0", "2", '{"city": "Oslo"}', "no", "", "yes", "no", "007", "a", "b", "c"])
    asked = []
    result = promptforge.run("p.md", json.dumps(forms), ask=lambda text: asked.append(text) or next(answers), yes=True)
    assert result.data == [
        accepted(seats=2),
        accepted(city="Oslo", **{"class": "second"}),
        {"action": "decline"},
        accepted(),
        accepted(sure=False),
        accepted(code="007"),
        {"action": "cancel"},
    ]
    assert asked[0].startswith("acme/x/ask: Well?") and "does not fit" in asked[1] and 'default "second"' in asked[2]
    assert 'Oslo\\"}' in json.dumps(promptforge.report(result.run)["steps"])


@each_protocol
def test_a_question_waits_and_only_its_answer_calls_the_tool_again(version, set_up):
    starts = set_up(version, "ask = true")
    approval = waiting(promptforge.run, "p.md", json.dumps([SEATS, TRIP]), run_id="r")
    first = waiting(promptforge.resume, "r", answer=True, question=approval["id"])
    assert "seats" in first["question"] and "called again" in first["question"]
    assert (waiting(promptforge.resume, "r"), waiting(promptforge.resume, "r", yes=True), starts()) == (first, first, 1)
    second = waiting(promptforge.resume, "r", answer="3", question=first["id"])
    result = promptforge.resume("r", answer='{"city": "Oslo", "class": "first"}', question=second["id"])
    assert (result.data, starts()) == ([accepted(seats=3), accepted(city="Oslo", **{"class": "first"})], 3)


def test_a_repeated_yes_does_not_accept_the_next_form(set_up):
    set_up(NEW)
    waiting(promptforge.run, "p.md", "[{}, {}]", run_id="r")
    waiting(promptforge.resume, "r", answer="yes")
    with pytest.raises(promptforge.PromptError, match="must name"):
        promptforge.resume("r", answer="yes")


@each_protocol
def test_the_time_limit_does_not_count_the_operator(version, set_up):
    set_up(version, "timeout_seconds = 1")
    assert promptforge.run("p.md", json.dumps([SEATS]), ask=lambda _: asyncio.sleep(1.1, "1")).data == [
        accepted(seats=1)
    ]


@each_protocol
def test_arms_ask_side_by_side(version, set_up):
    set_up(version, lua="local all = fanout('### Arm', {1, 2})\nreturn '[' .. all[1].text .. ',' .. all[2].text .. ']'")
    assert promptforge.run("p.md", json.dumps([SEATS]), ask=lambda _: "4").data == [[accepted(seats=4)]] * 2


@pytest.mark.parametrize(("version", "expected"), [(OLD, {"action": "error"}), (NEW, accepted(seats=2))])
def test_no_run_is_asked_the_question_of_another_that_shares_its_server(version, expected, set_up):
    set_up(version, "shared = true")

    async def main():
        is_asked, may_answer = asyncio.Event(), asyncio.Event()

        async def slowly(_):
            is_asked.set()
            await may_answer.wait()
            return "1"

        async with promptforge.Runtime() as runtime:
            first = asyncio.create_task(runtime.run("p.md", json.dumps([SEATS]), ask=slowly))
            await is_asked.wait()
            second = await runtime.run("p.md", json.dumps([SEATS]), ask=lambda _: "2")
            may_answer.set()
            return (await first).data, second.data

    assert asyncio.run(main()) == ([accepted(seats=1)], [expected])
