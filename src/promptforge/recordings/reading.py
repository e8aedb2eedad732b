"""Reads a recording of any format. The order of its keys never matters, and a fault is reported with its line."""

import base64
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from promptforge.base.paths import relative_path
from promptforge.base.version import VERSION
from promptforge.base.yaml_reader import Mapping, Node, Scalar, YamlError, child_of, plain_data, read_yaml, syntax_hint
from promptforge.contract import format1
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import MIB, Limits
from promptforge.contract.setup import EDITION, LEFT_OUT, ActivePlugin, BoundModel, Setup, Tool
from promptforge.contract.source import read_source
from promptforge.recordings import shapes
from promptforge.recordings.calls import CallReader
from promptforge.recordings.places import Place, refuse_repeated_keys
from promptforge.recordings.portable import make_local
from promptforge.recordings.recording import Exchange, Failure, Recording, how_to_record_again
from promptforge.recordings.texts import Allowance, TextReader

_LARGEST_FILE = 512 * MIB
_LEAST_ROOM_FOR_ALIASES = 4 * MIB
_SNIFFED_BYTES = 2048
_TOP_LEVEL_KEY = re.compile(rb"""^(?:\xef\xbb\xbf)?["']?(\w+)["']? *:""", re.MULTILINE)
_KNOWN_KEYS = {name.encode() for name in shapes.Document.__struct_fields__}


def is_recording(path: Path) -> bool:
    """Whether the file has the format's key. Only one that starts with a key of ours is read to its end."""
    format_key = shapes.FORMAT_KEY.encode()
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED_BYTES)
            keys = _TOP_LEVEL_KEY.findall(start)
            if keys and keys[0] in _KNOWN_KEYS and format_key not in keys:
                keys = _TOP_LEVEL_KEY.findall(start + file.read(_LARGEST_FILE))
    except OSError:
        return False
    return format_key in keys


def read_recording(path: Path) -> Recording:
    return parse_recording(read_source(path, Limits(file_bytes=_LARGEST_FILE)), path)


def parse_recording(text: str, path: Path) -> Recording:
    """The recording that `text` is when it is saved at `path`. Raises a `PromptError` of kind `Record`."""
    root = writer = None
    try:
        root = read_yaml(text, max(2 * len(text), _LEAST_ROOM_FOR_ALIASES))
        writer = _other_writer(root)
        return _recording(root, path.resolve().parent)
    except YamlError as fault:
        error = PromptError("Record", fault.message, path=str(path), line=fault.line, column=fault.column)
        error.hint = how_to_record_again()
        if root is None and (fix := syntax_hint(fault, text)):
            error.hint = f"{fix}; or {error.hint}"
        elif writer:
            error.message += f" (promptforge {writer} wrote this file, and this is {VERSION})"
            error.hint = f"use promptforge {writer}, or {error.hint}"
        error.source = text
        raise error from None


def _other_writer(root: Node) -> str | None:
    """The version that wrote the file, unless it is this one."""
    node = child_of(root, "written_by")
    if isinstance(node, Scalar) and node.text != VERSION and re.fullmatch(r"[\w.+!-]{1,40}", node.text):
        return node.text
    return None


