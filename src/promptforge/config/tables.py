"""Turns the tables of a `config.toml` into settings, and holds the rules that involve several keys."""

import os
import re
from collections.abc import Collection, Iterator
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.json import from_json, is_too_deep, to_json
from promptforge.config.settings import Config, ModelSpec, PluginSpec, Prices, WebSettings
from promptforge.config.shapes import JSON_TABLE, ConfigFile
from promptforge.config.toml_file import Keys, TomlFile, dotted
from promptforge.contract.errors import PromptError
from promptforge.models.binding import embedding_model, is_file, local_spec, model_named
from promptforge.models.providers import provider_of

TOOL_SOURCES = ("python", "command", "url")  # a Plugin has at most one
SERVER_KEYS = ("base_url", "api_key_env", "wire")  # the embedded model has none

_AT_OLLAMAS_PORT = re.compile(r"https?://[^/]+:11434(/|$)")

_PLUGIN_KEY_NEEDS = {
    "env": ("command",),
    "pass_env": ("command",),
    "headers": ("url",),
    "api_key_env": ("url",),
    "client_id": ("url",),
    "client_secret_env": ("client_id",),
    "issuer": ("client_id",),
    "redirect_uri": ("client_id",),
    "shared": ("command", "url"),
    "trusted": TOOL_SOURCES,
    "allow": TOOL_SOURCES,
    "ask": TOOL_SOURCES,
    "timeout_seconds": TOOL_SOURCES,
}
_PROVIDERS_THAT_TAKE = {"region": ("bedrock", "vertex"), "project": ("vertex",)}

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_ADDRESS = re.compile(r"https?://[^\s/?#]\S*")


def read_config(path: Path) -> Config:
    file = TomlFile(path)
    file.validate(ConfigFile)
    file = with_variables(file)
    return laid_over(Config(path=path, records=file.data.get("records")), file)


def laid_over(under: Config, file: TomlFile, checks_model_names: bool = True) -> Config:
    """`under` with the settings of a file that has a valid shape.

    A model or a Plugin replaces its namesake whole, so that a key which was meant for one server never goes to another.
    """
    # Settings come from the data as it was written, so that a 1 stays 1 in requests and messages.
    top = file.data
    models = under.models | {name: _model(file, name, table) for name, table in top.get("models", {}).items()}
    for name, table in top.get("models", {}).items():
        _refuse_unused(file, ("models", name), _unused_model_key(models[name], table))
    roles = top.get("roles", {})
    limits = top.get("limits", {})
    choices: dict[Keys, str] = {("default",): top["default"]} if "default" in top else {}
    choices |= {("roles", role): name for role, name in roles.items()}
    own_models = [models[name] for name in top.get("models", {})]
    fallbacks = [(("models", model.name, "fallback"), name) for model in own_models for name in model.fallback]
    for keys, name in [*choices.items(), *fallbacks] if checks_model_names else ():
        chosen = _chosen_model(file, keys, name, models)
        if file.path != under.path and chosen.provider == "local" and is_file(chosen.model):
            models.setdefault(name, chosen)  # or its file would be looked for from the user's folder
    if "embeddings" in top and checks_model_names:
        _check_embeddings(file, top["embeddings"], models)
    return replace(
        under,
        embeddings=top.get("embeddings", under.embeddings),
        default=top.get("default", under.default),
        models=models,
        roles=under.roles | roles,
        plugins=under.plugins | {name: _plugin(file, name, table) for name, table in top.get("plugins", {}).items()},
        web=_web(file, top.get("web", {}), under.web),
        limits=replace(under.limits, **limits),
        concurrency=limits.get("concurrency", under.concurrency),
    )


def _refuse_unused(file: TomlFile, table: Keys, unused: tuple[str, str] | None) -> None:
    """So that nobody relies on a key in vain."""
    if unused:
        key, reason = unused
        raise file.fault((*table, key), f"`{dotted((*table, key))}` would have no effect: {reason}", "remove it")


