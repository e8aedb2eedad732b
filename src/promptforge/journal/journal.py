"""The recorded runs of one user: adding, finding and reading them."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from msgspec import Struct

from promptforge.base.json import encodable
from promptforge.base.paths import path_to_text
from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.contract.setup import Setup
from promptforge.contract.spec import worded
from promptforge.journal import rows
from promptforge.journal.blobs import BlobWriter
from promptforge.journal.database import Database, transaction
from promptforge.journal.header import Binding, FileList, PackedSpec, encode_header, file_list_for
from promptforge.journal.owners import Owner, is_alive
from promptforge.journal.writer import RunWriter

if TYPE_CHECKING:
    from promptforge.journal.history import History

RUN_ID = re.compile(r"[0-9a-f-]+")

_EVAL_KEY = re.compile(r"eval-[0-9a-f]+:")
_SUMMARY = "SELECT number, id, name, started, status, owner, ending, caller_key FROM runs"
_INSERT = """INSERT OR IGNORE INTO runs (id, name, started, owner, checksum, header, format, file, caller_key, status)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'running')"""
_SMALL_RECORD_BYTES = 32 * 1024
_LAST_TIME = 2.5e11  # the calendar ends soon after
_MOST_RUNS = 1 << (63 - rows.ROW_BITS)


class RunSummary(Struct):
    number: int
    id: str
    name: str
    started: float  # Unix time
    status: str  # running, done, failed, waiting, interrupted or killed
    ending: dict[str, Any]  # `seconds`, `usage`, and any `error` and `cause`; empty until the run ends
    key: str | None = None  # the caller's name for it


class NewRun(Struct):
    id: str
    name: str
    file: str  # its absolute path
    spec: PackedSpec
    setup: Setup
    binding: Binding
    reused_run: str | None
    key: str | None = None


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self.owners_folder = folder, folder / "owners"
        self.database = Database(folder)
        self._owner: Owner | None = None
        self._file_hashes: dict[bytes, str] = {}  # these two are of the latest run, so that the next need not hash
        self._file_list: FileList | None = None

    def close(self) -> None:
        self.database.close()
        if self._owner:
            self._owner.close()
            self._owner = None

    def owner_name(self) -> str:
        """Stands for this journal for as long as it is open."""
        self._owner = self._owner or Owner(self.owners_folder)
        return self._owner.name

    async def create(self, run: NewRun) -> RunWriter:
        blobs, listed = BlobWriter(self._file_hashes), file_list_for(run.spec, self._file_list)
        header = encode_header(run.spec, run.setup, run.binding, run.reused_run, listed, blobs)
        self._file_hashes, self._file_list = blobs.file_hashes, listed or self._file_list
        started, file, key = time.time(), _file_key(run.file), run.key

        def insert(db: sqlite3.Connection) -> int:
            values = run.id, run.name, started, self.owner_name(), crc32(header), header, rows.FORMAT, file, key
            with transaction(db):
                cursor = db.execute(_INSERT, values)
                if not cursor.rowcount:
                    message = f"a run with the id `{run.key}` has just been started elsewhere"
                    raise PromptError("Record", message, reason=STILL_RUNNING)
                assert cursor.lastrowid
                rows.insert_blobs(db, cursor.lastrowid, blobs.unwritten)
                if listed:
                    rows.insert_file_list(db, cursor.lastrowid, listed)
            return cursor.lastrowid

        return RunWriter(self.database, await self.database.use(insert), started)

    async def claim(self, run_id: str) -> tuple[RunSummary, RunWriter]:
        """Takes over a run that nobody is running. The summary is of the run as it had stopped."""

        def take(db: sqlite3.Connection) -> tuple[RunSummary, RunWriter]:
            with transaction(db):
                run = self.named(db, run_id)
                if run.status == "running":
                    raise PromptError(
                        "Record", f"run {run.id} is still running in another process", reason=STILL_RUNNING
                    )
                update = "UPDATE runs SET status = 'running', owner = ?, ending = NULL, is_indexed = 0 WHERE number = ?"
                db.execute(update, (self.owner_name(), run.number))
                count = db.execute("SELECT count(*) FROM log WHERE key BETWEEN ? AND ?", rows.log_keys(run.number))
                return run, RunWriter(self.database, run.number, run.started, count.fetchone()[0])

        return await self.database.use(take)

    async def find(self, name: str | None) -> RunSummary:
        """By its key, its id, or the start or end of that. None means the latest."""
        return await self.database.use(lambda db: self.named(db, name))

    async def find_by_key(self, key: str) -> RunSummary | None:
        return next(iter(await self.database.use(lambda db: self.select(db, "WHERE caller_key = ?", key))), None)

    async def find_exactly(self, name: str) -> RunSummary | None:
        """By its key or its whole id."""
        found = await self.database.use(lambda db: self.select(db, "WHERE caller_key = ?1 OR id = ?1", encodable(name)))
        return next(iter(found), None)

    async def keys_from(self, prefix: str) -> dict[str, str]:
        """The id of the run for each key that starts so, oldest first."""
        query = (
            "SELECT caller_key, id FROM runs WHERE caller_key BETWEEN ? AND ? ORDER BY +number"  # by the key's index
        )
        return await self.database.use(lambda db: dict(db.execute(query, (prefix, prefix + "\U0010ffff"))))

    async def release_key(self, run_id: str) -> None:
        """The run stays, and its key is free for a new one."""
        await self.database.use(lambda db: db.execute("UPDATE runs SET caller_key = NULL WHERE id = ?", (run_id,)))

    async def latest(self, count: int, only_waiting: bool = False) -> list[RunSummary]:
        where = "WHERE status = 'waiting'" if only_waiting else ""
        return await self.database.use(lambda db: self.select(db, f"{where} ORDER BY number DESC LIMIT ?", count))

    async def latest_of(self, file: str, name: str) -> RunSummary | None:
        """The latest run of the file at this absolute path, whose program is called `name`."""
        from promptforge.journal.format1 import program_file

        key = _file_key(file)

        def search(db: sqlite3.Connection) -> RunSummary | None:
            query = "SELECT number, file, header FROM runs WHERE file = ? OR (format = 1 AND name = ?) ORDER BY 1 DESC"
            for number, stored_key, header in db.execute(query, (key, name)):
                if (stored_key or _file_key(program_file(header))) == key:
                    return self.select(db, "WHERE number = ?", number)[0]
            return None

        return await self.database.use(search)

    async def runs_of(self, file: str, count: int | None, only_waiting: bool = False) -> list[RunSummary]:
        """The latest runs of the file at this absolute path, newest first, without those that an eval made."""
        from promptforge.journal.format1 import program_file

        key = _file_key(file)

        def search(db: sqlite3.Connection) -> list[RunSummary]:
            runs = self.select(db, "WHERE file = ?", key)
            for number, header in db.execute("SELECT number, header FROM runs WHERE format = 1").fetchall():
                if _file_key(program_file(header)) == key:
                    runs += self.select(db, "WHERE number = ? AND file IS NULL", number)
            return sorted(runs, key=lambda run: -run.number)

        own = [run for run in await self.database.use(search) if not _EVAL_KEY.match(run.key or "")]
        return [run for run in own if run.status == "waiting" or not only_waiting][:count]

    async def history(self, run: RunSummary, with_files: bool = True) -> History:
        """A large record is read in another thread. For a small one, starting that would take longer than reading."""
        from promptforge.journal.reader import RunReader

        def read(db: sqlite3.Connection) -> History:
            with transaction(db, "DEFERRED"):
                return RunReader(db, run.id, run.number).history(with_files)

        def read_if_small(db: sqlite3.Connection) -> History | None:
            size = RunReader(db, run.id, run.number).size(with_files)
            return read(db) if size < _SMALL_RECORD_BYTES else None

        if small := await self.database.use(read_if_small):
            return small
        return await in_thread(self.database.use_own_connection, read)

    def select(self, db: sqlite3.Connection, clause: str, *values: object) -> list[RunSummary]:
        return [self._summary(row) for row in db.execute(f"{_SUMMARY} {clause}", values)]

    def named(self, db: sqlite3.Connection, name: str | None) -> RunSummary:
        if name is None:
            if found := self.select(db, "ORDER BY number DESC LIMIT 1"):
                return found[0]
            raise usage_error("no run has been recorded")
        if found := self.select(db, "WHERE caller_key = ?", encodable(name)):
            return found[0]
        name = name.strip().lower().encode(errors="replace").decode()
        found = self.select(db, "WHERE id = ?", name)
        if name and not found:
            by_part = "WHERE id IN (SELECT id FROM runs WHERE ?1 IN (substr(id, 1, ?2), substr(id, -?2)) LIMIT 2)"
            found = self.select(db, by_part, name, len(name))
        if len(found) > 1:
            raise usage_error(f"`{name}` fits several runs, such as {found[0].id} and {found[1].id}")
        if not found:
            hint = f"`{worded('promptforge runs', 'promptforge.runs()')}` lists them"
            raise usage_error(f"there is no recorded run `{name}`", hint)
        return found[0]

    def _summary(self, row: tuple[Any, ...]) -> RunSummary:
        match row:
            case int(number), str(run_id), str(name), float(started), str(status), str() | None as owner, ending, key:
                if RUN_ID.fullmatch(run_id) and 0 < started < _LAST_TIME and 0 < number < _MOST_RUNS:
                    if status == "running" and not is_alive(self.owners_folder, owner):
                        status = "killed"
                    key = key if isinstance(key, str) else None
                    return RunSummary(number, run_id, name, started, status, rows.decode_summary(ending), key)
        raise sqlite3.DatabaseError("a run's entry is malformed")


def _file_key(path: str) -> str:
    return path_to_text(os.path.normpath(path))
