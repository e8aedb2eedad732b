"""What a row's result depends on, beside the row itself. Results files hold these digests, so none may change."""

import os
from array import array
from collections.abc import Iterable, Mapping
from hashlib import file_digest
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.folders import data_folder
from promptforge.base.json import to_canonical_json
from promptforge.config.named_code import code_files
from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.contract.spec import RunSpec, options_of
from promptforge.jobs.data.rows import Row, digest
from promptforge.models.in_process import FUNCTION
from promptforge.runtime.routes import routes_for
from promptforge.system.walk import walk_files

Uses = dict[str, str]  # a digest for each kind of thing. A kind that is missing is unknown, or has no members

# For each kind, how a message says that it differs.
DIFFERENCES = {
    "files": "from before a change to a file that {file} uses",
    "models": "of {file} with another model, or other settings of it",
    "plugins": "from before a change to a Plugin of {file}",
    "addresses": "of {file} with a model or a Plugin at another address",
}

_OF_NO_FILES = digest([])
_ALWAYS_IN_THE_DIGEST = ("program", "arguments", "models", "input", "files")


def options_digest(shared: RunSpec) -> str:
    """Of the file and of every option that shapes a result. One at its default is left out, so older digests hold."""
    assert isinstance(shared.arguments, Mapping)
    source, arguments = shared.program.source.replace("\r\n", "\n"), sorted(shared.arguments.items())
    declared = options_of(RunSpec)
    others = [
        (field.name, to_canonical_json(msgspec.to_builtins(value, enc_hook=str)))
        for field in msgspec.structs.fields(RunSpec)
        if declared[field.name].shapes_result and field.name not in _ALWAYS_IN_THE_DIGEST
        if (value := getattr(shared, field.name)) != _default_of(field)
    ]
    return _hex(source, arguments, sorted(shared.models), shared.input, sorted(shared.files.items()), *sorted(others))


