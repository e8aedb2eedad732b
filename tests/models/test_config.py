import copy
import json
from pathlib import Path

import jsonschema
import pytest
from docs.config_schema import config_schema

from promptforge.base import folders
from promptforge.config import shapes
from promptforge.config.reader import load_config
from promptforge.config.settings import Config, Prices, WebSettings
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import Role
from promptforge.models.binding import STANDARD, TINY, bind_roles

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/config.schema.json").read_text())
WHOLE = """\
default = "mid"

[models.big]
provider = "anthropic"
context = 200000
thinking = "always"
keywords = ["frontier", "creative"]
prices = { input = 3, output = 15 }

[models.mid]
base_url = [
  "http://127.0.0.1:1/v1",
  "http://127.0.0.1:2/v1",
]
context = 8000
thinking = "never"

[models.quick]
provider = "local"
model = "weights/quick.gguf"
keywords = ["fast", "creative"]

[roles]
critic = "ollama:qwen3:8b"

[plugins."acme/tools"]
python = "tools.py"
trusted = true

[web]
allow = ["http://127.0.0.1:3"]

[limits]
lua_seconds = 0.5
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "c.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "c.toml")

    return load


@pytest.mark.parametrize("saved", [WHOLE, "\ufeff" + WHOLE.replace("\n", "\r\n"), WHOLE.rstrip()])
def test_the_whole_file_is_read_with_paths_from_its_folder(load, tmp_path, saved):
    config = load(saved)
    assert (config.models["big"].model, config.models["big"].prices) == ("big", Prices(3, 15))
    assert config.models["mid"].base_urls == ("http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1")
    assert config.models["quick"].model == str(tmp_path / "weights/quick.gguf")
    assert config.plugins["acme/tools"].python == tmp_path / "tools.py"
    assert (config.web, config.limits) == (WebSettings(allow=("http://127.0.0.1:3",)), Limits(lua_seconds=0.5))


def test_the_file_is_the_named_one_or_the_users_and_never_the_current_folders(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("config.toml").write_text('default = "local:tiny"')
    assert load_config(None) == Config()
    (folders.config_folder() / "config.toml").write_text('default = "local"')
    assert load_config(None).default == "local"
    monkeypatch.setenv("PROMPTFORGE_CONFIG", "config.toml")
    assert load_config(None).default == "local:tiny"
    with pytest.raises(PromptError, match="cannot read"):
        load_config(Path("missing.toml"))


@pytest.mark.parametrize(
    ("old", "new", "line", "message", "hint"),
    [
        ("context = 8000", "contxt = 8000", 15, "unknown key `models.mid.contxt`", "`context`"),
        ("context = 8000", 'context = "8k"', 15, "`models.mid.context` must be a whole number", None),
        ("context = 8000", "context = true", 15, "must be a whole number", None),
        ("context = 8000", "context = 8,000", 15, "invalid TOML", None),
        ('"anthropic"', '"Antropic"', 4, "`models.big.provider` must be one of", "`anthropic`"),
        ('"http://127.0.0.1:2/v1"', '"127.0.0.1:2"', 11, "must be an address", None),
        ('default = "mid"', 'default = "mdi"', 1, "unknown model `mdi`", "`mid`"),
        ("context = 8000", "context =\u00a08000", 15, "invalid TOML", "no-break space"),
        ('"never"', "\u201cnever\u201d", 16, "invalid TOML", "curly quote"),
        ("[roles]", "[role]", 23, "unknown key `role`", "`roles`"),
        ("[models.big]", "[models.gpt-4.1]", 3, "unknown key `models.gpt-4.1`", '[models."gpt-4.1"]'),
        ('provider = "anthropic"', "", 3, "needs a `provider` or a `base_url`", None),
        (", output = 15", "", 8, "needs both", None),
        ("trusted = true", 'url = "http://127.0.0.1:4"', 28, "has both `python` and `url`", None),
        ("context = 8000", "extra_body = { a = 1979-05-27 }", 15, "must be a table of JSON data", None),
        ("context = 8000", "extra_body = { a = [inf] }", 15, "must be a table of JSON data", None),
        ("context = 8000", 'headers = { A = "b\\n" }', 15, "one-line strings", None),
        ("{ input = 3, output = 15 }", "3", 8, "`models.big.prices` must be a table", None),
        ('"ollama:qwen3:8b"', "1", 24, "`roles.critic` must be a string", None),
        ("= 0.5", "= inf", 34, "must be a number above 0", None),
        ("= 0.5", "= nan", 34, "must be a number above 0", None),
    ],
)
def test_a_fault_names_its_line_and_the_likely_fix(load, tmp_path, old, new, line, message, hint):
    with pytest.raises(PromptError) as caught:
        load(WHOLE.replace(old, new))
    error = caught.value
    assert (error.kind, error.path, error.line) == ("Config", str(tmp_path / "c.toml"), line)
    assert message in error.message
    if not new.startswith(("extra_body", "headers")):  # those lines may hold a secret
        assert error.source.split("\n")[line - 1] == WHOLE.replace(old, new).split("\n")[line - 1]
    assert hint in error.hint if hint else error.hint is None


@pytest.mark.parametrize(
    "lines",
    [
        'api_key = "hunter2"',
        'api_key_env = "sk-hunter2"',
        "api_key = hunter2",
        'headers = { X = ["hunter2"] }',
        'base_url = "me:hunter2@host"',
        '[models.m.headers]\nX = "hunter2',
    ],
)
def test_a_line_that_may_hold_a_secret_is_numbered_but_not_offered_for_display(load, lines):
    with pytest.raises(PromptError) as caught:
        load(f'[models.m]\nprovider = "openai"\n{lines}\n')
    assert caught.value.line == 3 + lines.count("\n")
    assert "hunter2" not in str(vars(caught.value))


@pytest.mark.parametrize(("more", "provider"), [("", "ollama"), ('wire = "chat"', None)])
def test_an_address_at_ollamas_port_is_taken_for_ollama(load, more, provider):
    assert load(f'[models.m]\nbase_url = "http://gpu.invalid:11434/v1"\n{more}').models["m"].provider == provider


def test_another_encoding_is_named(load):
    with pytest.raises(PromptError, match="not UTF-8"):
        load(WHOLE.encode("utf-16"))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


SAMPLES = [-1, 0, 1, 3, 0.5, True, "", "a b", "NAME", "http://h", "never", "chat", "brave", "searxng", "ollama"]
SAMPLES += [[], ["NAME"], ["http://h"], [1], {}, {"A": "b"}, {"a b": "c"}, {"input": 1, "output": 0}]


@pytest.mark.parametrize(
    ("place", "start", "shape"),
    [
        (("models", "m"), {"provider": "openai"}, shapes.ModelTable),
        (("models", "m", "prices"), {"input": 1, "output": 1}, shapes.PricesTable),
        (("plugins", "a/b"), {"python": "t.py"}, shapes.PluginTable),
        (("web",), {}, shapes.WebTable),
        (("limits",), {}, shapes.LimitsTable),
    ],
)
def test_the_published_schema_agrees_with_the_reader(load, place, start, shape):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for key in [*shape.__struct_fields__, "unknown"]:
        for value in SAMPLES:
            table = data = copy.deepcopy({"models": {"m": {"provider": "openai"}}})
            for name in place:
                table = table.setdefault(name, {})
            table |= start | {key: value}
            try:
                accepted = bool(load("\n".join(f"{name} = {as_toml(item)}" for name, item in data.items())))
            except PromptError as error:
                # These take two keys, so the schema is silent.
                accepted = "would have no effect" in error.message or error.message.startswith("unknown model")
            assert accepted == validator.is_valid(data), (key, value)


def test_the_published_schema_is_made_from_the_shapes():
    assert config_schema() == SCHEMA, "run: python tests/docs/config_schema.py"


def names(config, roles, *choices):
    return [spec.name for spec in bind_roles(config, roles, choices).values()]


@pytest.mark.parametrize(
    ("role", "model"),
    [
        (Role(), "mid"),
        (Role(("fast",)), "quick"),
        (Role(("creative",)), "big"),
        (Role(("creative", "fast")), "quick"),
        (Role(("thinking",)), "big"),
        (Role(("frontier", "no-thinking")), "mid"),
        (Role(min_context=8000), "mid"),
        (Role(min_context=8001), "big"),
    ],
)
def test_a_role_gets_the_able_model_that_shares_most_keywords(load, role, model):
    assert names(load(WHOLE), {"w": role}) == [model]


def test_a_role_that_no_model_can_serve_gets_the_default_which_then_refuses(load):
    config = load('[models.a]\nprovider = "openai"\ncontext = 5\n[models.b]\nprovider = "openai"\ncontext = 6')
    assert names(config, {"w": Role(min_context=7)}) == ["a"]


def test_choices_outrank_the_environment_which_outranks_the_file(load, monkeypatch):
    config, roles = load(WHOLE), {"writer": Role(), "critic": Role()}
    assert names(config, roles) == ["mid", "ollama:qwen3:8b"]
    monkeypatch.setenv("PROMPTFORGE_MODEL", "quick")
    assert names(config, roles, "writer=big") == ["big", "quick"]
    assert names(config, roles, "writer=big", "openai:x") == ["big", "openai:x"]


@pytest.mark.parametrize(
    ("choice", "provider", "model"),
    [
        ("ollama:qwen3:8b", "ollama", "qwen3:8b"),
        ("openrouter:a/b:free", "openrouter", "a/b:free"),
        ("local", "local", STANDARD),
        ("local:tiny", "local", TINY),
        ("local:a/b:Q8_0", "local", "a/b:Q8_0"),
        ("local:a/b:file.gguf", "local", "a/b:file.gguf"),
        ("local:a=b.gguf", "local", str(Path("a=b.gguf").absolute())),
    ],
)
def test_shorthands_need_no_file(choice, provider, model):
    spec = bind_roles(Config(), {"w": Role()}, [choice])["w"]
    assert (spec.provider, spec.model, spec.implicit) == (provider, model, False)
    assert bind_roles(Config(), {"w": Role()}, [choice])["w"] is spec


@pytest.mark.parametrize(
    ("choice", "hint"),
    [("opnai:x", "`openai`"), ("gpt-4o", "`openai:ID`"), ("openai:", "`openai:ID`"), ("writr=local", "`writer`")],
)
def test_a_wrong_choice_is_a_usage_error(choice, hint):
    with pytest.raises(PromptError) as caught:
        bind_roles(Config(), {"writer": Role()}, [choice])
    assert caught.value.kind == "Usage"
    assert hint in caught.value.hint
