"""The SQLite file that holds the records: its format, its failures and waiting for other writers."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from promptforge.contract.errors import PromptError
from promptforge.contract.spec import spelled
from promptforge.journal.migrations import MIGRATIONS

T = TypeVar("T")

PATIENCE_SECONDS = 10.0
_BLOCKING_SECONDS = 0.005  # SQLite's own wait holds up the event loop
_PAUSE_SECONDS = 0.01
_FAILURES = (sqlite3.Error, OSError, UnicodeDecodeError)
_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


class UnwritableError(PromptError):
    """The records cannot be written, most likely because the disk is full."""


def is_locked(error: Exception) -> bool:
    return _code(error) in _LOCKED


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def make_private_file(path: Path) -> None:
    """An existing file is not opened: closing it would drop this process's SQLite locks on it."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "records.db"
        self._connection: sqlite3.Connection | None = None
        self._gave_up = -1.0  # when a wait for the lock last ran out

    async def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Calls `work`, and again while another process holds the lock."""
        deadline = None
        while True:
            try:
                return work(self._connection or self._open())
            except _FAILURES as error:
                if not is_locked(error):
                    raise self._explained(error) from None
                now = time.monotonic()
                if deadline is None:
                    has_just_given_up = now < self._gave_up + 1
                    deadline = now if has_just_given_up else now + PATIENCE_SECONDS
                if now >= deadline:
                    self._gave_up = now
                    raise self._explained(error) from None
            await asyncio.sleep(_PAUSE_SECONDS)

    def try_once(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """For work that a later `use` does again if it fails now."""
        with suppress(*_FAILURES):
            work(self._connection or self._open())

    def use_own_connection(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """For reading in another thread, once the database has been opened."""
        try:
            with closing(sqlite3.connect(self.path, timeout=PATIENCE_SECONDS, isolation_level=None)) as connection:
                return work(connection)
        except _FAILURES as error:
            raise self._explained(error) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        make_private_file(self.path)  # SQLite gives the WAL files the same mode
        connection = sqlite3.connect(
            self.path, timeout=_BLOCKING_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA wal_autocheckpoint = 4000")  # pages; each checkpoint waits for the disk
            if self._version(connection) < len(MIGRATIONS):
                self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            message = (
                f"the records in {self.path} have format {version}, and this version reads up to {len(MIGRATIONS)}"
            )
            raise PromptError("Record", message, hint=f"upgrade promptforge-py, or {_without_records()}")
        return version

    def _migrate(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA page_size = 2048")  # most commits rewrite one page for one small row
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        with transaction(connection):
            for migration in MIGRATIONS[self._version(connection) :]:
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _explained(self, error: Exception) -> PromptError:
        kind = PromptError
        if is_locked(error):
            problem = f"have been locked by another program for {PATIENCE_SECONDS:g} s"
            advice = "close that program"
        elif isinstance(error, OSError) or _code(error) in _UNWRITABLE:
            kind, problem = UnwritableError, f"cannot be written: {getattr(error, 'strerror', error)}"
            advice = "see that the disk has room and the folder is writable"
        else:
            problem, advice = f"are damaged: {error}", "move that file away to start new records"
        return kind("Record", f"the records in {self.path} {problem}", hint=f"{advice}, or {_without_records()}")


def _without_records() -> str:
    return f"run with {spelled('is_recorded')}"


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    connection.execute(f"BEGIN {kind}")
    with connection:
        yield
