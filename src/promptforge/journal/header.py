"""What the record of a run starts with: what was asked for, all that its core was given, and its models.

From format 3 a run's own row holds only what differs between the rows of a job. The rest is in one blob that they
share, and the files that they are all given are in a `FileList`.
"""

from itertools import filterfalse
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from promptforge.base.json import from_json, to_json
from promptforge.base.paths import path_from_text, path_to_text
from promptforge.base.version import VERSION
from promptforge.contract.limits import Limits
from promptforge.contract.setup import ActivePlugin, BoundModel, Setup, Thinking, Tool
from promptforge.journal.blobs import BlobReader, BlobWriter, Content, hash_of

FILE = "file:"  # starts the name of a part that is one of the spec's `files`

# What the rows of a job have in common, and the options in which they differ.
_SHARED_SETUP = ("path", "source", "edition", "limits", "roles", "plugins", "has_operator", "system_text")
_ROW_OPTIONS = ("arguments", "key", "origin", "sample", "output", "save")


class Stored(Struct, forbid_unknown_fields=True):
    """A reader refuses a field that it does not know, since that might change what the others mean."""


class ModelRecord(Stored):
    """The model behind a role."""

    name: str
    is_implicit: bool  # nobody chose it
    hash: str  # of its server, its id and whatever else shapes a reply
    provider: str | None
    model_id: str | None
    settings: dict[str, Any]  # what the configuration adds to each request


Binding = dict[str, ModelRecord]  # by role


class PackedSpec(NamedTuple):
    """A `RunSpec` as data: its options as JSON, and its files apart, so that they can be stored once."""

    options: dict[str, Any]
    parts: dict[str, bytes]


class StoredLimits(Stored):
    file_bytes: int
    lua_seconds: int | float
    lua_heap_bytes: int
    log_events: int
    store_bytes: int
    command_output_bytes: int
    fanout_items: int
    model_calls: int
    concurrency: int
    tool_rounds: int
    response_bytes: int
    receive_seconds: int | float


class StoredRole(Stored):
    model_id: str
    context: int | None
    description: str
    thinking: Thinking
    listed_context: int | None = None


class StoredTool(Stored):
    name: str
    description: str
    parameters: Any
    structured: bool
    read_only: bool


class StoredPlugin(Stored):
    id: str
    tools: list[StoredTool]
    prelude: str | None


class StoredSetup(Stored):
    path: str
    source: Content
    seed: str
    started_ms: int
    execution: str
    edition: int
    limits: StoredLimits
    roles: dict[str, StoredRole]
    args: Content
    files: dict[str, Content]
    plugins: Content  # a list of `StoredPlugin`
    has_operator: bool
    options: Content
    query: Content
    system_text: Content
    roles_fell_back: bool
    file_list: str | None = None  # a `FileList`, whose files come before `files`


class Header(Stored):
    writer: str  # the version of promptforge-py
    spec: Content  # the options of a `PackedSpec`
    parts: dict[str, Content]
    setup: StoredSetup
    binding: Binding
    reused_run: str | None
    file_list: str | None = None  # a `FileList`, whose files come before `parts`


class FileList:
    """Files that many runs are given, as one blob that holds the hash of each by its name."""

    def __init__(self, files: dict[str, bytes]) -> None:
        hashes = {name: hash_of(data) for name, data in files.items()}
        self.files, self.parts = files, {FILE + name: data for name, data in files.items()}
        self.blobs = {hashes[name]: data for name, data in files.items()}
        self.data = to_json(hashes)
        self.hash = hash_of(self.data)

    def other_parts(self, spec: PackedSpec) -> list[str]:
        return list(filterfalse(self.parts.__contains__, spec.parts))


def file_list_for(spec: PackedSpec, latest: FileList | None) -> FileList | None:
    """It has all the files but the last, which in a job over a folder is the row's own. `latest` serves if it fits."""
    if latest and latest.parts.items() <= spec.parts.items():
        unlisted = [name for name in latest.other_parts(spec) if name.startswith(FILE)]
        if len(unlisted) == 1:
            return latest
    files = [(name.removeprefix(FILE), data) for name, data in spec.parts.items() if name.startswith(FILE)]
    return FileList(dict(files[:-1])) if len(files) > 1 else None


