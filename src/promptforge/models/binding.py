"""What a model's name stands for, and which model serves each role."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from promptforge.config.settings import Config, ModelSpec, Prices
from promptforge.contract.errors import did_you_mean, usage_error
from promptforge.contract.program import KEYWORD_RULED_OUT_BY, Role, label_of
from promptforge.contract.spec import spelled
from promptforge.models.in_process import ECHO, FUNCTION
from promptforge.models.providers import PROVIDERS, provider_of

# What may follow `local:`.
TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
STANDARD = "Qwen/Qwen3-4B-GGUF:Q4_K_M"
STANDARD_SIZE = "2.5 GB"
STANDARD_EMBEDDINGS = "ibm-granite/granite-embedding-97m-multilingual-r2"
DEFAULT_WINDOW = 16384  # a model's full trained window can need tens of gigabytes

_LOCAL_ALIASES = {"tiny": TINY, "local": STANDARD}
_KNOWN_BEFORE_DOWNLOAD: dict[str, dict[str, Any]] = {
    TINY: {"context": 8192, "thinking": "never", "description": "SmolLM2 135M, for trying things out"},
    STANDARD: {"context": DEFAULT_WINDOW, "description": "Qwen3 4B"},
}
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w./-]+)?")

_FOR_ONE_ROLE = re.compile(r"([A-Za-z][\w-]*(?:@.+?\.(?i:md))?)=(.*)", re.DOTALL)


def is_file(model: str) -> bool:
    return model.lower().endswith(".gguf") and (os.path.isabs(model) or ":" not in model)


def local_spec(name: str, folder: Path, model: str, **settings: Any) -> ModelSpec:
    """The embedded model called `model`. A file is looked for from `folder`."""
    model = _LOCAL_ALIASES.get(model, model)
    if is_file(model):
        model = str((folder / os.path.expanduser(model)).absolute())
    elif not _REPOSITORY.fullmatch(model):
        hint = "an embedded model is `tiny`, OWNER/REPO[:QUANT] on Hugging Face, or the path of a .gguf file"
        raise usage_error(f"unknown local model `{model}`", hint)
    settings = _KNOWN_BEFORE_DOWNLOAD.get(model, {}) | settings | {"provider": "local"}
    return ModelSpec(name=name, model=model, **settings)


_UNCHOSEN = replace(local_spec("local", Path(), "local"), implicit=True)


def bind_roles(
    config: Config, roles: Mapping[str, Role], choices: Sequence[str], folder: Path | None = None
) -> dict[str, ModelSpec]:
    """The model of each role. `choices` are `-m` values: `MODEL` for every role, or `ROLE=MODEL`.

    A model that is named by its file is looked for from `folder`, or else the current one.
    """
    chosen: dict[str | None, ModelSpec] = {}
    for choice in choices:
        meant, name = split_choice(choice)
        if meant is None:
            chosen[None] = model_named(name, config.models, folder or Path.cwd())
            continue
        if not (matching := roles_meant_by(meant, roles)):
            raise usage_error(f"the file has no model role `{meant}`", hint_for_role(meant, roles))
        chosen |= dict.fromkeys(matching, model_named(name, config.models, folder or Path.cwd()))
    if roles and None not in chosen and (name := os.environ.get("PROMPTFORGE_MODEL", "").strip()):
        chosen[None] = model_named(name, config.models, folder or Path.cwd())
    return {
        name: chosen.get(name) or chosen.get(None) or _configured(config, label_of(name), role)
        for name, role in roles.items()
    }


def split_choice(choice: str) -> tuple[str | None, str]:
    """The role, if any, and the model of one `-m`."""
    found = _FOR_ONE_ROLE.fullmatch(choice)
    return (found[1], found[2]) if found else (None, choice)


def roles_meant_by(meant: str, roles: Iterable[str]) -> list[str]:
    """`writer` means that role in every file of a program, and `writer@lib/x.md` means it in one."""
    return [name for name in roles if meant in (name, label_of(name))]


def applies_to(choice: str, roles: Iterable[str]) -> bool:
    """Whether a `-m` is meant for a file with these roles."""
    meant, _ = split_choice(choice)
    return meant is None or bool(roles_meant_by(meant, roles))


def hint_for_role(unknown: str, roles: Collection[str]) -> str:
    return did_you_mean(unknown, roles) or f"its roles are: {', '.join(roles) or 'none'}"


def fallbacks_of(model: ModelSpec, role: Role, config: Config) -> list[ModelSpec]:
    """Those that the role could have as its own. Their own fallbacks do not count."""
    named = dict.fromkeys(_named_in(config, name) for name in model.fallback)
    return [fallback for fallback in named if fallback is not model and _meets(fallback, role)]


def default_model(config: Config) -> ModelSpec:
    return _named_in(config, config.default) if config.default else next(iter(_chat_models(config)), _UNCHOSEN)


def _chat_models(config: Config) -> list[ModelSpec]:
    return [model for name, model in config.models.items() if name != config.embeddings]


def embedding_model(name: str, catalog: Mapping[str, ModelSpec]) -> ModelSpec | None:
    """The model of that name, as one that is asked for embeddings. There is none by the name `none`."""
    if name in catalog:
        return _for_embeddings(catalog[name])
    if name == "none":
        return None
    provider, _, model = name.partition(":")
    if name != "local" and not (provider in PROVIDERS and model):
        choices = "choose `local`, `local:OWNER/REPO`, `openai:ID`, `ollama:ID`, a configured model or `none`"
        raise usage_error(f"unknown embedding model `{name}`", did_you_mean(name, catalog) or choices)
    return _for_embeddings(_shorthand(name, Path()))


@cache  # as `_shorthand`
def _for_embeddings(spec: ModelSpec) -> ModelSpec:
    provider = provider_of(spec)
    if spec.function or provider.is_cloud or provider.wire == "messages":
        hint = "use `local`, Ollama, or a server with OpenAI's /embeddings"
        raise usage_error(f"`{spec.name}` cannot be asked for embeddings", hint)
    if spec.provider != "local":
        wire = "ollama_embeddings" if provider.wire == "ollama" else "embeddings"
        return replace(spec, wire=wire, prices=spec.prices and Prices(spec.prices.input, 0))
    if is_file(spec.model) or (":" in spec.model and spec.model != STANDARD):
        hint = "a local one is OWNER/REPO on Hugging Face, with the files onnx/model.onnx and tokenizer.json"
        raise usage_error(f"`{spec.name}` is not an embedding model that can run here", hint)
    model = STANDARD_EMBEDDINGS if spec.model == STANDARD else spec.model
    return replace(spec, model=model, wire="embeddings", prices=Prices(0, 0))


def model_named(name: str, catalog: Mapping[str, ModelSpec], folder: Path) -> ModelSpec:
    """A model of the catalog, or the one that a shorthand stands for. A file is looked for from `folder`."""
    if name in catalog:
        return catalog[name]
    if name == ECHO.name:
        return ECHO
    provider, _, model = name.partition(":")
    if provider == FUNCTION:
        hint = f"give it again, or choose a model with {spelled('models')}"
        raise usage_error(f"the model `{name}` was a Python function", hint)
    if name == "local" or (provider in PROVIDERS and model):
        return _shorthand(name, folder)
    guess = did_you_mean(name, catalog) or did_you_mean(provider, PROVIDERS.keys() - {provider})
    listing = f"the configuration has {', '.join(catalog)}; or {how_to_choose()}" if catalog else how_to_choose()
    raise usage_error(f"unknown model `{name}`", guess or listing)


def how_to_choose() -> str:
    return (
        f"choose with {spelled('models')} or $PROMPTFORGE_MODEL: `local` (downloads {STANDARD_SIZE}), "
        "`local:tiny` (270 MB), `ollama:ID`, `openai:ID`, `anthropic:ID`, `gemini:ID`, `openrouter:ID` or "
        "`deepseek:ID`; `echo` needs nothing, and repeats what it is sent"
    )


@cache  # the client shares connections and limits between the runs that use one spec
def _shorthand(name: str, folder: Path) -> ModelSpec:
    provider, _, model = name.partition(":")
    if provider == "local":
        return local_spec(name, folder, model or "local")
    return ModelSpec(name=name, model=model, provider=provider)


def _named_in(config: Config, name: str) -> ModelSpec:
    return model_named(name, config.models, config.path.parent if config.path else Path.cwd())


def _configured(config: Config, label: str, role: Role) -> ModelSpec:
    if label in config.roles:
        return _named_in(config, config.roles[label])
    default = default_model(config)
    able = [spec for spec in (default, *_chat_models(config)) if _meets(spec, role)]
    return max(able, key=lambda spec: len(set(spec.keywords) & set(role.keywords)), default=default)


def _meets(spec: ModelSpec, role: Role) -> bool:
    ruled_out = KEYWORD_RULED_OUT_BY.get(spec.thinking)
    return ruled_out not in role.keywords and (spec.context is None or spec.context >= (role.min_context or 0))
