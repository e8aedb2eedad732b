"""Batches and evals in the records: each job, its rows and how it ended.

A row is known by its key and its run. A result that no longer belongs to a row of the data stays, with no row number,
so that what it cost is still counted and its key is not used again.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from promptforge.base.json import from_json, to_json
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.journal.database import STATUS, Change, Query, Row, change, marks
from promptforge.journal.journal import Journal
from promptforge.journal.rows import new_token

_GROUP_ROWS = 500  # rows are written and read this many at a time, unless they are large or slow
_GROUP_BYTES = 2 * 1024 * 1024
_GROUP_SECONDS = 1.0

_JOBS = f"SELECT id, kind, name, file, run_group, started, total, {STATUS}, notes, ending FROM jobs"
_ROW = "row_key, run, status, cost, line, data_row, sample, variant"
# As with a run, whoever has the job stores a token, and a write with any other changes nothing.
_ADD_JOB = f"""INSERT INTO jobs (claim, id, kind, run_group, name, started, file, total, status, notes, ending, owner)
    VALUES ({marks(12)}) ON CONFLICT DO NOTHING"""
_TAKE_JOB = f"UPDATE jobs SET claim = ? WHERE id = ? AND {STATUS} != 'running'"
_SAVE_JOB = """UPDATE jobs SET name = ?, started = ?, file = ?, total = ?, status = ?, notes = ?, ending = ?,
    owner = ? WHERE claim = ? AND id = ?"""
_CHECK = "SELECT claim FROM jobs WHERE claim = ? AND id = ?"
_SAVE_ROW = f"""INSERT INTO job_rows (job, {_ROW})
    SELECT id, column3, column4, column5, column6, column7, CAST(column8 AS INTEGER), column9, column10
    FROM (VALUES ({marks(10)})) AS new CROSS JOIN jobs WHERE id = column2 AND claim = column1
    ON CONFLICT (job, row_key, run) DO UPDATE SET status = excluded.status, cost = excluded.cost, line = excluded.line,
        data_row = excluded.data_row, sample = excluded.sample, variant = excluded.variant"""
_ROWS_AFTER = """FROM job_rows WHERE job = ? AND (data_row, sample, variant) > (?, ?, ?)
    ORDER BY data_row, sample, variant LIMIT ?"""
_OLD_JOBS = f"""SELECT id FROM jobs WHERE started < ? AND {STATUS} != 'running' AND NOT EXISTS (
    SELECT 1 FROM job_rows JOIN runs ON runs.id = job_rows.run WHERE job_rows.job = jobs.id)
    AND NOT EXISTS (SELECT 1 FROM runs WHERE status != 'done'
        AND caller_key > jobs.run_group || ':' AND caller_key < jobs.run_group || ';')"""


class Job(Struct):
    id: str
    kind: str  # batch or eval
    name: str
    file: str  # the real path of a batch's results, or of an eval's file
    run_group: str  # starts the key of each of its runs, before a colon
    started: float  # Unix time, of its last command
    total: int = 0  # of rows, times variants and samples
    status: str = "running"  # or interrupted, killed, or what `jobs/status.py` makes of its ending
    notes: dict[str, Any] = {}  # what the next command needs to know
    ending: dict[str, Any] = {}  # `exit_status`, `seconds`, `error`, and a batch's counts or an eval's figures

    @property
    def has_reached_its_end(self) -> bool:
        """That end may be a failure."""
        return self.status not in ("running", "interrupted", "killed") and "error" not in self.ending


class JobRow(NamedTuple):
    key: str
    run: str  # empty if it failed before its run began
    status: str  # done, failed, waiting or stopped
    cost: float
    line: bytes  # JSON, with the row's own values. Empty once its run has been removed
    number: int | None  # in the data, from 1
    sample: int = 0
    variant: int = 0


async def latest_job(journal: Journal, *, file: str = "", run_group: str = "", finished: bool = False) -> Job | None:
    """Of this file or of this group. A `finished` one has reached its end."""
    if journal.database.is_new():
        return None
    sql = f"{_JOBS} WHERE {'file' if file else 'run_group'} = ? ORDER BY started DESC LIMIT 1 OFFSET ?"

    def find(query: Query) -> Job | None:
        passed_over = 0
        while found := query(sql, file or run_group, passed_over):
            job = _job_from(found[0])
            if not finished or job.has_reached_its_end:
                return job
            passed_over += 1
        return None

    return await journal.database.use(find)


def find_job(journal: Journal, job_id: str) -> Job | None:
    """It blocks."""
    return next(iter(select_jobs(journal.database.query, "WHERE id = ?", job_id)), None)


def jobs_like(journal: Journal, job: Job, count: int, until: float) -> list[Job]:
    """The last of its kind and group that had started by that Unix time, newest first. It blocks."""
    clause = "WHERE run_group = ? AND kind = ? AND started <= ? ORDER BY started DESC LIMIT ?"
    return select_jobs(journal.database.query, clause, job.run_group, job.kind, until, count)


def select_jobs(query: Query, clause: str, *values: object) -> list[Job]:
    """`clause` follows `FROM jobs`. Only this package writes such clauses."""
    return list(map(_job_from, query(f"{_JOBS} {clause}", *values)))


def _job_from(row: Row) -> Job:
    *fields, notes, ending = row
    job = Job(*fields)
    job.notes, job.ending = from_json(notes), from_json(ending)
    return job


async def remove_old_jobs(journal: Journal, before: float) -> None:
    """Removes the jobs that started before that Unix time, are not running, and whose runs have been removed."""
    await journal.database.write(
        change(f"UPDATE jobs SET status = 'removed' WHERE id IN ({_OLD_JOBS})", before),
        change("DELETE FROM job_rows WHERE job IN (SELECT id FROM jobs WHERE status = 'removed')"),
        change("DELETE FROM jobs WHERE status = 'removed'"),
    )


class JobRecord:
    """Reads and writes one job. The first write takes the job, unless another process is running it."""

    def __init__(self, journal: Journal, job: Job) -> None:
        self.job, self.journal, self._database = job, journal, journal.database
        self._token, self._is_taken = new_token(), False
        self._unwritten: dict[tuple[str, str], JobRow] = {}  # by key and run
        self._unwritten_bytes = 0
        self._last_written = 0.0
        self._writing = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None  # so that a row is written soon even if no other follows it
        self._late_write: asyncio.Task[None] | None = None

    async def save(self) -> None:
        """Writes the job as it is now, with any rows that are waiting."""
        try:
            await self._write(saves_job=True)
        except BaseException:
            if self.job.status != "running" or not self._is_taken:  # or it would be running for as long as we are
                give_up = "UPDATE jobs SET owner = NULL WHERE claim = ? AND id = ?"
                self._database.write_eventually(change(give_up, self._token, self.job.id))
            raise

    async def add(self, row: JobRow) -> None:
        """It takes the place of any row with its key and run."""
        self._unwritten[row.key, row.run] = row
        self._unwritten_bytes += len(row.line)
        is_full = len(self._unwritten) >= _GROUP_ROWS or self._unwritten_bytes >= _GROUP_BYTES
        if is_full or time.monotonic() - self._last_written >= _GROUP_SECONDS:
            await self.flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_GROUP_SECONDS, self._start_late_write)

    def _start_late_write(self) -> None:
        async def write() -> None:
            with suppress(PromptError):  # the rows stay, and the next write meets the failure too
                await self.flush()

        self._late_write = asyncio.create_task(write())

    async def flush(self) -> None:
        await self._write(saves_job=False)

    async def _write(self, saves_job: bool) -> None:
        async with self._writing:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            rows, claim = dict(self._unwritten), (self._token, self.job.id)
            self._unwritten_bytes, self._last_written = 0, time.monotonic()
            if not rows and not saves_job:
                return
            changes = self._job_changes() if saves_job or not self._is_taken else []
            changes.append(Change(_SAVE_ROW, [(*claim, *row) for row in rows.values()]))
            if not await self._database.write(*changes, check=change(_CHECK, *claim)):
                message = f"another process has taken over this {self.job.kind}"
                raise PromptError("Record", message, hint="wait for it", reason=STILL_RUNNING)
            self._is_taken = True
            self._unwritten = {name: row for name, row in self._unwritten.items() if rows.get(name) is not row}

    def _job_changes(self) -> list[Change]:
        job, claim = self.job, (self._token, self.job.id)
        data = to_json(job.notes), to_json(job.ending)
        state = job.name, job.started, job.file, job.total, job.status, *data, self._database.owner
        taking = [change(_ADD_JOB, *claim, job.kind, job.run_group, *state), change(_TAKE_JOB, *claim)]
        return [*(() if self._is_taken else taking), change(_SAVE_JOB, *state, *claim)]

    def rows(self) -> Iterator[JobRow]:
        """Those that have a number, by row, sample and variant. It blocks, so the event loop uses `each_row`."""
        group: list[JobRow] = []
        while group := self._next_rows(group, self._database.query):
            yield from group

    async def each_row(self) -> AsyncIterator[JobRow]:
        group: list[JobRow] = []
        while group := await self._database.use(partial(self._next_rows, group)):
            for row in group:
                yield row

    def _next_rows(self, earlier: list[JobRow], query: Query) -> list[JobRow]:
        after = (earlier[-1].number, earlier[-1].sample, earlier[-1].variant) if earlier else (0, 0, 0)
        count = size = 0
        for [length] in query(f"SELECT length(line) {_ROWS_AFTER}", self.job.id, *after, _GROUP_ROWS):
            if size < _GROUP_BYTES:
                count, size = count + 1, size + length
        return [JobRow(*row) for row in query(f"SELECT {_ROW} {_ROWS_AFTER}", self.job.id, *after, count)]

    def places(self) -> list[tuple[int, int, int, str, float]]:
        """The number, sample, variant, status and cost of each of the `rows`. It blocks, as do the next four."""
        sql = """SELECT data_row, sample, variant, status, cost FROM job_rows WHERE job = ? AND data_row > 0
            ORDER BY data_row, sample, variant"""
        return self._database.query(sql, self.job.id)

    def status_counts(self) -> dict[str, int]:
        sql = "SELECT status, count(*) FROM job_rows WHERE job = ? AND data_row > 0 GROUP BY status ORDER BY status"
        return dict(self._database.query(sql, self.job.id))

    def rows_numbered(self, numbers: Sequence[int]) -> list[JobRow]:
        """With all their samples and variants."""
        return sorted(self._rows_where("data_row", numbers), key=lambda row: (row.number, row.sample, row.variant))

    def rows_with_keys(self, keys: Sequence[str]) -> list[JobRow]:
        return list(self._rows_where("row_key", keys))

    def _rows_where(self, column: str, values: Sequence[object]) -> Iterator[JobRow]:
        for at in range(0, len(values), _GROUP_ROWS):
            some = values[at : at + _GROUP_ROWS]
            sql = f"SELECT {_ROW} FROM job_rows WHERE job = ? AND {column} IN ({marks(len(some))})"
            yield from (JobRow(*row) for row in self._database.query(sql, self.job.id, *some))

    async def spent_keys(self, prefixes: Iterable[str]) -> set[str]:
        """The keys of the successes that have no row any more, and of those whose keys start with one of these."""
        sql = "SELECT row_key FROM job_rows WHERE job = ? AND status = 'done' AND data_row IS NULL"
        found = await self._database.read(sql, self.job.id)
        starts = list(prefixes)
        for at in range(0, len(starts), _GROUP_ROWS):
            some = starts[at : at + _GROUP_ROWS]
            sql = f"""SELECT row_key FROM (VALUES {", ".join(["(?)"] * len(some))}) AS starts CROSS JOIN job_rows
                WHERE job = ? AND status = 'done' AND row_key BETWEEN column1 AND column1 || '~'"""
            found += await self._database.read(sql, *some, self.job.id)
        return {key for [key] in found}

    async def costs(self) -> dict[str, float]:
        """What each run has cost, even if its record is gone or is on another machine."""
        sql = "SELECT run, max(cost) FROM job_rows WHERE job = ? AND cost > 0 GROUP BY run"
        return dict(await self._database.read(sql, self.job.id))

    async def unsettled_runs(self) -> list[str]:
        """The ids of its runs here that have no success among its rows, such as those that were killed."""
        sql = """SELECT id FROM runs WHERE caller_key > ? AND caller_key < ? AND NOT EXISTS (
            SELECT 1 FROM job_rows WHERE job = ? AND row_key = runs.caller_key AND job_rows.status = 'done')"""
        group = self.job.run_group
        return [run for [run] in await self._database.read(sql, f"{group}:", f"{group};", self.job.id)]