def encode_header(
    spec: PackedSpec, setup: Setup, binding: Binding, reused_run: str | None, listed: FileList | None, blobs: BlobWriter
) -> bytes:
    """A run's own row."""
    options, stored = dict(spec.options), asdict(_store_setup(setup, listed, blobs))
    row_options = {name: options.pop(name) for name in _ROW_OPTIONS if name in options}
    shared_setup = {name: stored.pop(name) for name in _SHARED_SETUP}
    shared: dict[str, Any] = {"writer": VERSION, "spec": options, "setup": shared_setup, "binding": binding}
    shared["file_list"] = listed.hash if listed else None
    parts = {name: blobs.given_file(spec.parts[name]) for name in (listed.other_parts(spec) if listed else spec.parts)}
    row = {"spec": blobs.value(row_options), "parts": parts, "setup": stored, "reused_run": reused_run}
    return to_json(row | {"shared": blobs.shared_value(shared)})


def decode_header(data: bytes, blobs: BlobReader) -> Header:
    """Raises `msgspec.ValidationError` for a field that only a later version knows."""
    row = from_json(data)
    if "shared" in row:
        shared = blobs.value(row.pop("shared"))
        options = shared["spec"] | blobs.value(row["spec"])
        row = shared | row | {"spec": [options], "setup": shared["setup"] | row["setup"]}
    return msgspec.convert(row, Header)


def read_spec(header: Header, blobs: BlobReader) -> PackedSpec:
    parts = {FILE + name: content for name, content in _listed(header.file_list, blobs).items()} | header.parts
    return PackedSpec(blobs.value(header.spec), {name: blobs.file(content) for name, content in parts.items()})


def store_limits(limits: Limits) -> StoredLimits:
    return msgspec.convert(limits, StoredLimits, from_attributes=True)


def read_limits(stored: StoredLimits) -> Limits:
    return Limits(**asdict(stored))


def _store_setup(setup: Setup, listed: FileList | None, blobs: BlobWriter) -> StoredSetup:
    if listed and not listed.files.keys() <= setup.files.keys():
        listed = None
    listed_files = listed.files if listed else {}
    return StoredSetup(
        path=path_to_text(setup.path),
        source=blobs.given_file(setup.source.encode()),
        seed=setup.seed,
        started_ms=setup.started_ms,
        execution=setup.execution,
        edition=setup.edition,
        limits=store_limits(setup.limits),
        roles=msgspec.convert(setup.roles, dict[str, StoredRole], from_attributes=True),
        args=blobs.value(setup.args),
        files={name: blobs.given_file(data) for name, data in setup.files.items() if listed_files.get(name) != data},
        plugins=blobs.value(msgspec.convert(setup.plugins, list[StoredPlugin], from_attributes=True)),
        has_operator=setup.has_operator,
        options=blobs.value(setup.options),
        query=blobs.value(setup.query),
        system_text=blobs.value(setup.system_text),
        roles_fell_back=setup.roles_fell_back,
        file_list=listed.hash if listed else None,
    )


def read_setup(stored: StoredSetup, blobs: BlobReader) -> Setup:
    plugins = msgspec.convert(blobs.value(stored.plugins), list[StoredPlugin])
    return Setup(
        path=path_from_text(stored.path),
        source=blobs.file(stored.source).decode(),
        seed=stored.seed,
        started_ms=stored.started_ms,
        execution=stored.execution,
        edition=stored.edition,
        limits=read_limits(stored.limits),
        roles={name: BoundModel(**asdict(role)) for name, role in stored.roles.items()},
        args=blobs.value(stored.args),
        files={
            name: blobs.file(content) for name, content in (_listed(stored.file_list, blobs) | stored.files).items()
        },
        plugins=[_read_plugin(plugin) for plugin in plugins],
        has_operator=stored.has_operator,
        options=blobs.value(stored.options),
        query=blobs.value(stored.query),
        system_text=blobs.value(stored.system_text),
        roles_fell_back=stored.roles_fell_back,
    )


def _read_plugin(plugin: StoredPlugin) -> ActivePlugin:
    return ActivePlugin(plugin.id, [Tool(**asdict(tool)) for tool in plugin.tools], plugin.prelude)


def _listed(file_list: str | None, blobs: BlobReader) -> dict[str, Content]:
    return blobs.value(file_list) if file_list else {}
