"""The records in an SQLite file: its format, its failures and waiting for other writers.

Short reads and all writes happen on the event loop, since they take less time than a trip to a thread. A commit costs
more than a small write, so the runs that write at about the same time share one.
"""

import asyncio
import math
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError
from promptforge.journal.database import Change, Database, Query, Row, T, UnwritableError, later_format, without_records
from promptforge.journal.migrations import MIGRATIONS
from promptforge.journal.owners import Owners, error_code, is_locked, make_private_file

PATIENCE_SECONDS = 10.0
_BLOCKING_SECONDS = 0.005  # SQLite's own wait holds up the event loop
_PAUSE_SECONDS = 0.01
_GATHERING_PASSES = 4  # of the event loop. They take microseconds unless other runs are busy, and will soon write too
_FAILURES = (sqlite3.Error, OSError, UnicodeDecodeError, MemoryError)
_UNWRITABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)

_Write = tuple[Sequence[Change], Change | None]  # the changes and their check


class _Connection:
    def __init__(self, address: str, timeout: float, owners: Owners) -> None:
        self.raw = sqlite3.connect(address, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False)
        # A statement may ask about one owner for thousands of runs, and each probe opens a file.
        alive: dict[str, bool] = {}
        self._forget_owners = alive.clear

        def is_alive(owner: str) -> bool:
            if owner not in alive:
                alive[owner] = owners.is_alive(owner)
            return alive[owner]

        self.raw.create_function("is_alive", 1, is_alive)

    def query(self, sql: str, *values: object) -> list[Row]:
        self._forget_owners()
        return self.raw.execute(sql, values).fetchall()

    def write(self, changes: Sequence[Change], check: Change | None) -> Row | None:
        if len(changes) == 1 and len(changes[0].rows) == 1 and not check:  # as most are, and it needs no BEGIN
            self.query(changes[0].sql, *changes[0].rows[0])
            return None
        return self.write_together([(changes, check)])[0]

    def write_together(self, writes: Iterable[_Write]) -> list[Row | None]:
        self.query("BEGIN IMMEDIATE")
        answers = []
        with self.raw:
            for changes, check in writes:
                for sql, rows in changes:
                    if rows:
                        self.raw.executemany(sql, rows)
                answers.append(check and self.raw.execute(check.sql, check.rows[0]).fetchone())
        return answers


