"""Writes a run as the text of a recording. The same run always gives the same text."""

import base64
from pathlib import Path

import msgspec

from promptforge.base.paths import relative_path
from promptforge.base.version import VERSION
from promptforge.base.yaml_writer import to_yaml
from promptforge.contract.effects import program_order
from promptforge.contract.setup import LEFT_OUT
from promptforge.recordings import shapes
from promptforge.recordings.calls import CallWriter
from promptforge.recordings.portable import make_portable
from promptforge.recordings.recording import Exchange, Recording
from promptforge.recordings.texts import share_texts
from promptforge.redaction.secrets import Secrets

_HEAD_KEYS = (shapes.FORMAT_KEY, "written_by", "file", "folder", "files_from")  # these are neither masked nor shared
_IDS_PER_LINE = 10


def recording_text(recording: Recording, path: Path, secrets: Secrets, working_folder: Path | None = None) -> str:
    """The text to save at `path`. The run's `working_folder` is the current one unless it is given."""
    here = path.resolve().parent
    body = msgspec.to_builtins(_document(recording, here))
    head = {key: body.pop(key) for key in _HEAD_KEYS if key in body}
    # Masking comes first: a key or a path that was cut in two would no longer be found.
    body, paths = make_portable(body, here, working_folder or Path.cwd(), recording.setup.source, secrets)
    if paths:
        head["paths"] = paths
    return to_yaml(head | share_texts(body))


def _document(recording: Recording, here: Path) -> shapes.Document:
    setup = recording.setup
    in_order = sorted(recording.exchanges, key=lambda exchange: program_order(exchange.chain, exchange.number))
    calls = CallWriter()
    return shapes.Document(
        promptforge_recording=shapes.FORMAT,
        written_by=VERSION,
        file=relative_path(recording.file.resolve(), here),
        folder=relative_path(recording.folder, here) if recording.folder else None,
        files_from=relative_path(recording.files_from, here) if recording.files_from else None,
        edition=setup.edition,
        seed=setup.seed,
        started_ms=setup.started_ms,
        execution=setup.execution,
        has_operator=setup.has_operator,
        system_text=setup.system_text,
        roles_fell_back=setup.roles_fell_back,
        limits=msgspec.convert(setup.limits, shapes.Limits, from_attributes=True),
        models=msgspec.convert(setup.roles, dict[str, shapes.Model], from_attributes=True),
        plugins=msgspec.convert(setup.plugins, list[shapes.Plugin], from_attributes=True),
        arguments=None if recording.arguments == {} else recording.arguments,
        input=None if recording.input is None else _content(recording.input),
        files={name: _content(data) for name, data in recording.files.items() if data != LEFT_OUT},
        unused_files=[name for name, data in recording.files.items() if data == LEFT_OUT],
        calls=[calls.call(exchange) for exchange in in_order],
        order=_order(recording.exchanges, in_order),
        result=msgspec.UNSET if recording.failure else recording.result,
        failure=shapes.Failure(*recording.failure) if recording.failure else None,
        wrote={name: _content(data) for name, data in sorted(recording.wrote.items())},
    )


def _content(data: bytes) -> str | shapes.Binary:
    try:
        return data.decode()
    except UnicodeDecodeError:
        # On one line, as in an image's data URL, so that it is found there.
        return shapes.Binary(base64.b64encode(data).decode())


def _order(as_delivered: list[Exchange], in_order: list[Exchange]) -> str:
    """The ids of the answered calls as they were delivered, or nothing if that is the order of `calls`."""
    ids = [exchange.id for exchange in as_delivered if exchange.is_answered]
    if ids == [exchange.id for exchange in in_order if exchange.is_answered]:
        return ""
    return "".join(" ".join(ids[start : start + _IDS_PER_LINE]) + "\n" for start in range(0, len(ids), _IDS_PER_LINE))
