"""What is concluded from a provider's errors, phases, blocks and counts."""

import json

import pytest
from models.backend import asking, chunk, sse
from models.streams import named
from models.wires import dialect, read

from promptforge.contract.endings import ending_of
from promptforge.models import failures
from promptforge.models.failures import (
    CREDENTIALS,
    FAULT,
    OVERLOADED,
    POLICY,
    QUOTA,
    REJECTED,
    THROTTLED,
    TOO_LARGE,
    RoundError,
)
from promptforge.redaction.secrets import Secrets


def refused(status, error, **headers):
    return failures.from_status(status, headers, json.dumps({"error": error}).encode())


@pytest.mark.parametrize(
    ("status", "error", "phrase"),
    [
        (429, "Over the token rate limit. Retry after 6 seconds, or ask for more quota.", THROTTLED),
        (429, {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Exhausted (check quota)."}, THROTTLED),
        (429, {"code": "insufficient_quota", "message": "See error-code#token-limit"}, THROTTLED),
        (429, {"code": "insufficient_quota", "message": "See the page on rate limits."}, QUOTA),
        (429, {"type": "rate_limit_error", "code": "1113", "message": "Please recharge."}, QUOTA),
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, QUOTA),
        (429, {"code": "1304", "message": "The calls for today are used up."}, QUOTA),
        (429, {"code": "1309", "message": "The plan has expired."}, QUOTA),
        (429, {"code": "1305", "message": "Too fast."}, THROTTLED),
        (429, "Suspended due to insufficient balance", QUOTA),
        (400, "Your credit balance is too low", QUOTA),
        (400, {"code": "bio_policy", "message": "Flagged."}, POLICY),
        (400, {"code": "DataInspectionFailed", "message": "Inappropriate content."}, POLICY),
        (400, {"code": "1300", "message": "Blocked."}, POLICY),
        (400, "Input token length too long", TOO_LARGE),
        (400, "Your request exceeded model token limit: 8000", TOO_LARGE),
        (400, "Range of input length should be [1, 8000]", TOO_LARGE),
        (400, "This model's maximum prompt length is 8000", TOO_LARGE),
        (400, "Please reduce the length of the messages", TOO_LARGE),
        (400, {"code": "1261", "message": "Prompt too long"}, TOO_LARGE),
    ],
)
def test_an_error_is_read_by_its_code_and_then_by_its_words(status, error, phrase):
    assert refused(status, error).phrase == phrase


@pytest.mark.parametrize(
    ("error", "phrase", "is_retried"),
    [
        ({"code": "invalid_image"}, REJECTED, False),
        ({"code": "image_content_policy_violation"}, POLICY, False),
        ({"code": "data_inspection_failed", "message": "Inappropriate content."}, POLICY, False),
        ({"type": "engine_overloaded_error", "message": "Try later."}, OVERLOADED, True),
        ({"code": 400, "message": "A field is wrong."}, REJECTED, False),
        ({"code": 402, "message": "Top up."}, QUOTA, False),
        ({"type": "authentication_error"}, CREDENTIALS, False),
        ({"type": "rate_limit_error", "message": "Too many tokens"}, THROTTLED, True),
        ({"code": "server_error", "message": "The backend refused to start."}, FAULT, True),
        ({"code": 502, "message": "The prompt is too long"}, TOO_LARGE, False),
        ("Rate limit reached: too many tokens", THROTTLED, True),
    ],
)
def test_an_error_in_a_stream_counts_as_the_status_of_its_code(error, phrase, is_retried):
    for wire, body in [
        ("chat", sse({"error": error})),
        ("chat", sse({"choices": [{"error": error, "finish_reason": "error"}]})),
        ("messages", named([{"type": "error", "error": error}])),
        ("responses", named([{"type": "response.failed", "response": {"error": error}}])),
        ("ollama", json.dumps({"error": error}).encode()),
    ]:
        with pytest.raises(RoundError) as caught:
            read(wire, body)
        assert (caught.value.public(Secrets(), None).message, caught.value.transient) == (phrase, is_retried)


def test_a_wait_of_nothing_is_no_advice():
    assert refused(429, "", **{"retry-after-ms": "0", "retry-after": "7"}).wait == 7
    assert refused(429, "", **{"retry-after-ms": "0", "retry-after": "nan"}).wait is None


@pytest.mark.parametrize("raw", ["no name", '{"error": {"message": "no name"}}', {"message": "no name"}])
def test_the_reason_that_openrouter_was_given_is_shown(raw):
    error = {"message": "Provider returned error", "metadata": {"provider_name": "Acme", "raw": raw}}
    assert refused(400, error).detail == "Provider returned error (Acme: no name)"


def test_commentary_is_neither_the_answer_nor_shown_as_it():
    events, shown = [], []
    for index, (phase, text) in enumerate([("commentary", "I will sort this."), ("final_answer", "billing")]):
        events.append({"type": "response.output_item.added", "output_index": index, "item": {"phase": phase}})
        events.append({"type": "response.output_text.delta", "output_index": index, "delta": text})
    body = named([*events, {"type": "response.completed", "response": {}}])
    assert read("responses", body, on_text=shown.append)["text"] == "".join(shown) == "billing"


@pytest.mark.parametrize("reason", ["content_filter", "max_messages", "one_not_yet_invented"])
def test_an_incomplete_response_is_cut_short_and_not_by_the_authors_limit(reason):
    body = named([{"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}}])
    finish = read("responses", body)["finish_reason"]
    assert (ending_of(finish).is_cut_short, reason in finish) == (True, True)


def sent_back(provider, reply, **edits):
    turn = {"role": "assistant", "content": reply["text"], "tool_calls": reply["tool_calls"], "opaque": reply["opaque"]}
    return dialect(provider).body({"role": "w", "messages": [turn | edits]})


def test_claudes_blocks_go_back_in_their_order():
    blocks = []
    for name in "ab":
        blocks.append({"type": "thinking", "thinking": "hm", "signature": name})
        blocks.append({"type": "text", "text": f"Now {name}."})
        blocks.append({"type": "tool_use", "id": name, "name": "look", "input": {}})
    events = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(blocks)]
    reply = read("messages", named([*events, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}]))
    assert sent_back("anthropic", reply)["messages"][0]["content"] == blocks
    edited = sent_back("anthropic", reply, content="Hm.", tool_calls=reply["tool_calls"][:1])["messages"][0]["content"]
    assert edited == [blocks[0], {"type": "text", "text": "Hm."}, blocks[2], blocks[3]]
    as_release_1_stored_it = reply["opaque"] | {"data": [blocks[0]]}
    old = sent_back("anthropic", reply, opaque=as_release_1_stored_it)["messages"][0]["content"]
    assert [block["type"] for block in old] == ["thinking", "text", "tool_use", "tool_use"]


def test_openais_reasoning_goes_back_in_its_order():
    items = []
    for name in "ab":
        items.append({"type": "reasoning", "id": name, "summary": [], "encrypted_content": name})
        items.append({"type": "function_call", "call_id": name, "name": "look", "arguments": "{}"})
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    reply = read("responses", named([*events, {"type": "response.completed", "response": {}}]))
    assert sent_back("openai", reply)["input"] == items


REASONED = {"completion_tokens_details": {"reasoning_tokens": 340}}
UPSTREAM = {"cost": 0.25, "cost_details": {"upstream_inference_cost": 4}}


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"completion_tokens": 2, "total_tokens": 442}, (342, 340, None)),
        ({"completion_tokens": 2, "total_tokens": 442, **REASONED}, (342, 340, None)),
        ({"completion_tokens": 2, **REASONED}, (342, 340, None)),
        ({"completion_tokens": 342, "total_tokens": 442, **REASONED}, (342, 340, None)),
        ({"completion_tokens": 2, "total_tokens": 0, "is_byok": True, **UPSTREAM}, (2, None, 4.25)),
        ({"completion_tokens": 2, "is_byok": False, **UPSTREAM}, (2, None, 0.25)),
        ({"completion_tokens": 2, "is_byok": True, "cost": 0}, (2, None, None)),
    ],
)
def test_everything_billed_is_counted_once_however_often_it_is_reported(usage, expected):
    event = {"usage": {"prompt_tokens": 100, **usage}}
    counted = read("chat", sse(chunk("stop", content="a"), event, event))["usage"]
    assert tuple(map(counted.get, ("output_tokens", "reasoning_tokens", "cost"))) == expected


@pytest.mark.parametrize(
    ("provider", "model", "switch"),
    [
        ("openai", "gpt-6-astra", {"reasoning": {"effort": "low"}}),
        ("anthropic", "claude-sonnet-5-5", {"thinking": {"type": "between_tools"}}),
        ("kimi", "kimi-k3", {"thinking": None, "reasoning_effort": "low"}),
        ("kimi", "kimi-k2.7-code", {"thinking": None}),
    ],
)
def test_a_model_that_cannot_stop_thinking_is_asked_for_the_least(provider, model, switch):
    body = dialect(provider, model).body(asking(thinking=False))
    assert {key: body.get(key) for key in switch} == switch


def test_a_schema_is_spelt_out_in_its_own_order():
    schema = {"type": "object", "properties": {"workings": {}, "answer": {}}}
    note = dialect("deepseek").body(asking(schema=schema))["messages"][0]["content"]
    assert note.index("workings") < note.index("answer")