class SqliteDatabase(Database):
    is_shared = False
    safe_seconds = math.inf

    def __init__(self, folder: Path, owners: Owners) -> None:
        self.path, self._owners = folder / "records.db", owners
        self._connection: _Connection | None = None
        self._reader: _Connection | None = None  # for other threads, one at a time
        self._reading = threading.Lock()
        self._gave_up = -1.0  # when a wait for the lock last ran out
        self._latest_run: str | None = None  # to have written
        self._gathered: dict[asyncio.Future[list[Row | None]], _Write] = {}

    @property
    def owner(self) -> str:
        try:
            return self._owners.own_name()
        except _FAILURES as error:
            raise self._explained(error) from None

    async def use(self, work: Callable[[Query], T]) -> T:
        return await self._patiently(lambda connection: work(connection.query))

    def query(self, sql: str, *values: object) -> list[Row]:
        with self._reading, self._explaining():
            self._reader = self._reader or _Connection(self._address("ro"), PATIENCE_SECONDS, self._owners)
            return self._reader.query(sql, *values)

    async def write(self, *changes: Change, check: Change | None = None, for_run: str | None = None) -> Row | None:
        is_alone, self._latest_run = for_run == self._latest_run and not self._gathered, for_run
        if for_run is None or is_alone:
            self._write_gathered()
        else:
            if not self._gathered:
                self._write_after(_GATHERING_PASSES)
            outcome: asyncio.Future[list[Row | None]] = asyncio.get_running_loop().create_future()
            self._gathered[outcome] = changes, check
            if answers := await outcome:
                return answers[0]
        return await self._patiently(lambda connection: connection.write(changes, check))

    def _write_after(self, passes: int) -> None:
        if passes:
            asyncio.get_running_loop().call_soon(self._write_after, passes - 1)
        else:
            self._write_gathered()

    def _write_gathered(self) -> None:
        """If they fail together, they get no answer. Each is then tried alone, and waits or has its own error."""
        gathered, self._gathered = self._gathered, {}
        answers = []
        if gathered and self._connection:
            with suppress(Exception):
                answers = self._connection.write_together(gathered.values())
        for number, outcome in enumerate(gathered):
            if not outcome.cancelled():
                outcome.set_result(answers[number : number + 1])

    def write_eventually(self, change: Change) -> None:
        """One attempt will do: whatever this process owns is free once it has ended."""
        self._write_gathered()
        if self._connection:
            with suppress(*_FAILURES):
                self._connection.write([change], None)

    async def sync(self) -> None:
        """A commit only hands its pages to the system. SQLite's own wait for the disk would hold the write lock."""
        with self._explaining():
            await in_thread(_flush_to_disk, f"{self.path}-wal")

    async def give_back_space(self) -> None:
        script = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
        await self._patiently(lambda connection: connection.raw.executescript(script))

    def version(self) -> object:
        return self.query("PRAGMA data_version")

    def number_in_ending(self, path: str) -> str:
        summary = "CAST(substr(ending, 9) AS TEXT)"
        return f"CASE WHEN json_valid({summary}) THEN json_extract({summary}, '$.{path}') END"

    def damaged(self, problem: object) -> PromptError:
        hint = f"move that file away to start new records, or {without_records()}"
        return PromptError("Record", f"the records in {self.path} are damaged: {problem}", hint=hint)

    def is_new(self) -> bool:
        return not self.path.exists()

    def close(self) -> None:
        self._write_gathered()
        if self._reader:
            self._reader.raw.interrupt()
        with self._reading:
            for connection in filter(None, (self._reader, self._connection)):
                connection.raw.close()
            self._reader = self._connection = None

    async def wait_closed(self) -> None:
        pass

    async def _patiently(self, work: Callable[[_Connection], T]) -> T:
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

    def _address(self, mode: str) -> str:
        return f"{self.path.absolute().as_uri()}?mode={mode}"

    def _open(self) -> _Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        make_private_file(self.path)  # SQLite gives the WAL files the same mode
        connection = _Connection(self._address("rwc"), _BLOCKING_SECONDS, self._owners)
        try:
            connection.query("PRAGMA synchronous = NORMAL")
            connection.query("PRAGMA secure_delete = ON")
            connection.query("PRAGMA wal_autocheckpoint = 4000")  # pages; each checkpoint waits for the disk
            if self._format(connection) < len(MIGRATIONS):
                self._migrate(connection)
        except BaseException:
            connection.raw.close()
            raise
        self._connection = connection
        return connection

    def _format(self, connection: _Connection) -> int:
        format: int = connection.query("PRAGMA user_version")[0][0]
        if format > len(MIGRATIONS):
            raise later_format(self.path, format, len(MIGRATIONS))
        return format

    def _migrate(self, connection: _Connection) -> None:
        connection.query("PRAGMA page_size = 2048")  # most commits rewrite one page for one small row
        connection.query("PRAGMA auto_vacuum = INCREMENTAL")
        connection.query("PRAGMA journal_mode = WAL")
        connection.query("BEGIN IMMEDIATE")
        with connection.raw:
            for migration in MIGRATIONS[self._format(connection) :]:
                for statement in migration:
                    connection.query(statement)
            connection.query(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> PromptError:
        kind = PromptError
        if is_locked(error):
            problem = f"have been locked by another program for {PATIENCE_SECONDS:g} s"
            advice = "close that program"
        elif isinstance(error, OSError) or error_code(error) in _UNWRITABLE:
            kind, problem = UnwritableError, f"cannot be written: {getattr(error, 'strerror', error)}"
            advice = "see that the disk has room and the folder is writable"
        elif isinstance(error, MemoryError) or error_code(error) == sqlite3.SQLITE_TOOBIG:
            problem, advice = "are sound, but this is too large for memory or for one record", "split the input"
        else:
            return self.damaged(error)
        return kind("Record", f"the records in {self.path} {problem}", hint=f"{advice}, or {without_records()}")


def _flush_to_disk(path: str) -> None:
    """SQLite holds no lock on its log, so closing that file drops none."""
    with open(path, "r+b", buffering=0) as file:
        if sys.platform == "darwin":  # where `fsync` stops at the drive's cache
            import fcntl

            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
        else:
            os.fsync(file.fileno())
