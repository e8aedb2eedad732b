"""Tells a process of this machine that is going on from one that died.

Whoever records holds the lock on an empty file, which the system releases however the process ends. The
lock is SQLite's, because that works alike on every system and between the threads of one process.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from promptforge.base.folders import make_private_folder

_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)


class Owners:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._name = ""
        self._lock: sqlite3.Connection | None = None

    def own_name(self) -> str:
        """It is alive until this is closed."""
        if not self._lock:
            self._name = os.urandom(8).hex()
            path = make_private_folder(self._folder) / self._name
            make_private_file(path)
            lock = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
            self._lock = lock
        return self._name

    def is_alive(self, name: object) -> bool:
        """A dead owner's file is removed."""
        if not isinstance(name, str) or not name.isalnum():
            return False
        path = self._folder / name
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=0, uri=True)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return is_locked(error)
        with suppress(OSError):
            path.unlink()
        return False

    def close(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None
            with suppress(OSError):  # on Windows, another process that is probing it has to remove it
                (self._folder / self._name).unlink()


def is_locked(error: Exception) -> bool:
    return error_code(error) in _LOCKED


def error_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def make_private_file(path: Path) -> None:
    """An existing file is not opened: closing it would drop this process's SQLite locks on it."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
