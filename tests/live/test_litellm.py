"""Batches through a real LiteLLM proxy that allows 60 requests a minute, in front of a scripted server."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from live.conftest import running
from models.backend import free_port
from support.prompts import PROGRAM, prompt
from support.scripted import ScriptedServer, last_text

ROWS, KEY = 150, "sk-made-up-key-for-the-proxy"
ROUTES = {"openai": 'provider = "openai"\nwire = "chat"', "anthropic": 'provider = "anthropic"'}
# It would fetch each of these files as it starts.
LOCAL_FILES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


@pytest.fixture
def proxy(tmp_path):
    """Its address. Each route has a model, and so a limit, of its own."""
    if not (program := os.environ.get("LIVE_LITELLM")):
        pytest.skip("set LIVE_LITELLM to the path of litellm")
    with ScriptedServer(lambda request: {"reply": f"re: {last_text(request)}"}) as upstream:
        shared = {"api_base": f"{upstream.base}/v1", "api_key": "made-up", "rpm": 60}
        settings = {
            "model_list": [
                {"model_name": route, "litellm_params": {"model": f"hosted_vllm/{route}", **shared}} for route in ROUTES
            ],
            "router_settings": {"optional_pre_call_checks": ["enforce_model_rate_limits"]},
            "litellm_settings": {"telemetry": False},
            "general_settings": {"master_key": KEY},
        }
        (tmp_path / "litellm.yaml").write_text(yaml.safe_dump(settings))
        port = free_port()
        command = [program, "--config", tmp_path / "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
        env = {f"LITELLM_LOCAL_{name}": "True" for name in LOCAL_FILES} | {"HOME": str(tmp_path)}
        with running(command, f"http://127.0.0.1:{port}/health/liveliness", tmp_path / "log", **env):
            yield f"http://127.0.0.1:{port}/v1"


def test_a_batch_waits_out_the_limit_on_either_route(proxy, tmp_path):
    (tmp_path / "p.md").write_text(prompt("return models.infer(w, args)", front="models: {w: {}}"))
    (tmp_path / "rows.jsonl").write_text("".join(f'"row {n}"\n' for n in range(ROWS)))

    def batch(route):
        model = f'{ROUTES[route]}\nmodel = "{route}"\nbase_url = "{proxy}"\napi_key_env = "PROXY_KEY"'
        (tmp_path / f"{route}.toml").write_text(f"[models.m]\n{model}\n")
        words = ["batch", "p.md", "rows.jsonl", "--out", f"{route}.jsonl", "--config", f"{route}.toml"]
        env = os.environ | {"PROXY_KEY": KEY}
        return subprocess.run([*PROGRAM, *words], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=400)

    with ThreadPoolExecutor() as pool:
        for route, done in zip(ROUTES, pool.map(batch, ROUTES), strict=True):
            assert done.returncode == 0, done.stderr
            assert done.stderr.count("Waiting for m: the model backend is limiting the request rate.") == 1
            results = [json.loads(line)["result"] for line in (tmp_path / f"{route}.jsonl").read_text().splitlines()]
            assert results == [f"re: row {n}" for n in range(ROWS)]
