"""Cache marks, as a server sees them."""

import asyncio
import copy
import json
import random

import pytest
from aiohttp import web
from models.backend import asking, on_stage, refusal, says, sse

from promptforge.config.settings import ModelSpec
from promptforge.contract.effects import EffectError
from promptforge.models.caching.layout import prefixes_in, style_of, with_marks
from promptforge.models.wire.dialect import Dialect

POLICY = "".join(f"Rule {n}: be kind to the customer, and brief.\n" for n in range(200))
MARKS = ("cache_control", "prompt_cache_breakpoint")
TOOLS = [{"name": "look", "description": "d", "parameters": {"type": "object", "properties": {}}}]
MODELS = {
    "anthropic": {"provider": "anthropic", "model": "claude-sonnet-4-5"},
    "openai": {"provider": "openai", "model": "gpt-5.6"},
    "openai chat": {"provider": "openai", "model": "gpt-5.6", "wire": "chat"},
    "openrouter": {"provider": "openrouter", "model": "anthropic/claude-sonnet-4.5"},
}
every_provider = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


async def ok(request):
    if request.path.endswith("/messages"):
        text = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "ok"}}
        return sse(text, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"})
    if request.path.endswith("/responses"):
        return sse(
            {"type": "response.output_text.delta", "delta": "ok"}, {"type": "response.completed", "response": {}}
        )
    return says("ok")


def blocks(data):
    """The texts of a body's messages in order, each with whether a mark ends it."""
    if isinstance(data, str):
        return [(data, False)]
    if isinstance(data, list):
        return [block for item in data for block in blocks(item)]
    inner = [data[key] for key in ("system", "messages", "input", "content", "output", "text") if data.get(key)]
    found = blocks(inner)
    return [*found, ("", True)] if any(mark in data for mark in MARKS) else found


def text_of(body):
    return "".join(text for text, _ in blocks(body))


def marked_prefixes(body):
    own = blocks(body)
    return ["".join(text for text, _ in own[:end]) for end, (_, is_marked) in enumerate(own) if is_marked]


def round_of_a_loop(number, task=POLICY):
    messages = [{"role": "user", "content": task}]
    for n in range(number - 1):
        call = {"id": f"c{n}", "name": "look", "arguments": {}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": f"page {n}"})
    return {"role": "w", "messages": messages, "tools": TOOLS}


async def ask_all(scene, spec, texts):
    return await asyncio.gather(*(scene.ask(spec, text=text) for text in texts), return_exceptions=True)


def tickets(count, policy=POLICY):
    return [f"{policy}Ticket {n}" for n in range(count)]


@every_provider
@on_stage
async def test_a_shared_prefix_is_marked_at_a_line_end_and_warmed_by_one_request(scene, model):
    async def first(request):
        await asyncio.sleep(0.05)
        assert len(server.bodies) == 1
        return await ok(request)

    server = await scene.server(first, otherwise=ok)
    assert await ask_all(scene, server.spec(**model, attempts=1), tickets(20)) == ["ok"] * 20
    assert sorted(map(text_of, server.bodies)) == sorted(tickets(20))
    assert all(marked_prefixes(body) == [POLICY] for body in server.bodies)
    assert len({body.get("prompt_cache_key") for body in server.bodies}) == 1


@every_provider
@on_stage
async def test_a_request_that_shares_nothing_pays_for_no_write(scene, model):
    server = await scene.server(otherwise=ok)
    await ask_all(scene, server.spec(**model), [f"Ticket {n}\n{POLICY}" for n in range(5)])
    assert [marked_prefixes(body) for body in server.bodies] == [[]] * 5
    explicit = {"mode": "explicit"} if model["provider"] == "openai" else None
    assert all(body.get("prompt_cache_options") == explicit for body in server.bodies)


@pytest.mark.parametrize(
    "model",
    [
        {},
        {"provider": "openai", "model": "gpt-5.4"},
        {"provider": "openai", "model": "gpt-4o"},
        {"provider": "openrouter", "model": "qwen/qwen3"},
        {"provider": "anthropic", "model": "claude-haiku-4-5"},  # the policy is under its smallest prefix
        {"provider": "openai", "model": "gpt-5.6", "extra_body": {"prompt_cache_options": {"mode": "implicit"}}},
    ],
)
@on_stage
async def test_no_marks_go_where_they_are_of_no_use(scene, model):
    server = await scene.server(otherwise=ok)
    await ask_all(scene, server.spec(**model), tickets(3))
    assert [len(blocks(body)) for body in server.bodies] == [1] * 3
    assert "explicit" not in json.dumps(server.bodies)


@on_stage
async def test_requests_in_a_row_write_at_the_second_unless_that_keeps_on_losing(scene):
    server = await scene.server(otherwise=ok)
    for document in range(8):
        for text in tickets(2, f"Document {document}\n{POLICY}"):
            await scene.ask(server.spec(**MODELS["anthropic"]), text=text)
    assert [len(marked_prefixes(body)) for body in server.bodies] == [0, 1] * 4 + [0, 0] * 4


@on_stage
async def test_a_prefix_that_all_share_and_one_that_some_do_are_both_written_once(scene):
    server = await scene.server(otherwise=ok)
    documents = [f"{POLICY}Document {n}\n{POLICY}" for n in range(3)]
    await ask_all(scene, server.spec(**MODELS["anthropic"]), [text for own in documents for text in tickets(4, own)])
    assert marked_prefixes(server.bodies[0]) == [POLICY, documents[0]]
    for body in server.bodies:
        assert marked_prefixes(body)[-1] in documents
        assert blocks(body)[0][0] == POLICY, "every reader cuts its text where the writer did"


@every_provider
@on_stage
async def test_a_tool_loop_marks_its_history_once_it_has_gone_on(scene, model):
    server = await scene.server(otherwise=ok)
    for number in 1, 2, 3:
        await scene.client.complete([server.spec(**model)], round_of_a_loop(number))
    first, second, third = server.bodies
    assert marked_prefixes(first) == []
    assert marked_prefixes(second) == [text_of(second)]
    assert marked_prefixes(third) == [text_of(second), text_of(third)]


@on_stage
async def test_loops_that_always_end_at_their_second_round_stop_paying_for_a_third(scene):
    server = await scene.server(otherwise=ok)
    for n in range(8):
        await scene.client.complete([server.spec(**MODELS["anthropic"])], round_of_a_loop(2, f"{n} {POLICY}"))
    assert [len(marked_prefixes(body)) for body in server.bodies] == [1] * 4 + [0] * 4


@on_stage
async def test_those_who_wait_go_on_when_the_warming_request_fails_or_is_cancelled(scene):
    arrived = asyncio.Event()

    async def hang(request):
        arrived.set()
        await asyncio.Event().wait()

    server = await scene.server(hang, refusal(404), otherwise=ok)
    spec = server.spec(**MODELS["anthropic"])
    first, *others = (asyncio.create_task(scene.ask(spec, text=text)) for text in tickets(6))
    await arrived.wait()
    first.cancel()
    failed, *rest = await asyncio.gather(*others, return_exceptions=True)
    assert isinstance(failed, EffectError)
    assert rest == ["ok"] * 4


@every_provider
@on_stage
async def test_a_server_that_refuses_marks_gets_none_from_then_on(scene, model):
    async def strict(request):
        return web.Response(status=400, text="Unknown field") if "cache" in await request.text() else await ok(request)

    server = await scene.server(otherwise=strict)
    spec = server.spec(**model, attempts=1)
    assert await ask_all(scene, spec, tickets(10)) == ["ok"] * 10
    server.bodies.clear()
    assert await ask_all(scene, spec, tickets(10)) == ["ok"] * 10
    assert len(server.bodies) == 10


@on_stage
async def test_a_request_that_is_bad_in_itself_does_not_turn_caching_off(scene):
    async def picky(request):
        return refusal(400) if "Ticket 0" in await request.text() else await ok(request)

    server = await scene.server(otherwise=picky)
    spec = server.spec(**MODELS["anthropic"])
    assert isinstance((await ask_all(scene, spec, tickets(3)))[0], EffectError)
    await scene.ask(spec, text=f"{POLICY}Another")
    assert marked_prefixes(server.bodies[-1]) == [POLICY]


@every_provider
@pytest.mark.parametrize("seed", range(10))
def test_marks_anywhere_keep_the_text_whole_and_make_no_blank_block(model, seed):
    chooser = random.Random(seed)

    def text():
        return "x" + "".join(
            chooser.choices(["\n", "\n\n", " ", "\r\n", "語é", "word " * 30], k=chooser.randrange(200))
        )

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    request = asking([{"type": "text", "text": text()}, image, {"type": "text", "text": POLICY + text()}])
    request["messages"] = [{"role": "system", "content": text()}, *request["messages"]]
    request["messages"] += round_of_a_loop(3, text())["messages"]
    dialect = Dialect(ModelSpec(name="m", **model))
    body, style = dialect.body(request), style_of(dialect.spec, dialect.provider.wire)
    untouched, places = copy.deepcopy(body), prefixes_in(body, style)
    marks = chooser.sample(places, 4)
    marked = with_marks(body, style, chooser.sample(places, 20), marks)
    assert body == untouched
    assert text_of(marked) == text_of(body)
    assert len(marked_prefixes(marked)) == 4
    assert not any(piece.isspace() for piece, _ in blocks(marked))


def test_a_huge_request_has_few_places():
    dialect = Dialect(ModelSpec(name="m", **MODELS["anthropic"]))
    assert len(prefixes_in(dialect.body(asking("a\n" * 2_000_000)), style_of(dialect.spec, "messages"))) < 3000
