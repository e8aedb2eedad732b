"""What a person is shown before trusting a project: every server, key and piece of code that it names."""

from collections.abc import Iterator
from typing import Any

from promptforge.base.json import to_json
from promptforge.base.paths import relative_path
from promptforge.config.project import Project
from promptforge.config.settings import Config, ModelSpec, WebSettings
from promptforge.config.toml_file import dotted
from promptforge.contract.errors import PromptError
from promptforge.models.binding import model_named
from promptforge.models.providers import addresses, is_in_cloud, key_variable

# Every other setting is shown, so that one which is added later cannot go unseen.
_HARMLESS = frozenset(
    ("model", "context", "thinking", "keywords", "description", "concurrency", "temperature", "max_tokens", "seed")
) | {"attempts", "receive_seconds", "timeout_seconds", "prices"}
_SHOWN_BY_THEMSELVES = frozenset(
    ("base_url", "url", "search_url", "api_key_env", "search_key_env", "python", "command")
)

_Fact = tuple[str, str]  # its label and its text


def summary_lines(project: Project) -> list[str]:
    """Addresses are as written, so no variable's value is shown. The caller makes the lines printable."""
    top, config = project.file.data, project.for_reading(Config())
    lines = []
    for name, table in top.get("models", {}).items():
        lines += _table_lines(("models", name), [*_model_facts(config.models[name], table), *_settings(table)])
    choices: dict[tuple[str, ...], str] = {(key,): top[key] for key in ("default", "embeddings") if key in top}
    choices |= {("roles", role): name for role, name in top.get("roles", {}).items()}
    for keys, name in choices.items():
        lines += _table_lines(keys, [("model", _shown(name)), *_shorthand_facts(project, name)])
    for name, table in top.get("plugins", {}).items():
        lines += _table_lines(("plugins", name), [*_plugin_facts(project, name, table), *_settings(table)])
    lines += _table_lines(("web",), [*_search_facts(config.web, top.get("web", {})), *_settings(top.get("web", {}))])
    lines += _table_lines(("limits",), list(_settings(top.get("limits", {}), harmless=frozenset())))
    return lines or ["  no server, key or code"]


def _table_lines(keys: tuple[str, ...], facts: list[_Fact]) -> list[str]:
    heading = dotted(keys).replace("\n", "\\n")
    return [f"  {heading}", *(f"    {label:7}{text}" for label, text in facts)] if facts else []


def _shown(value: Any) -> str:
    """On one line, whatever it holds."""
    return to_json(value).decode()


def _settings(table: dict[str, Any], harmless: frozenset[str] = _HARMLESS) -> Iterator[_Fact]:
    for key, value in table.items():
        if key == "headers":
            yield "sends", "the headers " + ", ".join(value)
        elif key == "pass_env":
            yield from (("key", f"${variable}") for variable in value)
        elif key not in harmless and key not in _SHOWN_BY_THEMSELVES:
            yield "sets", f"{key} = {_shown(value)}"


def _model_facts(spec: ModelSpec, table: dict[str, Any]) -> Iterator[_Fact]:
    servers, written = addresses(spec), table.get("base_url", [])
    if spec.provider == "local":
        yield "runs", f"{_shown(spec.model)} on this machine"
    for address in [written] if isinstance(written, str) else written or servers:
        yield "server", _shown(address) if address else f"that of {spec.provider}"
    for variable in dict.fromkeys(key_variable(spec, address) for address in servers):
        if variable:
            yield "key", f"${variable}"
    if is_in_cloud(spec):
        yield "key", f"your credentials for {spec.provider}"


def _shorthand_facts(project: Project, name: str) -> list[_Fact]:
    """A name such as `openai:ID` chooses a server and a key with no table of its own."""
    if name in project.file.data.get("models", {}):
        return []
    try:
        return list(_model_facts(model_named(name, {}, project.folder), {}))
    except PromptError:  # one of the user's own models
        return []


def _plugin_facts(project: Project, name: str, table: dict[str, Any]) -> Iterator[_Fact]:
    if "url" in table:
        yield "server", _shown(table["url"])
    if "api_key_env" in table:
        yield "key", f"${table['api_key_env']}"
    if "command" in table:
        yield "runs", _shown(table["command"])
    if "python" in table:
        yield "runs", f"{_shown(table['python'])} as Python, with all your rights and keys"
    if files := project.code[name]:
        yield "code", ", ".join(_shown(relative_path(file, project.folder)) for file in files)


def _search_facts(web: WebSettings, table: dict[str, Any]) -> Iterator[_Fact]:
    if table.keys() - {"allow"}:
        yield "server", _shown(table["search_url"]) if "search_url" in table else "the search provider's own"
        if web.search != "searxng" or "search_key_env" in table:
            yield "key", f"${web.search_key_env}"
