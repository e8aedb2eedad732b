"""Reads a Vibe Action `config.yaml`. It is never written."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from promptforge.base.validation import KeyPath, ShapeError, validated
from promptforge.base.yaml_reader import Mapping, Node, Scalar, Sequence, YamlError, node_at, read_yaml, syntax_hint
from promptforge.config.settings import ModelSpec
from promptforge.contract.errors import PromptError, did_you_mean
from promptforge.contract.limits import Limits
from promptforge.contract.program import label_of
from promptforge.contract.source import read_source

_DEFAULT_ATTEMPTS = 2
_KEY_NAMES = {
    "base_url": "host",
    "api_key_env": "api_key",
    "concurrency": "parallel",
    "context": "num_ctx",
    "max_tokens": "num_predict",
    "receive_seconds": "timeout_secs",
}

_LARGEST = 2**63 - 1

Whole = Annotated[int, Meta(ge=0, le=_LARGEST, description="a whole number")]
Count = Annotated[int, Meta(ge=1, le=_LARGEST, description="a whole number above 0")]
Size = Literal["tiny", "small", "medium", "large", "vision"]

# Any other scalar is text as it is spelled: `ref: 0123456` is a commit, and `model: 1.10` is not 1.1.
_NUMBER_KEYS = {"retries", "timeout_secs", "temperature", "seed", "num_ctx", "num_predict", "parallel"}
_REQUIRED_TEXT_KEYS = {"name", "about", "provider", "model"}  # here even `null` is a word


class ClusterNode(Struct):
    provider: Annotated[str, Meta(pattern=r"^\S+\Z", description="a provider's name")]
    host: Annotated[
        str, Meta(pattern=r"^https?://[^\s/?#]\S*\Z", description="a URL that starts with http:// or https://")
    ]
    model: Annotated[str, Meta(pattern=r"^.*\S.*\Z", description="a model's name")]
    timeout_secs: Whole
    temperature: Annotated[  # a 1 is sent as 1, and not as 1.0
        Annotated[int, Meta(ge=0, le=2)] | Annotated[float, Meta(ge=0, le=2)], Meta(description="a number from 0 to 2")
    ]
    seed: Annotated[int, Meta(ge=-_LARGEST, le=_LARGEST, description="a whole number")]
    num_ctx: Count
    num_predict: Count
    parallel: Count | None = None
    role: Size | None = None
    api_key: str | None = None


class GroupSettings(Struct):
    name: Annotated[str, Meta(pattern=r"^[a-z0-9_-]+\Z", description="made of a-z, 0-9, _ and -")]
    about: Annotated[str, Meta(pattern=r"\S", description="some text")]
    git: str | None = None
    ref: str | None = None
    path: str | None = None

    def __post_init__(self) -> None:
        if not self.git and not self.path:
            raise ValueError(f"group '{self.name}' needs `git` or `path`")
        if self.git and ".." in PurePosixPath(self.path or "").parts:
            raise ValueError(f"the `path` of group '{self.name}' may not leave its repository")
        if self.ref and (not self.git or self.ref.startswith("-")):
            raise ValueError(f"the `ref` of group '{self.name}' must be a branch, tag or commit of its `git`")


class ActionSettings(Struct):
    system: str | None = None
    retries: Whole | None = None


class VibeFile(Struct):
    """What the file may hold. Unknown keys are ignored."""

    version: Literal["0.0.4"]
    action: ActionSettings | None = None
    cluster: list[ClusterNode] | None = None
    groups: list[GroupSettings] | None = None


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    about: str
    git: str | None
    ref: str | None
    path: str  # with `git`, a folder in the clone; else an absolute path


@dataclass(frozen=True, slots=True)
class VibeConfig:
    path: Path | None = None
    system_text: str | None = None
    nodes: list[tuple[str | None, ModelSpec]] = field(default_factory=list)  # each with its role
    groups: list[Group] = field(default_factory=list)

    def routes(self, roles: Iterable[str], is_conversation: bool) -> dict[str, list[ModelSpec]]:
        """The nodes of each role, or all of them for a role that has none. Local ones come first."""
        nodes = sorted(self.nodes, key=lambda node: node[1].provider != "ollama")
        routes = {}
        for role in roles:
            specs = [spec for node_role, spec in nodes if node_role == label_of(role)] or [spec for _, spec in nodes]
            routes[role] = specs[:1] if is_conversation else specs  # a conversation stays with one model
        return routes

    def lacks_any(self, roles: Iterable[str]) -> bool:
        """Whether any of the roles has no node of its own."""
        return not {role for role, _ in self.nodes}.issuperset(map(label_of, roles))


def named_or_usual(variable: str, usual: str) -> Path:
    """What `variable` names, which must exist, else the usual path under `~/.vibe-action`, which need not."""
    if not (named := os.environ.get(variable, "").strip()):
        return Path.home() / ".vibe-action" / usual
    if not os.path.exists(path := os.path.expanduser(named)):
        raise PromptError("Config", f"{variable} names {named}, which does not exist", hint=f"fix or unset {variable}")
    return Path(path).absolute()


def load_vibe_config(path: Path, limits: Limits) -> VibeConfig:
    if not path.exists():
        return VibeConfig()
    content = _read_file(path, limits)
    action = content.action
    attempts = None
    if action and action.retries is not None:
        attempts = max(action.retries, 1)
    return VibeConfig(
        path=path,
        system_text=action.system if action else None,
        nodes=[(node.role, _model(node, attempts)) for node in content.cluster or ()],
        groups=[_group(entry, path.parent) for entry in content.groups or ()],
    )


def _model(node: ClusterNode, attempts: int | None) -> ModelSpec:
    return ModelSpec(
        name=node.model,
        model=node.model,
        provider=node.provider,
        base_urls=(node.host,),
        api_key=node.api_key or None,
        context=node.num_ctx,
        max_tokens=node.num_predict,
        temperature=round(node.temperature, 2),
        seed=node.seed,
        attempts=attempts,
        usual_attempts=_DEFAULT_ATTEMPTS,
        concurrency=node.parallel,
        receive_seconds=node.timeout_secs or None,
        key_names=_KEY_NAMES,
    )


def _group(entry: GroupSettings, config_folder: Path) -> Group:
    path = entry.path or ""
    if entry.git:
        return Group(entry.name, entry.about, entry.git, entry.ref, path.strip("/"))
    # From the configuration's folder, so that whatever folder one is in cannot supply a group's commands.
    folder = config_folder / os.path.expanduser(path.strip())
    return Group(entry.name, entry.about, entry.git, entry.ref, str(folder))


def _read_file(path: Path, limits: Limits) -> VibeFile:
    source = read_source(path, limits).removeprefix("\ufeff")
    try:
        root = read_yaml(source, limits.file_bytes)
        data = _plain_data(root, ())
    except YamlError as error:
        raise _failure(path, error.message, error, syntax_hint(error, source)) from None
    try:
        return validated(data, VibeFile)
    except ShapeError as error:
        node = node_at(root, error.path)
        raise _failure(path, _message(error), node, _hint(error, node)) from None


def _plain_data(node: Node, keys: KeyPath) -> Any:
    if isinstance(node, Sequence):
        return [_plain_data(item, (*keys, index)) for index, item in enumerate(node.items)]
    if isinstance(node, Scalar):
        return _scalar_data(node, keys[-1] if keys else "")
    data = {}
    for key, value in node.pairs:
        if key.text in data:
            raise YamlError(f"duplicate field `{_dotted((*keys, key.text))}`", key.line, key.column)
        data[key.text] = _plain_data(value, (*keys, key.text))
    return data


def _scalar_data(scalar: Scalar, key: str | int) -> Any:
    if key in _NUMBER_KEYS:
        return scalar.value
    if scalar.value is None and key not in _REQUIRED_TEXT_KEYS:
        return None
    return scalar.text


def _message(error: ShapeError) -> str:
    if error.missing_key:
        message = f"missing field `{_dotted((*error.path, error.missing_key))}`"
    elif error.expected:
        subject = f"`{_dotted(error.path)}`" if error.path else "the file"
        message = f"{subject} must be {error.expected.removesuffix(' or null')}"
    else:
        message = error.message
    is_in_a_node = len(error.path) > 1 and error.path[0] == "cluster"
    return f"Cluster node: {message}" if is_in_a_node else message


def _hint(error: ShapeError, node: Node) -> str | None:
    if error.missing_key and isinstance(node, Mapping):
        for key, _ in node.pairs:
            if did_you_mean(key.text, [error.missing_key]) and key.text not in ClusterNode.__struct_fields__:
                return f"is `{key.text}` meant to be `{error.missing_key}`?"
        return f"add `{error.missing_key}:`"
    if isinstance(node, Scalar) and error.choices:
        return did_you_mean(node.text, error.choices)
    if (error.expected or "").startswith("a list"):
        return "start each entry with `- `"
    return None


def _dotted(keys: KeyPath) -> str:
    """The keys as a message shows them, such as `cluster[0].host`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def _failure(path: Path, message: str, position: Node | YamlError, hint: str | None = None) -> PromptError:
    """The error has no source to quote, because the line might hold a key."""
    message = f"Failed to parse config: {message}"
    return PromptError("Config", message, path=str(path), line=position.line, column=position.column, hint=hint)
