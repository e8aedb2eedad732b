"""The recorded runs of one user: adding, finding and reading them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from promptforge.base.json import encodable
from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.contract.spec import worded
from promptforge.journal import rows
from promptforge.journal.creation import Creator, NewRun
from promptforge.journal.database import STATUS, Database, Query, Row, change
from promptforge.journal.owners import Owners
from promptforge.journal.sqlite import SqliteDatabase
from promptforge.journal.writer import RunWriter

if TYPE_CHECKING:
    from promptforge.journal.history import History
    from promptforge.journal.reader import RunReader

RUN_ID = re.compile(r"[0-9a-f-]+")

_EVAL_KEY = re.compile(r"(?:eval|tuning)-[0-9a-f]+:")
_COLUMNS = f"number, id, name, started, {STATUS}, ending, caller_key, claim"
_BY_KEY = f"SELECT column1, {_COLUMNS} FROM (VALUES (?)) AS wanted JOIN runs ON caller_key = column1"
# It holds only if the run is still as it was found.
_TAKE = f"""UPDATE runs SET status = 'running', owner = ?, claim = ?, ending = NULL, is_indexed = 0
    WHERE id = ? AND claim = ? AND {STATUS} = ?"""
_ROW_COUNT = f"""SELECT claim, (SELECT count(*) FROM log
    WHERE key >= (number << {rows.ROW_BITS}) AND key < ((number + 1) << {rows.ROW_BITS})) {rows.if_claimed(0)}"""
_BY_PART = """WHERE id IN (
    SELECT id FROM runs WHERE ? IN (substr(id, 1, ?), substr(id, length(id) + 1 - ?)) LIMIT 2)"""
_FORMAT_1_HEADERS = """SELECT number, header FROM runs WHERE format = 1 AND file IS NULL AND ? IN ('', name)
    ORDER BY number DESC"""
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
    claim: int = 0  # the token of whoever had it last


class Journal:
    def __init__(self, folder: Path, find_address: Callable[[], str | None] = lambda: None) -> None:
        """`find_address` gives that of a PostgreSQL database, or None for a file in `folder`, on first use."""
        self.folder, self.owners = folder, Owners(folder / "owners")
        self._find_address = find_address
        self._database: Database | None = None

    @property
    def database(self) -> Database:
        if not self._database:
            if address := self._find_address():
                from promptforge.journal.postgres import PostgresDatabase

                self._database = PostgresDatabase(address)
            else:
                self._database = SqliteDatabase(self.folder, self.owners)
        return self._database

    def close(self) -> None:
        if self._database:
            self._database.close()
        self.owners.close()

    async def wait_closed(self) -> None:
        if self._database:
            await self._database.wait_closed()

    @cached_property
    def _creator(self) -> Creator:
        return Creator(self.database)

    async def create(self, run: NewRun) -> RunWriter:
        return await self._creator.create(run)

    async def claim(self, run_id: str) -> tuple[RunSummary, RunWriter]:
        """Takes over a run that nobody is running. The summary is of the run as it had stopped."""
        run, database = await self.find(run_id), self.database
        if run.status != "running":
            claim = rows.Claim(rows.new_token(), run.id)
            take = change(_TAKE, database.owner, claim.token, run.id, run.claim, run.status)
            try:
                taken = await database.write(take, check=change(_ROW_COUNT, *claim))
            except BaseException:
                database.write_eventually(claim.give_back(run.status, run.ending))
                raise
            if taken:
                return run, RunWriter(database, claim, run.started, taken[1])
        raise PromptError("Record", f"run {run.id} is still running in another process", reason=STILL_RUNNING)

    async def find(self, name: str | None) -> RunSummary:
        """By its key, its id, or the start or end of that. None means the latest."""
        return await self.database.use(partial(self._named, name))

    def find_in_thread(self, name: str) -> RunSummary:
        """As `find`, but it blocks."""
        return self._named(name, self.database.query)

    async def find_by_key(self, key: str) -> RunSummary | None:
        found = await self.database.look_up(change(_BY_KEY, key))
        return self._summary(found[1:]) if found else None

    async def find_exactly(self, name: str) -> RunSummary | None:
        """By its key or its whole id."""
        name = encodable(name)
        return next(iter(await self.runs("WHERE caller_key = ? OR id = ?", name, name)), None)

    async def keys_from(self, prefix: str) -> dict[str, str]:
        """The id of the run for each key that starts so, oldest first."""
        sql = "SELECT caller_key, id FROM runs WHERE caller_key BETWEEN ? AND ? ORDER BY +number"  # by the key's index
        return dict(await self.database.read(sql, prefix, prefix + "\U0010ffff"))

    async def release_key(self, run_id: str) -> None:
        """The run stays, and its key is free for a new one, unless somebody has resumed it."""
        sql = f"UPDATE runs SET caller_key = NULL WHERE id = ? AND {STATUS} != 'running'"
        await self.database.write(change(sql, run_id))

    async def latest(self, count: int, only_waiting: bool = False) -> list[RunSummary]:
        """A negative count means all."""
        where = "WHERE status = 'waiting'" if only_waiting else ""
        limit = count if 0 <= count < _MOST_RUNS else _MOST_RUNS
        return await self.runs(f"{where} ORDER BY number DESC LIMIT ?", limit)

    async def latest_of(self, file: str, name: str) -> RunSummary | None:
        """The latest run of the file at this absolute path, whose program is called `name`."""
        found = await self.runs("WHERE file = ? ORDER BY number DESC LIMIT 1", rows.file_key(file))
        return next(iter(found or await self._format1_runs_of(file, name)), None)

    async def runs_of(self, file: str, count: int | None, only_waiting: bool = False) -> list[RunSummary]:
        """The latest runs of the file at this absolute path, newest first, without those that an eval made."""
        runs = await self.runs("WHERE file = ? ORDER BY number DESC", rows.file_key(file))
        own = [run for run in runs + await self._format1_runs_of(file) if not _EVAL_KEY.match(run.key or "")]
        return [run for run in own if run.status == "waiting" or not only_waiting][:count]

    async def _format1_runs_of(self, file: str, name: str = "") -> list[RunSummary]:
        """Newest first. Only their headers name their files, and they are older than all other runs."""
        from promptforge.journal.format1 import program_file

        def search(query: Query) -> list[RunSummary]:
            headers, key = query(_FORMAT_1_HEADERS, name), rows.file_key(file)
            numbers = [number for number, header in headers if rows.file_key(program_file(header)) == key]
            return [run for number in numbers for run in self.select(query, "WHERE number = ?", number)]

        return await self.database.use(search)

    async def history(self, run: RunSummary, with_files: bool = True) -> History:
        """A large record is read in another thread. For a small one, starting that would take longer than reading."""
        from promptforge.journal.reader import RunReader

        database = self.database

        def read_if_quick(query: Query) -> History | None:
            reader = RunReader(query, run.id, run.number)
            is_quick = database.is_shared or reader.size(with_files) < _SMALL_RECORD_BYTES  # that has its own threads
            return reader.history(with_files) if is_quick else None

        if history := await database.use(read_if_quick):
            return history
        return await in_thread(self.reader(run.id, run.number).history, with_files)

    def reader(self, run_id: str, number: int) -> RunReader:
        """For following a run as it goes on. Its calls block, and so do those of its history: use them in a thread."""
        from promptforge.journal.reader import RunReader

        return RunReader(self.database.query, run_id, number)

    async def runs(self, clause: str, *values: object) -> list[RunSummary]:
        """`clause` follows `FROM runs`. Only this package writes such clauses."""
        return await self.database.use(lambda query: self.select(query, clause, *values))

    def select(self, query: Query, clause: str, *values: object) -> list[RunSummary]:
        return [self._summary(row) for row in query(f"SELECT {_COLUMNS} FROM runs {clause}", *values)]

    def _named(self, name: str | None, query: Query) -> RunSummary:
        if name is None:
            if found := self.select(query, "ORDER BY number DESC LIMIT 1"):
                return found[0]
            raise usage_error("no run has been recorded")
        key, name = encodable(name), name.strip().lower().encode(errors="replace").decode()
        if found := self.select(query, "WHERE caller_key = ? OR id = ?", key, name):
            return next((run for run in found if run.key == key), found[0])
        if name:
            found = self.select(query, _BY_PART, name, len(name), len(name))
        if len(found) > 1:
            raise usage_error(f"`{name}` fits several runs, such as {found[0].id} and {found[1].id}")
        if not found:
            hint = f"`{worded('promptforge runs', 'promptforge.runs()')}` lists them"
            raise usage_error(f"there is no recorded run `{name}`", hint)
        return found[0]

    def _summary(self, row: Row) -> RunSummary:
        match row:
            case int(number), str(run_id), str(name), float(started), str(status), ending, key, int(claim):
                if RUN_ID.fullmatch(run_id) and 0 < started < _LAST_TIME and 0 < number < _MOST_RUNS:
                    key = key if isinstance(key, str) else None
                    return RunSummary(number, run_id, name, started, status, rows.decode_summary(ending), key, claim)
        raise self.database.damaged("a run's entry is malformed")
