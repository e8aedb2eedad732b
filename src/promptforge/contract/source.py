"""Reads the text of a prompt or pipeline file."""

from pathlib import Path

from promptforge.contract.errors import PromptError, did_you_mean, usage_error
from promptforge.contract.limits import Limits

_USUAL_BYTES = 64 * 1024  # a read first sets aside all that it is asked for, which is slow if that is much


def read_source(path: Path, limits: Limits) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_USUAL_BYTES)
            if len(data) == _USUAL_BYTES:
                data += file.read(limits.file_bytes)
    except OSError as error:
        neighbours = (neighbour.name for neighbour in path.parent.glob("*") if neighbour != path)
        raise usage_error(f"cannot read {path}: {error.strerror}", did_you_mean(path.name, neighbours)) from None
    if len(data) > limits.file_bytes:
        raise limits.exceeded("file_bytes", str(path))
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PromptError(
            "Parse", "the file is not UTF-8", path=str(path), line=line, hint="save it as UTF-8"
        ) from None
