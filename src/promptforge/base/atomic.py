"""Replacing a file so that a reader, or a crash, never sees half of it."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".tmp"

# Windows replaces no file that is open, and a virus scanner or another of our processes may have it so for a moment.
_RETRY_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6) if sys.platform == "win32" else ()


def replace_file(path: Path, data: bytes) -> None:
    """Keeps the file's mode and any link to it. A device or a pipe is simply written to."""
    mode = _mode_of(path)
    if mode is not None and (not stat.S_ISREG(mode) or _is_open_stream(path)):
        with path.open("ab") as stream:
            stream.write(data)
        return
    try:
        with replacing(path) as draft:
            draft.write(data)
    except OSError as error:
        raise OSError(error.errno, why_unwritable(path, error), str(path)) from None  # name the file, not its draft


@contextmanager
def replacing(path: Path, new_mode: int = 0o666, is_locked: bool = False) -> Iterator[BinaryIO]:
    """Gives a draft, which takes the file's place if the block ends well. A library may write to its `name`.

    If the caller has locked the file, the draft always has the same name, so that one left by a kill gets removed.
    """
    target = Path(os.path.realpath(path))
    mode = _mode_of(target)
    if mode is not None and not os.access(target, os.W_OK):  # a rename would overwrite a read-only file
        os.close(os.open(target, os.O_WRONLY))  # this raises the system's own reason
    permissions = new_mode if mode is None else stat.S_IMODE(mode)
    name = target.name if is_locked else f"promptforge-{os.urandom(8).hex()}"
    draft = target.with_name(f".{name}{DRAFT_SUFFIX}")
    if is_locked:
        draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if mode is not None and _mode_of(draft) != mode:
            draft.chmod(permissions)  # the umask may have narrowed them
        _rename(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def why_unwritable(path: Path, error: OSError) -> str:
    """The error's reason in words. Windows says only "access is denied" of a file that is open elsewhere."""
    if sys.platform == "win32" and isinstance(error, PermissionError) and path.is_file() and os.access(path, os.W_OK):
        return "it seems to be open in another program; close it there"
    return error.strerror or str(error)


def _mode_of(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return None


def _is_open_stream(path: Path) -> bool:
    """`/dev/stdout` may lead to a regular file, which the shell holds open."""
    return str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _rename(draft: Path, target: Path) -> None:
    for pause in _RETRY_PAUSES:
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    return os.replace(draft, target)
