"""`astream`, and the `retry` event."""

import asyncio
import json
import random
from collections import defaultdict
from contextlib import suppress

import pytest
from support.prompts import section
from support.recorded import asking

import promptforge
from promptforge.api import stream as streams
from promptforge.contract import events
from promptforge.contract.effects import Effect
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.notices import Notices

DROPPED = {"stream": f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': 'Your refund'}}]})}\n\n"}


async def read(stream):
    async with stream:
        return [event async for event in stream], stream.result


def test_a_retry_comes_between_the_texts_of_two_attempts(server, write):
    server.script, seen = [DROPPED, {"reply": "Your refund is due."}], []
    events, result = asyncio.run(
        read(promptforge.astream(write(asking("return models.infer('?')")), on_event=seen.append))
    )
    for given in (events, seen):
        first, retry, second = [event for event in given if event.kind in ("text", "retry")]
        assert (first.text, retry.data["discard"], second.text) == ("Your refund", 11, result.text)


def streamed(file, **options):
    """The text that a reader is left with, whether it keeps one for the run or one for each chain or call."""
    events = []
    with suppress(promptforge.PromptError):
        promptforge.run(file, on_event=events.append, **options)
    return kept_of(events)


def kept_of(events):
    whole, by_chain, by_call = (defaultdict(str) for _ in range(3))
    for event in events:
        if event.kind in ("text", "retry"):
            for texts, key in ((whole, ""), (by_chain, event.chain), (by_call, event.data["id"])):
                texts[key] = texts[key] + event.text if event.kind == "text" else texts[key][: -event.data["discard"]]
    assert sorted(whole[""]) == sorted("".join(by_chain.values())) == sorted("".join(by_call.values()))
    return whole[""]


SCHEMA = "{type = 'object', required = {'a'}}"
TOOL = "tools.add_local('look', 'Looks.', {}, function() return 'x' end)\n"
WRITTEN_CALL = {"reply": '<tool_call>{"name": "look", "arguments": {}}</tool_call>'}
CUT_SHORT = {"reply": "Half a", "finish_reason": "length"}


@pytest.mark.parametrize(
    ("lua", "first"),
    [
        (f"json.infer('?', {SCHEMA})", {"reply": '{"b":1}'}),
        (f"json.infer(messages.new():user('?'), {SCHEMA})", {"reply": '{"b":1}'}),
        (f"{TOOL}models.loop(messages.new():user('?'))", WRITTEN_CALL),
        ("pcall(models.infer, '?')\nmodels.infer('?')", CUT_SHORT),
        ("pcall(models.loop, messages.new():user('?'))\nmodels.infer('?')", CUT_SHORT),
    ],
)
def test_a_rejected_reply_is_taken_back(lua, first, server, write):
    server.script = [first, {"reply": '{"a":1}'}]
    assert streamed(write(asking(lua, front="plugins: [promptforge/json]"))) == '{"a":1}'
    assert len(server.requests) == 2


def test_a_reply_that_a_step_rejects_is_taken_back(server, write):
    server.script = [CUT_SHORT]
    pipeline = "version: 0.0.2\nname: n\nabout: a\nactions:\n- {tag: out, run: small, action: Hello}"
    assert (streamed(write(pipeline, "p.yaml")), len(server.requests)) == ("", 1)


@pytest.mark.parametrize(
    "compactor",
    [
        "compactors.summarise",
        "function() return messages.new():user(models.infer('Sum up.')):user('LAST') end",
        "function() return messages.new():user(fanout('### Sum', {1})[1].text):user('LAST') end",
    ],
)
def test_a_summary_is_not_streamed(compactor, server, private_home, write):
    (private_home / "config.toml").write_text(server.config(context=3000))
    server.script = lambda request: {
        "reply": "Hello!" if request["messages"][-1]["content"].endswith("LAST") else "Sum."
    }
    lua = f"""local talk = messages.new()
for _ = 1, 12 do talk:user(('q '):rep(300)):assistant(('a '):rep(300)) end
pcall(models.loop, talk:user('LAST'))
models.loop(talk, {compactor})"""
    assert streamed(write(asking(lua, section("### Sum", "return models.infer('Sum up.')")))) == "Hello!"
    assert len(server.requests) > 1


@pytest.mark.parametrize("seed", range(30))
def test_taking_back_one_arms_text_leaves_the_others(seed):
    chance, seen, standing = random.Random(seed), [], {}
    notices = Notices(seen.append)
    calls = [Effect(f"0.{arm}", 0, "chat", {}) for arm in range(4)]

    def publish(kind, call, **fields):
        seen.append(event := kind(effect=call, chain=call.chain, **fields))
        notices.observe(event, Secrets())

    for letter in map(chr, range(0x100, 0x180)):
        call, fate = chance.choice(calls), chance.choice(["text"] * 6 + ["failed", "kept", "rejected", "stopped"])
        if fate == "text":
            publish(events.TextArrived, call, text=letter)
            standing[call] = standing.get(call, "") + letter
            continue
        if fate != "kept":
            standing.pop(call, None)
        if fate == "failed":
            publish(events.AttemptFailed, call, error=None)
            continue
        publish(events.CallCancelled, call) if fate == "stopped" else publish(events.CallAnswered, call, answer={})
        if fate == "rejected":
            publish(events.Rejected, call)
        calls[calls.index(call)] = following = Effect(call.chain, call.number + 1, "chat", {})
        publish(events.CallStarted, following)
    assert sorted(kept_of(seen)) == sorted("".join(standing.values()))


def test_tools_and_questions_are_events_and_a_failure_is_raised(write):
    def refund(order: int) -> str:
        """Refunds."""
        return "refunded"

    lua = "tools.call('a/b/refund', {order = 7})\nerror('no good')"
    options = {"model": "echo", "plugins": {"a/b": promptforge.Plugin([refund], ask=True)}, "confirm": lambda _: True}
    events = []

    async def main():
        async with promptforge.astream(write(asking(lua, front="plugins: [a/b]")), **options) as stream:
            async for event in stream:
                events.append(event)

    with pytest.raises(promptforge.PromptError, match="no good"):
        asyncio.run(main())
    question, call, result = [event for event in events if event.kind not in ("enter", "leave", "warning")]
    assert (question.kind, question.data["approval"], call.data["arguments"]) == ("question", True, {"order": 7})
    assert result.data == {"id": call.data["id"], "status": "done", "result": "refunded"}


def test_leaving_the_block_cancels_the_run(write):
    async def main():
        async with promptforge.astream(write(asking("while true do models.infer('x') end")), model="echo") as stream:
            async for event in stream:
                if event.kind == "text":
                    break
        return await promptforge.aruns()

    assert asyncio.run(main())[0].status == "interrupted"


def test_a_run_waits_for_a_slow_reader_and_loses_nothing(write, monkeypatch):
    monkeypatch.setattr(streams, "_FAR_BEHIND", 10)
    calls = []

    async def model(_):
        calls.append(1)
        return "x"

    async def main():
        async with promptforge.astream(write(asking("for _ = 1, 50 do models.infer('?') end")), model=model) as stream:
            await asyncio.sleep(0.3)
            return len(calls), "".join([event.text async for event in stream if event.kind == "text"])

    made_unread, text = asyncio.run(main())
    assert made_unread <= 6 and text == "x" * 50


def test_sections_that_pile_up_are_left_out_in_pairs(write, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_UNREAD", 10)
    file = write(asking("for _ = 1, 200 do call('### Step') end", section("### Step", "return 'x'")))

    async def main():
        async with promptforge.Runtime() as runtime, runtime.astream(file, model="echo") as stream:
            while [own.status for own in await runtime.runs()] != ["done"]:
                await asyncio.sleep(0.01)
            return [event.kind async for event in stream]

    kinds = asyncio.run(main())
    assert len(kinds) < 20 and kinds.count("enter") == kinds.count("leave")
