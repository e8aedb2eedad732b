"""A setting of a Plugin or a model is obeyed or refused."""

import asyncio

import pytest
from support.prompts import cli, prompt, run_json

import promptforge
from promptforge.config.reader import load_config
from promptforge.config.settings import Config, PluginSpec
from promptforge.contract.errors import PromptError
from promptforge.contract.program import PluginDeclaration
from promptforge.plugins.session import PluginSession

FRONT = "plugins: [acme/pay]"
TOOLS = """import asyncio

def refund() -> str:
    open('refunded', 'w').close()
    return 'done'

async def wait() -> str:
    await asyncio.sleep(60)
"""


@pytest.fixture
def configure(tmp_path, private_home, monkeypatch):
    def configure(settings, tool):
        plugin = f'[plugins."acme/pay"]\npython = "{tmp_path.as_posix()}/pay.py"\n'
        (private_home / "config.toml").write_text(plugin + settings)
        (tmp_path / "pay.py").write_text(TOOLS)
        (tmp_path / "p.md").write_text(prompt(f"return tools.call('acme/pay/{tool}')", front=FRONT))

    monkeypatch.chdir(tmp_path)
    return configure


def refund() -> str:
    return "done"


@pytest.mark.parametrize(
    "settings, callers",
    [
        ({}, []),
        ({"allow": False}, ["model"]),
        ({"allow": ("refund",)}, []),
        ({"ask": True}, ["model", "script"]),
        ({"ask": ("refund",), "allow": True}, ["model", "script"]),
    ],
)
def test_whose_calls_need_approval(settings, callers):
    session = PluginSession(Config(plugins={"acme/pay": PluginSpec(functions=[refund], **settings)}), False)
    asyncio.run(session.activate([PluginDeclaration("acme/pay", False, 1)]))
    asking = [by for by in ("model", "script") if session.needs_approval({"path": "acme/pay/refund", "by": by})]
    assert asking == callers


def test_a_tool_under_ask_runs_only_after_a_yes(configure, tmp_path):
    configure('ask = ["refund"]', "refund")
    assert cli("run", "p.md", "--no-input").exit_code == 1
    assert not (tmp_path / "refunded").exists()
    assert cli("run", "p.md", "--yes").exit_code == 0
    assert (tmp_path / "refunded").exists()


def test_python_can_make_its_functions_ask(configure):
    configure("", "refund")
    plugins = {"acme/pay": promptforge.Plugin([refund], ask=["refund"])}
    with pytest.raises(PromptError, match="refused"):
        promptforge.run("p.md", plugins=plugins, confirm=lambda _: False)


def test_a_misspelt_name_under_ask_stops_the_run(configure, tmp_path):
    configure('ask = ["refnud"]', "refund")
    assert "did you mean `refund`" in cli("run", "p.md").stderr
    assert not (tmp_path / "refunded").exists()


def test_a_written_timeout_ends_the_call(configure):
    configure("timeout_seconds = 0.05", "wait")
    assert "wait did not finish within 0.05 s" in run_json("p.md")["error"]["message"]


@pytest.mark.parametrize(
    "table, kind, setting",
    [
        ('plugins."a/b"', 'python = "a.py"', 'env = {A = "1"}'),
        ('plugins."a/b"', 'command = ["a"]', 'api_key_env = "A"'),
        ('plugins."a/b"', 'url = "https://example.com"', 'pass_env = ["A"]'),
        ('plugins."a/b"', 'lua = "a.lua"', "timeout_seconds = 1"),
        ("models.m", 'provider = "anthropic"', "seed = 1"),
        ("models.m", 'provider = "ollama"', 'region = "eu"'),
        ("models.o3", 'provider = "openai"', "temperature = 0"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(tmp_path, table, kind, setting):
    (tmp_path / "c.toml").write_text(f"[{table}]\n{kind}\n{setting}\n")
    with pytest.raises(PromptError, match=f"{setting.split()[0]}` would have no effect") as caught:
        load_config(tmp_path / "c.toml")
    assert caught.value.line == 3
