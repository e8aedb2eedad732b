"""What the record of a run starts with: what was asked for, all that its core was given, and its models."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from promptforge.base.paths import path_from_text, path_to_text
from promptforge.base.version import VERSION
from promptforge.contract.limits import Limits
from promptforge.contract.setup import ActivePlugin, BoundModel, Setup, Thinking, Tool
from promptforge.journal.blobs import BlobReader, BlobWriter, Content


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


class Header(Stored):
    writer: str  # the version of promptforge-py
    spec: Content  # the options of a `PackedSpec`
    parts: dict[str, Content]
    setup: StoredSetup
    binding: Binding
    reused_run: str | None


def new_header(spec: PackedSpec, setup: Setup, binding: Binding, reused_run: str | None, blobs: BlobWriter) -> Header:
    parts = {name: blobs.given_file(data) for name, data in spec.parts.items()}
    return Header(VERSION, blobs.value(spec.options), parts, _store_setup(setup, blobs), binding, reused_run)


def read_spec(header: Header, blobs: BlobReader) -> PackedSpec:
    return PackedSpec(blobs.value(header.spec), {name: blobs.file(content) for name, content in header.parts.items()})


def store_limits(limits: Limits) -> StoredLimits:
    return msgspec.convert(limits, StoredLimits, from_attributes=True)


def read_limits(stored: StoredLimits) -> Limits:
    return Limits(**msgspec.structs.asdict(stored))


def _store_setup(setup: Setup, blobs: BlobWriter) -> StoredSetup:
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
        files={name: blobs.given_file(data) for name, data in setup.files.items()},
        plugins=blobs.value(msgspec.convert(setup.plugins, list[StoredPlugin], from_attributes=True)),
        has_operator=setup.has_operator,
        options=blobs.value(setup.options),
        query=blobs.value(setup.query),
        system_text=blobs.value(setup.system_text),
        roles_fell_back=setup.roles_fell_back,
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
        roles={name: _read_role(role) for name, role in stored.roles.items()},
        args=blobs.value(stored.args),
        files={name: blobs.file(content) for name, content in stored.files.items()},
        plugins=[ActivePlugin(own.id, [_read_tool(tool) for tool in own.tools], own.prelude) for own in plugins],
        has_operator=stored.has_operator,
        options=blobs.value(stored.options),
        query=blobs.value(stored.query),
        system_text=blobs.value(stored.system_text),
        roles_fell_back=stored.roles_fell_back,
    )


def _read_role(role: StoredRole) -> BoundModel:
    return BoundModel(role.model_id, role.context, role.description, role.thinking, role.listed_context)


def _read_tool(tool: StoredTool) -> Tool:
    return Tool(tool.name, tool.description, tool.parameters, tool.structured, tool.read_only)
