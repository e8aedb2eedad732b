import asyncio
import json
import ssl
import subprocess
import sys
import time

import pytest
import trustme
from aiohttp import web
from models.backend import asking, chunk, cut, drop, echo, free_port, on_stage, refusal, says, sse

from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract.chat import OVERFLOW
from promptforge.contract.effects import EffectError
from promptforge.cost.prices import add_cost
from promptforge.models import network
from promptforge.models.providers import addresses, key_variable


async def failure(awaitable):
    with pytest.raises(EffectError) as caught:
        await awaitable
    return caught.value


def test_describing_a_model_that_is_never_called_loads_no_http_library():
    program = """
import asyncio, sys
from promptforge.config.reader import load_config
from promptforge.models.binding import Role, bind_roles
from promptforge.models.client import ModelClient
config = load_config(None)
for choices in [], ["openai:x"], ["local:tiny"]:
    asyncio.run(ModelClient(config.limits).describe(bind_roles(config, {"w": Role()}, choices)["w"]))
print({"aiohttp", "http.client", "huggingface_hub", "xllamacpp"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@on_stage
async def test_rounds_in_a_row_share_one_connection(scene):
    server = await scene.server(refusal(500))
    spec = server.spec()
    assert [await scene.ask(spec, text=str(n)) for n in range(3)] == ["0", "1", "2"]
    assert len(server.peers) == 1


@pytest.mark.parametrize(
    ("status", "body", "phrase", "requests"),
    [
        (400, "Context Length", "the request is larger than the model's context window", 1),
        (429, "insufficient_quota", "the model backend says the usage quota is spent", 1),
        (429, "Request too large for m on tokens per min", "the model backend is limiting the request rate", 1),
        (400, "You have reached your specified API usage limits", "the model backend says the usage quota is spent", 1),
        (429, '{"quotaId": "PerDay", "retryDelay": "0s"}', "the model backend says the usage quota is spent", 1),
        (529, "", "the model backend is overloaded", 5),
        (500, "Overloaded", "the model backend is overloaded", 5),
        (502, "<html>", "the model backend reported a fault of its own", 5),
        (403, "safety", "the model backend did not accept the credentials", 1),
        (400, "safety", "the model backend refused the request on content policy grounds", 1),
        (408, "", "the model backend rejected the request", 5),
        (409, "", "the model backend rejected the request", 5),
        (422, "context length", "the model backend rejected the request", 1),
    ],
)
@on_stage
async def test_each_status_has_its_phrase_and_its_retries(scene, status, body, phrase, requests):
    server = await scene.server(*(refusal(status, body) for _ in range(6)))
    error = await failure(scene.ask(server.spec()))
    assert (error.message, len(server.bodies)) == (f"{phrase} (status {status})", requests)
    assert (error.reason == OVERFLOW) == ("larger" in phrase)


@pytest.mark.parametrize("body", ["Too many tokens", '{"quotaId": "PerMinute", "retryDelay": "0s"}'])
@on_stage
async def test_a_rate_limit_uses_no_attempt_unless_their_number_is_given(scene, body):
    server = await scene.server(*(refusal(429, body) for _ in range(9)))
    error = await failure(scene.ask(server.spec(attempts=3)))
    assert (error.message, len(server.bodies)) == ("the model backend is limiting the request rate (status 429)", 3)
    assert await scene.ask(server.spec()) == "q"


@pytest.mark.parametrize("mishap", [drop, cut, b"", sse(chunk(content="half")), sse({"error": "overloaded"})])
@on_stage
async def test_half_a_reply_is_never_used(scene, mishap):
    server = await scene.server(mishap)
    assert await scene.ask(server.spec(), text="whole") == "whole"


@on_stage
async def test_a_malformed_reply_is_not_retried(scene):
    server = await scene.server(b"data: {nope\n\n")
    error = await failure(scene.ask(server.spec()))
    assert error.message == "the model backend sent a reply that could not be understood: a chunk is not JSON"
    assert len(server.bodies) == 1


@on_stage
async def test_silence_times_out_and_slow_progress_does_not(scene):
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(8):
            await response.write(b": waiting\n\n")
            await asyncio.sleep(0.05)
        await response.write(says("late"))
        return response

    server = await scene.server(lambda _: asyncio.sleep(60), trickle)
    spec = server.spec(receive_seconds=0.3, attempts=1)
    assert (await failure(scene.ask(spec))).message == "the model backend did not answer in time"
    assert await scene.ask(spec) == "late"


@on_stage
async def test_a_connection_left_open_after_the_last_event_does_not_hold_the_reply(scene):
    async def linger(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(says("all"))
        await asyncio.sleep(600)

    assert await scene.ask((await scene.server(linger)).spec(receive_seconds=600)) == "all"


@on_stage
async def test_replies_past_the_size_limit_are_refused(scene):
    scene.new_client(response_bytes=100)
    spec = (await scene.server(says("x" * 200), refusal(500, "x" * 200))).spec()
    assert (await failure(scene.ask(spec))).message.endswith(": response stream exceeds the 100-byte limit")
    assert (await failure(scene.ask(spec))).message.endswith(": response body of 200 bytes exceeds the 100-byte limit")


@on_stage
async def test_a_rate_limit_holds_back_every_caller_of_the_address(scene):
    server = await scene.server(refusal(429, retry_after_ms="200"))
    start = time.monotonic()
    assert "limiting" in (await failure(scene.ask(server.spec(attempts=1)))).message
    await scene.ask(server.spec(name="other"))
    assert time.monotonic() - start >= 0.2


@pytest.mark.parametrize("wait", ["10800", "Wed, 01 Jan 2200 00:00:00 GMT"])
@on_stage
async def test_a_long_wait_fails_at_once_and_does_not_block_later_rounds(scene, wait):
    server = await scene.server(refusal(429, retry_after=wait))
    assert "asks for a wait" in (await failure(scene.ask(server.spec()))).hint
    assert await scene.ask(server.spec()) == "q"


def in_company(count, text):
    """Answers the requests that say `text` only once `count` of them are in flight."""
    barrier = asyncio.Barrier(count)

    async def answer(request):
        if (await request.json())["messages"][0]["content"] == text:
            await barrier.wait()
        return await echo(request)

    return answer


class Gauge:
    def __init__(self):
        self.now = self.peak = 0

    async def __call__(self, request):
        self.now += 1
        self.peak = max(self.peak, self.now)
        try:
            await asyncio.sleep(0.01)
            return await echo(request)
        finally:
            self.now -= 1


@on_stage
async def test_concurrency_caps_a_model_over_all_its_replicas(scene):
    gauge = Gauge()
    servers = [await scene.server(otherwise=gauge) for _ in range(2)]
    spec = ModelSpec("m", "m", base_urls=tuple(server.url for server in servers), concurrency=4)
    await asyncio.gather(*(scene.ask(spec) for _ in range(40)))
    assert gauge.peak <= 4
    assert all(len(server.bodies) >= 10 for server in servers)


@on_stage
async def test_the_connection_pool_does_not_cap_concurrency(scene):
    spec = (await scene.server(otherwise=in_company(120, "q"))).spec(concurrency=120)
    assert await asyncio.gather(*(scene.ask(spec) for _ in range(120))) == ["q"] * 120


@on_stage
async def test_cancelled_rounds_give_their_places_back(scene):
    server = await scene.server(otherwise=Gauge())
    spec = server.spec(concurrency=2)
    rounds = [asyncio.create_task(scene.ask(spec)) for _ in range(30)]
    await rounds[0]
    for waiting in rounds:
        waiting.cancel()
    await asyncio.gather(*rounds, return_exceptions=True)
    server.otherwise = in_company(2, "after")
    assert await asyncio.gather(*(scene.ask(spec, text="after") for _ in range(2))) == ["after"] * 2


@on_stage
async def test_a_dead_node_costs_no_attempt_and_is_used_once_it_is_back(scene):
    port, alive = free_port(), await scene.server()
    nodes = [ModelSpec("dead", "m", base_urls=(f"http://127.0.0.1:{port}",), attempts=1), alive.spec(attempts=1)]
    assert (await scene.client.complete(nodes, asking()))["model"] == "m"
    await scene.server(port=port)
    while (await scene.client.complete(nodes, asking()))["model"] != "dead":
        await asyncio.sleep(0.05)


@on_stage
async def test_a_node_without_the_model_or_a_key_is_passed_over(scene):
    lacking, good = await scene.server(refusal(404)), await scene.server()
    nodes = [lacking.spec(), (await scene.server()).spec(api_key_env="NO_SUCH_KEY"), good.spec()]
    assert await scene.ask(*nodes) == "q"
    assert (len(lacking.bodies), len(good.bodies)) == (1, 1)


@on_stage
async def test_waiting_in_a_local_servers_queue_is_not_a_timeout(scene):
    one_at_a_time = asyncio.Lock()

    async def slow(request):
        async with one_at_a_time:
            await asyncio.sleep(0.1)
        return says("a")

    spec = (await scene.server(otherwise=slow)).spec(provider="llama.cpp", receive_seconds=0.6, attempts=1)
    assert await asyncio.gather(*(scene.ask(spec) for _ in range(8))) == ["a"] * 8


@on_stage
async def test_errors_say_what_to_do(scene, monkeypatch):
    down = ModelSpec("o", "qwen3", "ollama", (f"http://127.0.0.1:{free_port()}",))
    assert (await scene.client.describe(down)).context is None
    error = await failure(scene.ask(down))
    assert error.message == "the connection to the model backend failed"
    assert "ollama serve" in error.hint
    server = await scene.server(refusal(404, '{"error": "model not found"}'))
    assert "ollama pull qwen3" in (await failure(scene.ask(server.spec(provider="ollama", model="qwen3")))).hint
    monkeypatch.delenv("NO_SUCH_KEY", raising=False)
    error = await failure(scene.ask(server.spec(api_key_env="NO_SUCH_KEY")))
    assert error.message == "missing environment variable: NO_SUCH_KEY"


@on_stage
async def test_secrets_never_reach_an_error(scene, monkeypatch):
    monkeypatch.setenv("MY_KEY", " hunter2\n")

    async def tattle(request):
        return refusal(401, json.dumps({"error": {"message": f"{dict(request.headers)} {request.url}"}}))

    server = await scene.server(tattle)
    headers = {"X-Gateway": "Bearer open-sesame"}
    spec = server.spec(api_key_env="MY_KEY", headers=headers, base_urls=(f"{server.url}/v1?key=in-the-query",))
    told = str((await failure(scene.ask(spec))).to_json())
    assert server.requests[0].headers["Authorization"] == "Bearer hunter2"
    assert server.requests[0].path_qs == "/v1/chat/completions?key=in-the-query"
    assert "MY_KEY" in told
    assert not any(secret in told for secret in ("hunter2", "open-sesame", "in-the-query"))


@on_stage
async def test_a_key_goes_only_where_it_was_configured_for(scene, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "the-providers-own")
    elsewhere = await scene.server()
    server = await scene.server(echo, refusal(307, location=elsewhere.url))
    await scene.ask(server.spec(provider="deepseek"))
    assert "Authorization" not in server.requests[0].headers
    assert "status 307" in (await failure(scene.ask(server.spec(api_key="secret")))).message
    assert not elsewhere.requests


def test_a_providers_key_belongs_to_its_own_address():
    spec = ModelSpec("m", "m", "openai")
    assert key_variable(spec, addresses(spec)[0]) == "OPENAI_API_KEY"
    for address in ("http://api.openai.com/v1", "https://api.openai.com.example/v1", "https://api.openai.com@x/v1"):
        assert key_variable(spec, address) is None


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("0.0.0.0", "http://localhost:11434"),
        (":9000", "http://localhost:9000"),
        ("http://0.0.0.0:9000/", "http://localhost:9000"),
        ("127.0.0.1:11500/llm", "http://127.0.0.1:11500/llm"),
        ("gpu.lan/llm/", "http://gpu.lan:11434/llm"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:9000/llm", "http://[::1]:9000/llm"),
        ("[::]:9000", "http://localhost:9000"),
        ("gpu.lan", "http://gpu.lan:11434"),
        ("https://gpu.example", "https://gpu.example"),
    ],
)
def test_ollama_host_is_read_as_people_write_it(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert addresses(ModelSpec("m", "m", "ollama")) == (address,)


@on_stage
async def test_the_environments_proxy_carries_all_but_loopback(scene, monkeypatch):
    proxy, direct = await scene.server(), await scene.server()
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("no_proxy", "inside.invalid")
    assert network.proxy_for("http://gpu.inside.invalid:8000/v1") is None
    await scene.ask(ModelSpec("m", "m", base_urls=("http://models.invalid/v1",)))
    await scene.ask(direct.spec())
    assert [request.host for request in proxy.requests] == ["models.invalid"]
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
@on_stage
async def test_a_private_authority_is_trusted_only_when_named(scene, monkeypatch, tmp_path, variable):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    spec = (await scene.server(tls=tls)).spec()
    assert "SSL_CERT_FILE" in (await failure(scene.ask(spec))).hint
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    scene.new_client()
    assert await scene.ask(spec) == "q"


@pytest.mark.parametrize(
    ("facts", "window"),
    [
        ({"/v1/models": {"data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 4000}]}}, 4000),
        ({"/v1/models": {"data": [{"id": "m"}]}, "/props": {"default_generation_settings": {"n_ctx": 512}}}, 512),
        ({"/v1/models": {"data": [{"id": "m", "meta": {"n_ctx_train": 9000}}]}}, None),
        ({"/v1/models": {"data": 3}, "/props": []}, None),
        ({}, None),
    ],
)
@on_stage
async def test_a_nearby_server_is_asked_for_its_window(scene, facts, window):
    server = await scene.server(facts=facts)
    assert (await scene.client.describe(server.spec())).context == window
    assert (await scene.client.describe(server.spec(context=77))).context == 77


@on_stage
async def test_a_long_prompt_is_not_left_to_an_ollama_that_was_taken_for_a_plain_server(scene):
    usage = {"system_fingerprint": "fp_ollama", "choices": [], "usage": {"prompt_tokens": 4096, "completion_tokens": 1}}
    reply = sse({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}, usage)
    server, long = await scene.server(reply, reply, reply), "word " * 6000
    assert await scene.ask(server.spec(), text="short") == "ok"
    assert 'provider = "ollama"' in (await failure(scene.ask(server.spec(), text=long))).hint
    assert await scene.ask(server.spec(context=32768), text=long) == "ok"


@on_stage
async def test_ollamas_window_grows_to_fit_and_stops_at_the_trained_one(scene):
    async def dense(request):
        body = await request.json()
        if len(body["messages"][0]["content"]) > body["options"]["num_ctx"]:
            return refusal(400, '{"error": "the prompt is longer than the context length"}')
        return b'{"message": {"content": "fits"}, "done": true}\n'

    facts = {"/api/show": {"model_info": {"general.architecture": "x", "x.context_length": 100_000}}}
    server = await scene.server(otherwise=dense, facts=facts)
    spec = server.spec(provider="ollama")
    assert [await scene.ask(spec, text="x" * size) for size in (1, 40_000, 1)] == ["fits"] * 3
    assert (await failure(scene.ask(spec, text="x" * 100_001))).reason == OVERFLOW
    assert [body["options"]["num_ctx"] for body in server.bodies] == [16384, 32768, 65536, 65536, 65536, 100_000]
    assert {(body["truncate"], body["shift"]) for body in server.bodies} == {(False, False)}


@on_stage
async def test_a_temperature_that_a_hosted_model_refuses_is_left_out_from_then_on(scene):
    server = await scene.server(refusal(400, '{"error": {"message": "Unsupported parameter: temperature"}}'))
    spec = server.spec(provider="openrouter")
    for _ in range(2):
        await scene.ask(spec, temperature=0.0)
    assert ["temperature" in body for body in server.bodies] == [True, False, False]


@on_stage
async def test_cost_is_reported_or_priced_and_otherwise_unknown(scene):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 400}}
    counted, charged = (sse(chunk("stop", content="a"), {"usage": u}) for u in (usage, usage | {"cost": 0.5}))
    server = await scene.server(counted, charged, says("a"))
    usages = [(await scene.client.complete([server.spec()], asking())).get("usage", {}) for _ in range(3)]
    assert [usage.get("cost") for usage in usages] == [None, 0.5, None]
    for usage in usages:
        add_cost(usage, Prices(input=2, output=10, cached=1))
    assert [usage.get("cost") for usage in usages] == [0.0017, 0.5, None]


@on_stage
async def test_a_server_that_asks_for_no_wait_still_gets_a_backoff(scene, monkeypatch):
    monkeypatch.setattr("promptforge.models.pacing.pacer.FIRST_WAIT", 0.04)
    server = await scene.server(*(refusal(429, retry_after_ms="0") for _ in range(3)))
    start = time.monotonic()
    assert await scene.ask(server.spec()) == "q"
    assert time.monotonic() - start >= (0.04 + 0.08 + 0.16) / 2


@on_stage
async def test_a_replica_that_hangs_holds_only_a_few_rounds(scene):
    release = asyncio.Event()

    async def hang(request):
        await release.wait()
        return await echo(request)

    stuck, working = await scene.server(otherwise=hang), await scene.server()
    spec = ModelSpec("m", "m", base_urls=(stuck.url, working.url))
    rounds = [asyncio.create_task(scene.ask(spec)) for _ in range(200)]
    while len(working.bodies) < 190:
        await asyncio.sleep(0.01)
    release.set()
    assert await asyncio.gather(*rounds) == ["q"] * 200
    assert len(stuck.bodies) <= 10