def _with_tuples(table: dict[str, Any]) -> dict[str, Any]:
    """A copy of the table with tuples for its lists, as frozen settings hold them."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def _model(file: TomlFile, name: str, table: dict[str, Any]) -> ModelSpec:
    keys = ("models", name)
    values = {"model": name, **_with_tuples(table)}
    if "prices" in values:
        values["prices"] = Prices(**values["prices"])
    if "extra_body" in values and not _is_json(values["extra_body"]):
        raise file.fault((*keys, "extra_body"), f"`{dotted(keys)}.extra_body` must be {JSON_TABLE}")
    if values.get("provider") == "local":
        return _local_model(file, name, values)
    urls = values.pop("base_url", ())
    if isinstance(urls, str):
        urls = (urls,)
    if not urls and "provider" not in values:
        raise file.fault(keys, f"model `{name}` needs a `provider` or a `base_url`")
    if "provider" not in values and "wire" not in values and all(_AT_OLLAMAS_PORT.match(url) for url in urls):
        values["provider"] = "ollama"  # as a plain compatible server it would cut long prompts without a word
    return ModelSpec(name=name, base_urls=urls, **values)


def _is_json(value: Any) -> bool:
    """TOML also has dates, times, `nan` and `inf`, none of which comes back from JSON as it was."""
    return not is_too_deep(value) and bool(from_json(to_json(value)) == value)


def _local_model(file: TomlFile, name: str, values: dict[str, Any]) -> ModelSpec:
    for key in SERVER_KEYS:
        if key in values:
            hint = 'for a server of your own, use provider = "llama.cpp"'
            raise file.fault(("models", name, key), f"the embedded model takes no `{key}`", hint)
    try:
        return local_spec(name, file.path.parent, **values)
    except PromptError as error:
        raise file.fault(("models", name), error.message, error.hint) from None


def _chosen_model(file: TomlFile, keys: Keys, name: str, models: dict[str, ModelSpec]) -> ModelSpec:
    try:
        return model_named(name, models, file.path.parent)
    except PromptError as error:
        raise file.fault(keys, error.message, error.hint) from None


def _check_embeddings(file: TomlFile, name: str, models: dict[str, ModelSpec]) -> None:
    try:
        embedding_model(name, models)
    except PromptError as error:
        raise file.fault(("embeddings",), error.message, error.hint) from None


def _plugin(file: TomlFile, name: str, table: dict[str, Any]) -> PluginSpec:
    keys = ("plugins", name)
    values = _with_tuples(table)
    sources = [key for key in values if key in TOOL_SOURCES]
    if len(sources) > 1:
        raise file.fault((*keys, sources[1]), f"Plugin `{name}` has both `{sources[0]}` and `{sources[1]}`")
    if not sources and "lua" not in values:
        raise file.fault(keys, f"Plugin `{name}` needs one of `python`, `lua`, `command` and `url`")
    _refuse_unused(file, keys, _unused_plugin_key(table))
    if "client_id" in values and "issuer" not in values:
        raise file.fault((*keys, "client_id"), "`client_id` needs `issuer`, the server with which it is registered")
    for key in ("python", "lua"):
        if key in values:
            values[key] = file.path.parent / os.path.expanduser(values[key])
    return PluginSpec(folder=file.path.parent, **values)


def _web(file: TomlFile, table: dict[str, Any], under: WebSettings) -> WebSettings:
    """The provider, its address and its key go together: a file that sets one of them inherits none."""
    sets_search = bool(table.keys() - {"allow"})
    web = msgspec.structs.replace(WebSettings(allow=under.allow) if sets_search else under, **_with_tuples(table))
    if web.search == "searxng" and not web.search_url:
        raise file.fault(("web", "search"), 'search = "searxng" needs `search_url`, the address of the instance')
    return web


def _unused_plugin_key(written: Collection[str]) -> tuple[str, str] | None:
    """The first key of a Plugin's table that would do nothing, and why."""
    for key in written:
        needs = _PLUGIN_KEY_NEEDS.get(key, ())
        if needs and not any(source in written for source in needs):
            return key, "it is for a Plugin with " + " or ".join(f"`{source}`" for source in needs)
    return None


def _unused_model_key(model: ModelSpec, written: Collection[str]) -> tuple[str, str] | None:
    """The first key of a model's table that would do nothing, and why."""
    for key, providers in _PROVIDERS_THAT_TAKE.items():
        if key in written and not (model.provider or "").startswith(providers):
            return key, "it is for the provider " + " or ".join(providers)
    provider = provider_of(model)
    if "seed" in written and not (provider.takes_seed and provider.wire in ("chat", "ollama")):
        return "seed", "this provider's API takes no seed"
    if "temperature" in written and provider.temperature == "never":
        return "temperature", f"`{model.model}` takes no temperature"
    return None


def with_variables(file: TomlFile, uses_stand_ins: bool = False) -> TomlFile:
    """The file, which has a valid shape, with `${NAME}` filled in in its addresses. Stand-ins read no variable."""
    if not any("${" in str(table[keys[-1]]) for keys, table in _addresses(file.data)):
        return file
    filled = copy(file)
    filled.data = deepcopy(file.data)
    for keys, table in _addresses(filled.data):
        value = table[keys[-1]]
        if isinstance(value, str):
            table[keys[-1]] = _filled(file, keys, value, uses_stand_ins)
        else:
            table[keys[-1]] = [_filled(file, keys, address, uses_stand_ins) for address in value]
    return filled


def _addresses(top: dict[str, Any]) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """The keys that hold addresses, each with its table."""
    for group, key in (("models", "base_url"), ("plugins", "url")):
        yield from (((group, name, key), table) for name, table in top.get(group, {}).items() if key in table)
    if "records" in top:
        yield ("records",), top
    yield from ((("web", key), top["web"]) for key in ("search_url", "allow") if key in top.get("web", {}))


def _filled(file: TomlFile, keys: Keys, address: str, uses_stand_ins: bool) -> str:
    def value_of(found: re.Match[str]) -> str:
        if uses_stand_ins:
            return "https://variable.invalid" if found.start() == 0 else "0"
        if not (value := os.environ.get(found[1], "").strip()):
            raise file.fault(keys, f"`{dotted(keys)}` needs the variable {found[1]}, which is not set")
        return value

    if "${" in _VARIABLE.sub("", address):
        raise file.fault(keys, f"`{dotted(keys)}` has a `${{` that is no variable", "write one as ${NAME}")
    filled = _VARIABLE.sub(value_of, address)
    # The value is not shown, since it may be a secret. The journal checks its own address.
    if keys != ("records",) and not _ADDRESS.fullmatch(filled):
        message = (
            f"with its variables filled in, `{dotted(keys)}` is not an address that starts with http:// or https://"
        )
        raise file.fault(keys, message)
    return filled
