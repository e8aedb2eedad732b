"""What each provider's replies say of their cost, and which requests get cache marks."""

import json

import pytest
from models.wires import dialect, read
from support.loops import on_own_loop

from promptforge.config.settings import ModelSpec
from promptforge.cost.forecast import Call, OutputLimits, Sample
from promptforge.cost.prices import PriceList, add_cost
from promptforge.models.caching.cache import PromptCache
from promptforge.models.caching.layout import style_of
from promptforge.models.failures import RoundError

POLICY = "A line of the policy, which is the same for all.\n" * 200


def stream(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def chat(usage, **more):
    return read("chat", stream({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage, **more}))["usage"]


def claude(**usage):
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 0} | usage}
    return read("messages", stream(end))["usage"]


MILLION = 10**6
IN = {"prompt_tokens": MILLION, "completion_tokens": 0}
FOR_AN_HOUR = {"cache_creation_input_tokens": MILLION, "cache_creation": {"ephemeral_1h_input_tokens": MILLION}}
COMPACTED = [{"type": "compaction", "input_tokens": MILLION, "output_tokens": 0}]
OPUS, GPT = {"provider": "anthropic", "model": "claude-opus-5"}, {"provider": "openai", "model": "gpt-4o"}
VERTEX = {"provider": "vertex", "model": "claude-sonnet-5", "project": "p"}


@pytest.mark.parametrize(
    ("fields", "usage", "is_deferred", "cost"),
    [
        (OPUS, claude(input_tokens=0, **FOR_AN_HOUR), False, 10),
        (OPUS, claude(input_tokens=0, **FOR_AN_HOUR), True, 5),
        (OPUS, claude(input_tokens=0, iterations=COMPACTED), False, 5),
        (OPUS, claude(input_tokens=MILLION, speed="fast", inference_geo="us"), False, 11),
        (OPUS | {"extra_body": {"speed": "fast"}}, claude(input_tokens=MILLION, speed="standard"), False, 5),
        (VERTEX | {"region": "global"}, claude(input_tokens=MILLION), False, 2),
        (VERTEX | {"region": "eu"}, claude(input_tokens=MILLION), False, 2.2),
        (GPT, chat(IN, service_tier="priority"), False, 4.25),
        (GPT | {"extra_body": {"service_tier": "priority"}}, chat(IN, service_tier="default"), False, 2.5),
        (GPT, chat(IN | {"prompt_tokens_details": {"cached_tokens": MILLION}}), True, 1.25),
        (GPT, chat(IN | {"num_cached_tokens": MILLION}), False, 1.25),
    ],
)
@on_own_loop
async def test_a_reply_is_priced_on_its_own_terms(fields, usage, is_deferred, cost):
    model, prices = ModelSpec("m", **fields), PriceList()
    await prices.load(model)
    add_cost(usage, prices.prices(model, 0, is_deferred, usage.pop("terms", {})))
    assert usage["cost"] == pytest.approx(cost)


def test_a_refusal_keeps_the_usage_that_follows_it():
    speaker = dialect("deepseek")
    reader = speaker.wire.Stream(speaker.origin)
    usage = IN | {"prompt_tokens_details": {"cache_write_tokens": 7}}
    reader.feed(stream({"choices": [{"delta": {"refusal": "No."}, "finish_reason": "stop"}]}, {"usage": usage}))
    with pytest.raises(RoundError) as caught:
        reader.reply("m")
    assert reader.billed_usage(caught.value) == {"input_tokens": MILLION, "output_tokens": 0, "cache_write_tokens": 7}


def test_a_call_that_groq_refuses_goes_to_the_engine_or_is_tried_again():
    def refused(generation):
        return read("chat", stream({"error": {"code": "tool_use_failed", "failed_generation": generation}}))

    assert refused('{"name": "f", "arguments": {"a": 1}}')["tool_calls"][0]["arguments"] == {"a": 1}
    with pytest.raises(RoundError) as caught:
        refused("<function=f")
    assert caught.value.transient


def test_a_character_that_is_split_between_chunks_is_whole():
    pieces = [{"choices": [{"delta": {"content": piece}}]} for piece in ("a \\ud83c\ud83c", "\udf0a b")]
    assert read("chat", stream(*pieces, {"choices": [{"finish_reason": "stop"}]}))["text"] == "a \\ud83c🌊 b"


async def sent(speaker, count, usage=None):
    """The bodies of that many requests that share the policy, one after another."""
    cache, bodies = PromptCache(style_of(speaker.spec, speaker.provider.wire)), []
    for number in range(count):
        request = {"role": "w", "messages": [{"role": "user", "content": f"{POLICY}{number}"}]}
        plan = await cache.plan(body := speaker.body(request), request, is_retry=False)
        bodies.append(plan.applied_to(body))
        plan.reply_began()
        cache.note_usage(plan, usage or {})
    return bodies


@pytest.mark.parametrize(
    ("speaker", "mark"),
    [
        (dialect("azure", "gpt-5.6", wire="chat"), '"prompt_cache_breakpoint"'),
        (dialect("openrouter", "openai/gpt-5.6"), '"prompt_cache_breakpoint"'),
        (dialect("bedrock", "eu.amazon.nova-pro-v1:0"), '\\n"}, {"cachePoint": {"type": "default"}}, {"text": "2"}'),
    ],
)
@on_own_loop
async def test_a_shared_prefix_is_marked(speaker, mark):
    assert mark in json.dumps((await sent(speaker, 3))[-1])


@pytest.mark.parametrize(("usage", "marked"), [({"cache_write_tokens": 9}, 14), ({"cached_tokens": 9}, 59), ({}, 59)])
@on_own_loop
async def test_marks_stop_only_when_the_cache_is_written_and_not_read(usage, marked):
    assert json.dumps(await sent(dialect("anthropic"), 60, usage)).count("cache_control") == marked


@on_own_loop
async def test_a_fast_job_is_spread_over_cache_keys():
    keys = [body.get("prompt_cache_key") for body in await sent(dialect("openai", "gpt-5-mini"), 200)]
    assert len(set(keys[1:14])) == 1 and max(map(keys.count, keys)) < 70


@pytest.mark.parametrize(
    ("provider", "more", "limit"),
    [
        ("bedrock", {}, 4096),
        ("bedrock", {"thinking": True}, 16384),
        ("bedrock", {"max_tokens": 9000}, None),
        ("anthropic", {}, None),
    ],
)
def test_claude_on_bedrock_reserves_little_quota(provider, more, limit):
    call = Call(Sample(), 100, OutputLimits.of(ModelSpec("m", "anthropic.claude-sonnet-5", provider), more))
    call.spare_quota()
    assert call.limit == limit