def _default_of(field: msgspec.structs.FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def shared_digest(shared: RunSpec, uses: Uses) -> int:
    """Of all that the rows have in common. `uses` are those of the configuration."""
    return digest(options_digest(shared), sorted((shared_files(shared) | uses).items()))


def shared_files(shared: RunSpec) -> Uses:
    """The program's other files, and those that a path argument names for all rows."""
    assert isinstance(shared.arguments, Mapping)
    program = shared.program
    texts = [text.replace("\r\n", "\n") for path, text in program.sources.items() if path != program.path]
    parameters = program.signature.parameters
    paths = [shared.arguments.get(name, parameters[name].default) for name in path_arguments(shared)]
    contents = [content_digest(shared.locate(path)) for path in paths if isinstance(path, str | Path)]
    return {"files": _hex(sorted(texts), contents)} if texts or contents else {}


def _configured(spec: RunSpec, config: Config) -> Uses:
    """The models and Plugins that this machine's configuration gives the program."""
    uses = {}
    if by_role := routes_for(spec, config).by_role:
        uses["models"] = _hex([(role, list(map(_model, by_role[role]))) for role in sorted(by_role)])
    if plugins := plugins_of(spec, config):
        uses["plugins"] = _hex(*map(_plugin, plugins))
    return uses


def batch_uses(spec: RunSpec, config: Config) -> Uses:
    uses = _configured(spec, config)
    if addresses := _addresses(spec, config):
        uses["addresses"] = _hex(sorted(addresses.items()))
    return uses


def eval_uses(spec: RunSpec, config: Config) -> Uses:
    return _configured(spec, config) | _addresses(spec, config)


def without_addresses(uses: Uses) -> Uses:
    """For the keys of a batch's rows, so that a row under way goes on when its server has moved."""
    return {kind: value for kind, value in uses.items() if kind != "addresses"}


def _addresses(spec: RunSpec, config: Config) -> Uses:
    uses = {f"role {role}": model.hash for role, model in routes_for(spec, config).binding.items()}
    if urls := [plugin.url for plugin in plugins_of(spec, config) if plugin.url]:
        uses["servers"] = _hex(urls)
    return uses


def has_functions(spec: RunSpec, config: Config) -> bool:
    """Whether a model or a tool is a function of the caller's. One cannot be told from another of its name."""
    has_function_model = any(model.provider == FUNCTION for model in routes_for(spec, config).models())
    return has_function_model or any(plugin.functions for plugin in plugins_of(spec, config))


def plugins_of(spec: RunSpec, config: Config) -> list[PluginSpec]:
    return [config.plugins[own.id] for own in spec.program.plugins if own.id in config.plugins]


def python_files(plugin: PluginSpec) -> list[Path]:
    """Its own file, and those that it imports from beside it."""
    return code_files({"python": str(plugin.python)}, Path()) if plugin.python else []


def path_arguments(spec: RunSpec) -> list[str]:
    return sorted(name for name, own in spec.program.signature.parameters.items() if own.type == "path")


class RowFiles:
    """The files that each row names in its path arguments."""

    def __init__(self, shared: RunSpec, rows: Iterable[tuple[int, Row]]) -> None:
        self._shared = shared
        self._names = [name for name in path_arguments(shared) if name not in (shared.arguments or ())]
        self.digests = array("Q", (self.digest_now(row) for _, row in rows) if self._names else ())

    def digest_now(self, row: Row) -> int:
        if not self._names:
            return _OF_NO_FILES
        paths = [row.values.get(name) for name in self._names]
        return digest([content_digest(self._shared.locate(path)) for path in paths if isinstance(path, str)])


class RowFolders:
    """The folders that each row names in its path arguments, or that all rows share."""

    def __init__(self, shared: RunSpec, rows: Iterable[tuple[int, Row]]) -> None:
        assert isinstance(shared.arguments, Mapping)
        parameters = shared.program.signature.parameters
        shared_paths = {name: shared.arguments.get(name, parameters[name].default) for name in path_arguments(shared)}
        self._sets: dict[tuple[str, ...], int] = {}  # a number for each set of folders that a row has
        self._set_of_row = array("L")
        for _, row in rows if shared_paths else ():
            paths = (row.values.get(name, shared_path) for name, shared_path in shared_paths.items())
            located = (shared.locate(os.path.expanduser(path)) for path in paths if isinstance(path, str | Path))
            folders = tuple(os.path.realpath(path) for path in located if os.path.isdir(path))
            self._set_of_row.append(self._sets.setdefault(folders, len(self._sets)))

    def digests_now(self, own_files: Iterable[Path]) -> "array[int]":
        """Of each row's folders, less the job's `own_files`. It is empty if no row has any."""
        if not any(self._sets):
            return array("Q")
        left_out = {os.path.realpath(path) for path in own_files}
        contents = {folder: _folder_digest(Path(folder), left_out) for folder in set().union(*self._sets)}
        digests = [digest([contents[folder] for folder in folders]) for folders in self._sets]
        return array("Q", (digests[number] for number in self._set_of_row))


def _folder_digest(folder: Path, left_out: set[str]) -> int:
    records = data_folder().resolve()
    files = (path for path in walk_files(folder) if str(path) not in left_out and not path.is_relative_to(records))
    return digest([(path.relative_to(folder).as_posix(), content_digest(path)) for path in files])


def _model(model: ModelSpec) -> bytes:
    """Without its address, which `_addresses` covers."""
    settings = model.temperature, model.max_tokens, model.seed, model.extra_body
    return to_canonical_json([model.provider, ascii(model.model), *settings])


def _plugin(plugin: PluginSpec) -> object:
    scripts = code_files({"command": plugin.command}, plugin.folder or Path())
    files = [*([plugin.lua] if plugin.lua else []), *python_files(plugin), *scripts]
    functions = [getattr(function, "__name__", type(function).__name__) for function in plugin.functions]
    return plugin.command, list(map(content_digest, files)), functions


def content_digest(path: Path) -> str | None:
    """None for anything but a file that can be read."""
    name = os.path.expanduser(path)
    try:
        if not os.path.isfile(name):
            return None
        with open(name, "rb") as file:
            return file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _hex(*parts: Any) -> str:
    return f"{digest(*parts):016x}"
