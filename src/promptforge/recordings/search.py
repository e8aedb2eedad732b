"""Finds recordings on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from promptforge.contract.errors import PromptError, usage_error
from promptforge.recordings.reading import is_recording, read_recording
from promptforge.recordings.recording import SUFFIX
from promptforge.system.walk import every_file


def find_recordings(paths: Sequence[Path]) -> list[Path]:
    """A path is a recording, a folder to search, or a program with recordings in or under its folder."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not (recordings := list(_recordings_at(path))):
            hint = f"make one with `promptforge run FILE --record NAME{SUFFIX}`"
            raise usage_error(f"no recording was found {'in' if path.is_dir() else 'for'} {path}", hint)
        found |= {recording.resolve(): recording for recording in recordings}
    return list(found.values())


def _recordings_at(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from filter(_counts_as_recording, every_file(path))
    elif _counts_as_recording(path):
        yield path
    else:
        yield from (recording for recording in _recordings_at(path.parent) if _is_for(recording, path))


def _counts_as_recording(path: Path) -> bool:
    """By its name too, so that a broken one fails instead of going unnoticed."""
    return path.name.lower().endswith(SUFFIX) or is_recording(path)


def _is_for(recording: Path, file: Path) -> bool:
    try:
        return read_recording(recording).file.resolve() == file.resolve()
    except PromptError:
        return recording.name.startswith(f"{file.stem}.")
