"""What a row's result depends on, beside the row itself. Results files hold these digests, so none may change."""

import os
from array import array
from collections.abc import Iterable, Mapping
from hashlib import file_digest
from pathlib import Path
from typing import Any

from promptforge.base.code_digest import code_digest
from promptforge.base.json import to_canonical_json
from promptforge.config.named_code import code_files
from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.contract.spec import RunSpec
from promptforge.jobs.rows import Row, digest
from promptforge.runtime.routes import routes_for

Uses = dict[str, str]  # a digest for each kind of thing. A kind that is missing is unknown, or has no members

# For each kind, how a message says that it differs.
DIFFERENCES = {
    "files": "from before a change to a file that {file} uses",
    "models": "of {file} with another model, or other settings of it",
    "plugins": "from before a change to a Plugin of {file}",
}


def options_digest(shared: RunSpec) -> str:
    """Of the file and of the command line's options."""
    assert isinstance(shared.arguments, Mapping)
    source, arguments = shared.program.source.replace("\r\n", "\n"), sorted(shared.arguments.items())
    return _hex(source, arguments, sorted(shared.models), shared.input, sorted(shared.files.items()))


def shared_files(shared: RunSpec) -> Uses:
    """The program's other files, and those that a path argument names for all rows."""
    assert isinstance(shared.arguments, Mapping)
    program = shared.program
    texts = [text.replace("\r\n", "\n") for path, text in program.sources.items() if path != program.path]
    parameters = program.signature.parameters
    paths = [shared.arguments.get(name, parameters[name].default) for name in path_arguments(shared)]
    contents = [content_digest(shared.locate(path)) for path in paths if isinstance(path, str | Path)]
    return {"files": _hex(sorted(texts), contents)} if texts or contents else {}


def configured(spec: RunSpec, config: Config) -> Uses:
    """The models and Plugins that this machine's configuration gives the program."""
    uses = {}
    if by_role := routes_for(spec, config).by_role:
        uses["models"] = _hex([(role, list(map(_model, by_role[role]))) for role in sorted(by_role)])
    if plugins := plugins_of(spec, config):
        uses["plugins"] = _hex(*map(_plugin, plugins))
    return uses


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
        paths = [row.values.get(name) for name in self._names]
        return digest([content_digest(self._shared.locate(path)) for path in paths if isinstance(path, str)])


def _model(model: ModelSpec) -> bytes:
    """Its address and key are left out: mending those after an outage changes no reply."""
    settings = model.temperature, model.max_tokens, model.seed, model.extra_body
    return to_canonical_json([model.provider, ascii(model.model), *settings])


def _plugin(plugin: PluginSpec) -> object:
    scripts = code_files({"command": plugin.command}, plugin.folder or Path())
    files = [*([plugin.lua] if plugin.lua else []), *python_files(plugin), *scripts]
    return plugin.command, list(map(content_digest, files)), list(map(code_digest, plugin.functions))


def content_digest(path: Path) -> str | None:
    """None for anything but a file that can be read. A folder is as likely to be where the rows write."""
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
