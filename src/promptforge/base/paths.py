"""Paths as text that means the same on every system, and names that Windows would not take as written."""

import os
import re
import sys
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

# On Windows a backslash starts a folder, a colon names a drive or a hidden stream, a final dot or space is dropped,
# and a device's name is that device in every folder, with any ending.
_DEVICE = r"(?:CON|CONIN\$|CONOUT\$|PRN|AUX|NUL|(?:COM|LPT)[0-9¹²³]) *(?:[./]|\Z)"
_SPECIAL_ON_WINDOWS = rf'(?i)[\x00-\x1f\\:*?"<>|]|[. ](?=/|\Z)|(?<![^/])(?={_DEVICE}).'


@lru_cache(maxsize=64)  # the runs of a batch all have the same few
def path_to_text(path: str | os.PathLike[str]) -> str:
    """For JSON. A file's name need not be UTF-8, so the bytes that are not get percent signs."""
    return quote(os.fsencode(with_slashes(path)), safe="/ ")


def path_from_text(text: str) -> str:
    return unquote_to_bytes(text).decode(sys.getfilesystemencoding(), "surrogateescape")


def with_slashes(path: str | os.PathLike[str]) -> str:
    """Windows takes these too, and they need no escape in JSON, Lua or a shell."""
    return os.fspath(path).replace(os.sep, "/")


def readable_path(path: str | os.PathLike[str]) -> str:
    """With slashes, and with U+FFFD for whatever is not Unicode."""
    return os.fsencode(with_slashes(path)).decode(errors="replace")


def relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """With slashes. No relative path leads to another drive, so a path there stays absolute."""
    try:
        return with_slashes(os.path.relpath(path, start))
    except ValueError:
        return with_slashes(os.path.abspath(path))


def file_below(folder: Path, name: str) -> Path:
    """Where to save a file whose name, with slashes, a prompt or a model has chosen."""
    return folder / (escaped_for_windows(name) if sys.platform == "win32" else name)


def escaped_for_windows(name: str) -> str:
    """Whatever would make the name more than a plain file's there gets a percent sign: `12:30` is `12%3A30`."""
    return re.sub(_SPECIAL_ON_WINDOWS, lambda found: f"%{ord(found[0]):02X}", name)
