"""The one way to store or send a `RunSpec`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.paths import path_from_text, path_to_text
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.formats import parse_program
from promptforge.journal.header import PackedSpec

USED_FILE = "source:"  # starts the name of the part that holds a file which the program uses


def pack_spec(spec: RunSpec) -> PackedSpec:
    """For the journal and for Temporal. It holds every option, and no configuration or key."""
    parts = {"source": spec.program.source.encode()} | {f"file:{name}": data for name, data in spec.files.items()}
    _, *used_files = spec.program.sources.items()
    parts |= {USED_FILE + name: source.encode() for name, source in used_files}
    if spec.input is not None:
        parts["input"] = spec.input
    options = msgspec.structs.asdict(spec)
    del options["input"], options["files"]
    options["program"] = path_to_text(spec.program.path)
    if isinstance(spec.arguments, Mapping):
        options["arguments"] = {name: _plain_argument(value) for name, value in spec.arguments.items()}
    return PackedSpec(msgspec.to_builtins(options, enc_hook=path_to_text), parts)


def unpack_spec(packed: PackedSpec, limits: Limits) -> RunSpec:
    """Raises `msgspec.ValidationError` for an option that only a later version knows."""
    parts = packed.parts
    program = unpack_program(packed, limits)
    spec = msgspec.convert(packed.options | {"program": program}, RunSpec, dec_hook=_read_option)
    files = {name.removeprefix("file:"): data for name, data in parts.items() if name.startswith("file:")}
    return msgspec.structs.replace(spec, input=parts.get("input"), files=files)


def unpack_program(packed: PackedSpec, limits: Limits) -> Program:
    """From the text that was packed, whatever is on the disk now."""
    parts = packed.parts
    used = {name.removeprefix(USED_FILE): data.decode() for name, data in parts.items() if name.startswith(USED_FILE)}
    return parse_program(parts["source"].decode(), path_from_text(packed.options["program"]), limits, used)


def _plain_argument(value: object) -> object:
    """Programs take subclasses of the plain types, and paths, by their text."""
    if type(value) in (str, int, float, bool, type(None), list, dict):
        return value
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _read_option(kind: type, value: Any) -> Any:
    return Path(path_from_text(value)) if kind is Path else value