def _recording(root: Node, here: Path) -> Recording:
    top, allowance = Place(root), Allowance()
    is_format_1 = _format_of(root) == 1
    refuse_repeated_keys(root)
    data = _with_format_1_defaults(plain_data(root)) if is_format_1 else _data_with_texts(root, allowance)
    paths = top.at("paths").validated(data.pop("paths", {}), dict[str, str])
    data = make_local(data, paths, here, lambda size: allowance.spend(size, top.at("paths").fault))
    document: shapes.Document = top.validated(data, shapes.Document)
    if document.edition > EDITION:
        raise top.at("edition").fault(f"this version replays only runs up to edition {EDITION}")
    if isinstance(document.result, str) == (document.failure is not None):
        raise top.fault("a recording needs either `result` or `failure`")

    calls = CallReader(allowance)
    exchanges = [calls.exchange(call, top.at("calls", index)) for index, call in enumerate(document.calls)]
    if is_format_1:
        exchanges = [_tool_call_as_question(exchange) for exchange in exchanges]
    files = {name: _bytes(content, top.at("files", name)) for name, content in document.files.items()}
    return Recording(
        file=Path(relative_path((here / document.file).resolve(), Path.cwd())),
        folder=None if document.folder is None else here / document.folder,
        setup=_setup(document),
        arguments=document.arguments,
        input=None if document.input is None else _bytes(document.input, top.at("input")),
        files=dict.fromkeys(document.unused_files, LEFT_OUT) | files,
        files_from=None if document.files_from is None else here / document.files_from,
        exchanges=_in_delivery_order(exchanges, document.order),
        result=document.result or "",
        failure=Failure(document.failure.kind, document.failure.message) if document.failure else None,
        wrote={name: _bytes(content, top.at("wrote", name)) for name, content in document.wrote.items()},
    )


def _format_of(root: Node) -> int:
    node = child_of(root, shapes.FORMAT_KEY)
    if node is None:
        raise YamlError(f"this is not a recording: it has no `{shapes.FORMAT_KEY}` key", 1, 1)
    number: int = Place(root).at(shapes.FORMAT_KEY).validated(plain_data(node), int)
    if number not in range(1, shapes.FORMAT + 1):
        raise YamlError(f"this version reads only recordings of formats 1 to {shapes.FORMAT}", node.line, node.column)
    return number


def _data_with_texts(root: Node, allowance: Allowance) -> dict[str, Any]:
    """The file's data without its `texts`, which have taken the place of the references to them."""
    assert isinstance(root, Mapping)
    node = child_of(root, "texts")
    table = {} if node is None else Place(root).at("texts").validated(plain_data(node), dict[str, str])
    reader = TextReader(table, allowance)
    return reader.data_of({key.text: value for key, value in root.pairs if key.text != "texts"})


def _setup(document: shapes.Document) -> Setup:
    return Setup(
        path="",
        source="",
        seed=document.seed,
        started_ms=document.started_ms,
        execution=document.execution,
        limits=Limits(**asdict(document.limits)),
        roles={role: BoundModel(**asdict(model)) for role, model in document.models.items()},
        edition=document.edition,
        plugins=[_plugin(plugin) for plugin in document.plugins],
        has_operator=document.has_operator,
        system_text=document.system_text,
        roles_fell_back=document.roles_fell_back,
    )


def _plugin(plugin: shapes.Plugin) -> ActivePlugin:
    return ActivePlugin(plugin.id, [Tool(**asdict(tool)) for tool in plugin.tools], plugin.prelude)


def _bytes(content: str | shapes.Binary, place: Place) -> bytes:
    if isinstance(content, str):
        return content.encode()
    try:
        return base64.b64decode(content.base64)
    except ValueError as error:
        raise place.fault(f"a file's `base64` is damaged: {error}") from None


def _in_delivery_order(exchanges: list[Exchange], order: str) -> list[Exchange]:
    positions = {call_id: position for position, call_id in enumerate(order.split())}
    return sorted(exchanges, key=lambda exchange: positions.get(exchange.id, len(positions)))


def _with_format_1_defaults(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no `texts`, and leaves out its writer's own defaults."""
    defaults: dict[str, Any] = {"edition": format1.EDITION}
    if "folder" in data:  # only a pipeline has one
        defaults["system_text"] = format1.PIPELINE_SYSTEM_TEXT
    limits = data.get("limits", {})
    if isinstance(limits, dict):  # anything else is refused with the rest of the shape
        limits = format1.LIMITS | limits
    return defaults | data | {"limits": limits}


def _tool_call_as_question(exchange: Exchange) -> Exchange:
    """Format 1 has a call to a tool of `promptforge/user-input` where a core now asks a question."""
    request = format1.as_question(exchange.kind, exchange.request)
    if request is None:
        return exchange
    answer = exchange.answer
    if exchange.is_answered and not isinstance(answer, EffectError):
        answer = answer["text"]
    return replace(exchange, kind="question", request=request, answer=answer)
