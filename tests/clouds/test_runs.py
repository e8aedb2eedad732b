"""Whole runs on a cloud: signing in, staying signed in, and failing clearly."""

import asyncio
import json
import sys

import pytest
from clouds.stand_in import CLAUDE_EVENTS, chunks, frame, signed_scope
from hypothesis import given
from hypothesis import strategies as st
from support.prompts import section
from support.recorded import asking

from promptforge.config.reader import load_config
from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.models.clouds import credentials
from promptforge.models.clouds.frames import Frames
from promptforge.runtime.runtime import Runtime

CLAUDE = "bedrock:anthropic.claude-opus-4-7"
MODELS = {"entra": "azure:prod", "aws": CLAUDE, "google": "vertex:gemini-2.5-pro"}
ASK = section("### Ask", "return models.infer('q' .. item)")
THREE_IN_TURN = "return models.infer('a') .. models.infer('b') .. models.infer('c')"
TWENTY_AT_ONCE = "local all = {}\nfor i = 1, 20 do all[i] = i end\nreturn #fanout('### Ask', all)"


@pytest.fixture
def run(tmp_path):
    def run(model, lua="return models.infer('a')", config=""):
        (tmp_path / "p.md").write_text(asking(lua, ASK))
        (tmp_path / "config.toml").write_text(config)

        async def with_own_runtime():
            spec = RunSpec(load_program(tmp_path / "p.md", Limits()), models=(model,))
            async with Runtime(load_config(tmp_path / "config.toml")) as runtime:
                return await runtime.run(spec)

        return asyncio.run(with_own_runtime())

    return run


@pytest.fixture(params=MODELS)
def model(request):
    """A model of each cloud, with the user signed in."""
    request.getfixturevalue(request.param)
    return MODELS[request.param]


def test_calls_that_start_together_share_one_sign_in(cloud, run, model):
    assert run(model, TWENTY_AT_ONCE).result == "20"
    assert len(cloud.token_requests) == 1


def test_credentials_that_are_about_to_end_are_renewed_during_a_run(cloud, run, model, monkeypatch):
    monkeypatch.setattr(credentials, "_AWS_RECHECK_SECONDS", 0)
    cloud.lifetimes = [60, 60] if model == CLAUDE else [60]  # botocore renews the first at once
    assert run(model, THREE_IN_TURN).result == "héllo" * 3
    first, second, third = (sent.token for sent in cloud.calls)
    assert first != second == third


def test_revoked_credentials_are_replaced_once_for_all_calls(cloud, run, model):
    cloud.answer = lambda sent: (401, b"expired") if sent.token == "made-up-token-1" else None
    assert run(model, TWENTY_AT_ONCE).result == "20"
    assert len(cloud.token_requests) == 2


def test_a_hitch_at_the_token_server_does_not_end_a_run(cloud, run, google):
    cloud.lifetimes = [60, None]
    assert run(MODELS["google"], THREE_IN_TURN).result == "héllo" * 3


def test_a_refusal_that_quotes_the_token_is_masked_everywhere(cloud, run, model, private_home):
    cloud.answer = lambda sent: (403, json.dumps({"message": f"{sent.token} may not"}).encode())
    error = run(model).error
    assert (error.detail, len(cloud.calls)) == ("*** may not", 2)
    assert "sign-in is current" in error.hint
    stored = [path.read_bytes() for path in private_home.rglob("*") if path.is_file()]
    assert stored and not any(b"made-up-token" in data for data in stored)


@pytest.mark.parametrize(
    ("name", "advice"), [("entra", "az login"), ("aws", "aws sso login"), ("google", "gcloud auth")]
)
def test_with_nobody_signed_in_the_error_says_how(cloud, run, name, advice):
    error = run(MODELS[name]).error
    assert error.message.startswith("could not get")
    assert advice in error.hint
    assert not cloud.calls


@pytest.mark.parametrize(
    ("model", "module", "extra"),
    [
        ("azure:prod", "azure.identity", "azure"),
        ("bedrock:amazon.nova-pro-v1:0", "botocore", "bedrock"),
        (CLAUDE, "botocore.auth", "bedrock"),
        ("vertex:gemini-2.5-pro", "google.auth", "vertex"),
    ],
)
def test_a_missing_library_names_its_extra(cloud, run, monkeypatch, model, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"`{extra}` extra" in run(model).error.hint


def test_a_missing_region_is_named(run):
    error = run(CLAUDE).error
    assert error.message == f"`{CLAUDE}` has no region"


def test_a_gateway_gets_only_the_key_that_is_named_for_it(cloud, run, entra, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up-key")
    monkeypatch.setenv("GATE", "the-gateways-key")
    config = f'[models.m]\nprovider = "azure"\nbase_url = "{cloud.url}"\n'
    assert "are not sent to" in run("m", config=config).error.message
    assert run("m", config=config + 'api_key_env = "GATE"').result == "héllo"
    assert ([sent.token for sent in cloud.calls], cloud.token_requests) == (["the-gateways-key"], [])


@pytest.mark.parametrize(
    "broken",
    [
        chunks(CLAUDE_EVENTS[:3]) + frame({"message": "Too many tokens"}, "exception", "throttlingException"),
        chunks(CLAUDE_EVENTS[:3]) + frame({"message": "oops"}, "exception", "modelStreamErrorException"),
        chunks(CLAUDE_EVENTS[:4])[:-9],
    ],
    ids=["throttled", "failed", "cut"],
)
def test_a_bedrock_stream_that_breaks_is_tried_again(cloud, run, aws, broken):
    cloud.answer = lambda sent: (200, broken) if len(cloud.calls) == 1 else None
    outcome = run(CLAUDE)
    assert (outcome.result, outcome.usage.calls, len(cloud.calls)) == ("héllo", 1, 2)
    assert outcome.usage.input_tokens == 7 * (1 + outcome.usage.unanswered)


def test_a_body_that_is_no_event_stream_fails_clearly(cloud, run, aws):
    cloud.answer = lambda sent: (200, b"<html>Sign in to this network</html>")
    assert "not an AWS event stream" in run(CLAUDE).error.message


def test_a_large_request_is_signed_as_it_is_sent(cloud, run, aws):
    """Cache marks change a body late, and the signature has to cover them."""
    lua = "local text = ('word '):rep(6000)\nfor i = 1, 3 do models.infer(text .. i) end\nreturn 'done'"
    assert run(CLAUDE, lua).result == "done"
    assert all(signed_scope(sent) and "model" not in sent.body for sent in cloud.calls)


@given(st.integers(1, 400))
def test_frames_may_arrive_in_pieces_of_any_size(size):
    data, unwrap = chunks(CLAUDE_EVENTS), Frames()
    text = b"".join(unwrap(data[start : start + size]) for start in range(0, len(data), size))
    assert [json.loads(line.removeprefix(b"data: ")) for line in text.split(b"\n\n")[:-1]] == CLAUDE_EVENTS
