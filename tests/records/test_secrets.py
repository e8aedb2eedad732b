"""A key that a command prints stays in the private database."""

import json
import sys
from pathlib import Path

import pytest
from support.pipelines import source_of, step, val
from support.prompts import cli, prompt
from support.recorded import asking, cli_json

import promptforge
from promptforge.cli.running import with_runtime
from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.redaction.secrets import secrets_of

KEY, HEADER, PASSED = "sk-3Fh8Lq2Zr7Vn5Xc1", "gw-9Tb4Wm6Yd2Ks8Pe3", "tok-1Ra5Uj7Hg3Nv9Cz4"
MASKED = "settings <key> <key> <key>"


@pytest.fixture
def printing(private_home, tmp_path, monkeypatch, write):
    """Gives a function that writes p.yaml, whose command prints three configured secrets."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINE", KEY)
    monkeypatch.setenv("TICKETS", PASSED)
    (private_home / "config.toml").write_text(
        f'[models.m]\nbase_url = "http://localhost:1"\napi_key_env = "MINE"\nheaders = {{ X-Gateway = "{HEADER}" }}\n'
        '[plugins."acme/tickets"]\ncommand = ["true"]\npass_env = ["TICKETS"]\n'
    )
    write("dump.sh", f'echo settings "$MINE" {HEADER} "$TICKETS"')

    def write_pipeline(ending=""):
        write("p.yaml", source_of(step("dump", "cmd", f". ./dump.sh {{q}} {ending}", val("q", "query_raw"))))

    write_pipeline()
    return write_pipeline


def test_the_result_itself_is_exact(printing):
    exact = f"settings {KEY} {HEADER} {PASSED}\n"
    assert cli("run", "p.yaml", "all").stdout == promptforge.run("p.yaml", "all").text == exact


def test_an_error_is_masked_wherever_it_is_shown(printing):
    printing(">&2; exit 1")
    assert MASKED in cli("run", "p.yaml", "all").stderr
    assert MASKED in cli_json("runs")[0]["error"]["message"]
    with pytest.raises(promptforge.PromptError, match=MASKED) as caught:
        promptforge.run("p.yaml", "all")
    assert KEY not in repr(caught.value)


def test_standard_error_is_recorded_on_success_too(printing):
    printing(">&2")
    cli("run", "p.yaml", "all")

    async def latest_calls(runtime):
        return (await runtime.find(None)).history.calls

    [call] = with_runtime(latest_calls)
    # Under Wine the shell may warn first.
    stderr = call.stderr.splitlines(keepends=True)[-1] if sys.platform == "win32" else call.stderr
    assert (call.answer, stderr) == ("", MASKED + "\n")


def test_batch_results_are_masked(printing, write):
    cli("batch", "p.yaml", write("rows.csv", "query\nall\n"), "--out", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["result"] == MASKED + "\n"


def test_a_recording_is_masked_and_replays(printing):
    cli("run", "p.yaml", "all", "--record", "p.recording.yaml")
    text = Path("p.recording.yaml").read_text()
    assert MASKED in text and KEY not in text
    assert cli("test").exit_code == 0


@pytest.mark.parametrize("form", [[], ["--json"], ["--html", "run.html"]])
def test_a_report_is_masked_even_once_the_environment_has_changed(printing, monkeypatch, private_home, form):
    cli("run", "p.yaml", "all")
    monkeypatch.delenv("MINE")
    (private_home / "config.toml").unlink()
    shown = cli("runs", "show", *form).stdout + "".join(page.read_text() for page in Path().glob("*.html"))
    assert "settings" in shown and not any(secret in shown for secret in (KEY, HEADER, PASSED))


def test_a_log_is_masked(printing, write):
    write("p.md", prompt("log(args)"))
    assert cli_json("run", "p.md", f"a {KEY}")["logs"] == ["a <key>"]


def test_a_dummy_key_in_the_prompts_own_text_spoils_nothing(server, write, monkeypatch):
    monkeypatch.setenv("LOCAL_API_KEY", "my-server")
    write("p.md", asking("log('my-server') return models.infer('Is my-server up?')"))
    assert cli_json("run", "p.md", "--record", "p.recording.yaml")["logs"] == ["my-server"]
    assert cli("test").exit_code == 0


PLAIN = "Zq7x9Lm2Pw4Rt6Yu"


def with_model(**settings):
    return Config(models={"m": ModelSpec("m", "m", **settings)})


def with_plugin(**settings):
    return Config(plugins={"a/b": PluginSpec(**settings)})


@pytest.mark.parametrize(
    "config",
    [
        with_model(api_key=PLAIN),
        with_model(headers={"Authorization": f"Bearer {PLAIN}"}),
        with_model(base_urls=(f"https://me:{PLAIN}@example.com/v1",)),
        with_model(base_urls=(f"https://example.com/v1?api-version=2024-02-01&code={PLAIN}",)),
        with_plugin(env={"DATABASE": f"postgres://me:{PLAIN}@example.com/db"}),
        with_plugin(command=("server", "--api-key", PLAIN)),
        with_plugin(command=("server", f"--token={PLAIN}")),
    ],
)
def test_each_place_in_a_configuration(config):
    assert secrets_of(config).mask_data({"said": [f"a {PLAIN} b", 1]}) == {"said": ["a <key> b", 1]}


@pytest.mark.parametrize("name", ["AWS_BEARER_TOKEN_BEDROCK", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"])
def test_a_variable_is_found_by_its_name(name, monkeypatch):
    monkeypatch.setenv(name, PLAIN)
    assert secrets_of(Config()).mask(f"a {PLAIN} b") == "a <key> b"


def test_ordinary_settings_are_not_masked(monkeypatch, tmp_path):
    variables = {"SORT_KEY": "created_at", "DB_PASSWORD": "postgres", "SSH_KEY": str(tmp_path), "A_API_KEY": "ollama"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    env = {"ROOT": str(tmp_path), "AWS_REGION": "ap-southeast-2", "MODEL": "claude-sonnet-4-5", "LEVEL": "critical"}
    headers = {
        "Content-Type": "application/json",
        "anthropic-version": "2023-06-01",
        "Referer": "https://example.com/a",
    }
    text = " ".join([*variables.values(), *env.values(), *headers.values()])
    assert secrets_of(with_plugin(env=env, headers=headers)).mask(text) == text


@pytest.mark.parametrize("word", ["PLATFORM", "OPS-1042", "createdAt", "customer_created_at"])
def test_a_result_keeps_a_word_that_only_a_variables_name_makes_suspect(monkeypatch, word):
    monkeypatch.setenv("JIRA_PROJECT_KEY", word)
    monkeypatch.setenv("DEPLOY_KEY", KEY)
    secrets = secrets_of(Config())
    assert secrets.mask(word) == "<key>"
    assert secrets.for_results().mask(f'{{"key": "{word}-123"}} {KEY}') == f'{{"key": "{word}-123"}} <key>'


@pytest.mark.parametrize("variable", ["ACME_API_KEY", "DB_PASSWORD", "NAMED_KEY"])
def test_a_result_hides_a_real_key_that_reads_as_a_word(monkeypatch, variable):
    monkeypatch.setenv(variable, "SWORDFISH")
    config = Config(models={"m": ModelSpec("m", "m", api_key_env="NAMED_KEY")})
    assert secrets_of(config).for_results().mask("it is SWORDFISH") == "it is <key>"
