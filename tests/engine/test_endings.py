"""Both formats draw the same conclusion from how a reply ended."""

import pytest
from support import pipelines
from support.cores import drive, reply
from support.pipelines import source_of, step
from support.prompts import prompt

from promptforge.contract.errors import PromptError

PIPELINE = source_of(step("out", "small", "q"))
CALLS = [
    "return models.infer('q')",
    "local talk = messages.new():user('q') models.loop(talk) return talk[2].content",
    "return json.infer('q', {})",
]


def in_a_prompt(lua, answer):
    front = "plugins: [promptforge/json]\nmodels: {w: {}}"
    return drive(prompt(f"models.use('w', {{max_tokens = 9}}) {lua}", front=front), lambda _: answer)


def in_a_pipeline(answer, **setup):
    events = []
    core = pipelines.core_of(PIPELINE, events, **setup)
    result = core.deliver(core.start().effects[0], answer).result
    return result, [event.text for event in events if event.kind == "warning"]


@pytest.mark.parametrize(
    ("finish", "words"),
    [
        ("content_filter", "content filter"),
        ("content_filter: RECITATION", "RECITATION"),
        ("sensitive", "content filter"),
        ("SAFETY", "content filter"),
        ("MODEL_ARMOR", "content filter"),
        ("MALFORMED_RESPONSE", "stopped before"),
        ("repetition", "stopped before"),
        ("network_error", "stopped before"),
        ("model_length", "context window"),
        ("model_context_window_exceeded", "context window"),
    ],
)
def test_a_reply_that_was_cut_short_fails_with_the_reason(finish, words):
    with pytest.raises(PromptError) as caught:
        in_a_pipeline(reply("1", finish))
    for error in [caught.value, *(in_a_prompt(lua, reply("1", finish)).error for lua in CALLS)]:
        assert (error.kind, words in error.message, bool(error.cause)) == ("Completion", True, True)
    assert words in in_a_prompt(CALLS[0], reply("", finish)).error.detail


@pytest.mark.parametrize(("finish", "warnings"), [("sunset", 1), ("eos", 0), ("STOP", 0)])
def test_only_an_unknown_ending_warns(finish, warnings):
    driven = [in_a_prompt(lua, reply("1", finish)) for lua in CALLS]
    for result, warned in [in_a_pipeline(reply("1", finish)), *((run.result, run.texts("warning")) for run in driven)]:
        assert (result, len(warned)) == ("1", warnings)


@pytest.mark.parametrize("text", ["", " \n", "```markdown\n```"])
def test_an_empty_reply_fails_a_pipeline(text):
    with pytest.raises(PromptError, match="no text"):
        in_a_pipeline(reply(text))
    assert in_a_pipeline(reply(text), edition=1)[0] == ""


def test_a_pipeline_closes_brackets_from_the_inside_out():
    cut = '{"a": [{"b": "]"}, [1'
    assert in_a_pipeline(reply(cut))[0] == cut + "]]}"
    assert in_a_pipeline(reply(cut), edition=1)[0] == cut
