"""Batches and evals in the records: each job, its rows and how it ended.

A row is known by its key and its run. A result that no longer belongs to a row of the data stays, with no row number,
so that what it cost is still counted and its key is not used again.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from promptforge.base.json import from_json, to_json
from promptforge.journal.database import transaction
from promptforge.journal.journal import Journal
from promptforge.journal.owners import is_alive

_GROUP_ROWS = 500  # rows are written and read this many at a time, unless they are large or slow
_GROUP_BYTES = 2 * 1024 * 1024
_GROUP_SECONDS = 1.0

_JOB = "id, kind, name, file, run_group, started, total, status, notes, ending"
_ROW = "row_key, run, status, cost, line, data_row, sample, variant"
_SAVE_JOB = f"""INSERT INTO jobs ({_JOB}, owner) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET name = excluded.name, file = excluded.file, total = excluded.total,
        status = excluded.status, notes = excluded.notes, ending = excluded.ending, owner = excluded.owner"""
_SAVE_ROW = f"""INSERT INTO job_rows (job, {_ROW}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (job, row_key, run) DO UPDATE SET status = excluded.status, cost = excluded.cost, line = excluded.line,
        data_row = excluded.data_row, sample = excluded.sample, variant = excluded.variant"""
_ROWS_AFTER = f"""SELECT {_ROW} FROM job_rows WHERE job = ? AND (data_row, sample, variant) > (?, ?, ?)
    ORDER BY data_row, sample, variant LIMIT {_GROUP_ROWS}"""
_OLD_JOBS = """SELECT id, status, owner FROM jobs WHERE started < ? AND NOT EXISTS (
    SELECT 1 FROM job_rows JOIN runs ON runs.id = job_rows.run WHERE job_rows.job = jobs.id)
    AND NOT EXISTS (SELECT 1 FROM runs WHERE status != 'done'
        AND caller_key > jobs.run_group || ':' AND caller_key < jobs.run_group || ';')"""


class Job(Struct):
    id: str
    kind: str  # batch or eval
    name: str
    file: str  # the real path of a batch's results, or of an eval's file
    run_group: str  # starts the key of each of its runs, before a colon
    started: float  # Unix time
    total: int = 0  # of rows, times variants and samples
    status: str = "running"  # or done, failed, interrupted or killed
    notes: dict[str, Any] = {}  # what the next command needs to know
    ending: dict[str, Any] = {}  # `exit_status`, `error`, and a batch's counts or an eval's figures


class JobRow(NamedTuple):
    key: str
    run: str  # empty if it failed before its run began
    status: str  # done, failed or waiting
    cost: float
    line: bytes  # JSON, with the row's own values. Empty once its run has been removed
    number: int | None  # in the data, from 1
    sample: int = 0
    variant: int = 0


async def latest_job(journal: Journal, *, file: str = "", run_group: str = "", finished: bool = False) -> Job | None:
    """Of this file or of this group. A `finished` one has reached its end, though that may be a failure."""
    if not journal.database.path.exists():
        return None
    query = f"SELECT {_JOB}, owner FROM jobs WHERE {'file' if file else 'run_group'} = ? ORDER BY started DESC"

    def find(db: sqlite3.Connection) -> Job | None:
        for *fields, notes, ending, owner in db.execute(query, (file or run_group,)):
            job = Job(*fields)
            job.notes, job.ending = from_json(notes), from_json(ending)
            if job.status == "running" and not is_alive(journal.owners_folder, owner):
                job.status = "killed"
            if not finished or (job.status in ("done", "failed") and "error" not in job.ending):
                return job
        return None

    return await journal.database.use(find)


def forget_result(db: sqlite3.Connection, run_id: str) -> None:
    """The text of a run that is removed goes from the jobs too. Its key and its cost stay."""
    db.execute("UPDATE job_rows SET line = ? WHERE run = ?", (b"", run_id))


async def remove_old_jobs(journal: Journal, before: float) -> None:
    """Removes the jobs that started before that Unix time, are not running, and whose runs have been removed."""

    def remove(db: sqlite3.Connection) -> None:
        with transaction(db):
            for job_id, status, owner in db.execute(_OLD_JOBS, (before,)).fetchall():
                if status != "running" or not is_alive(journal.owners_folder, owner):
                    db.execute("DELETE FROM job_rows WHERE job = ?", (job_id,))
                    db.execute("DELETE FROM jobs WHERE id = ?", (job_id,))

    await journal.database.use(remove)


class JobRecord:
    """Reads and writes one job."""

    def __init__(self, journal: Journal, job: Job) -> None:
        self.job, self._journal, self._database = job, journal, journal.database
        self._unwritten: list[JobRow] = []
        self._unwritten_bytes = 0
        self._last_written = 0.0

    async def save(self) -> None:
        """Writes the job as it is now, after any rows that are waiting."""
        await self.flush()
        job = self.job
        fields = job.id, job.kind, job.name, job.file, job.run_group, job.started, job.total, job.status
        values = *fields, to_json(job.notes), to_json(job.ending), self._journal.owner_name()
        await self._database.use(lambda db: db.execute(_SAVE_JOB, values))

    async def add(self, row: JobRow) -> None:
        """It takes the place of any row with its key and run."""
        self._unwritten.append(row)
        self._unwritten_bytes += len(row.line)
        is_full = len(self._unwritten) >= _GROUP_ROWS or self._unwritten_bytes >= _GROUP_BYTES
        if is_full or time.monotonic() - self._last_written >= _GROUP_SECONDS:
            await self.flush()

    async def flush(self) -> None:
        await self._database.use(self._write_rows)

    def _write_rows(self, db: sqlite3.Connection) -> None:
        if self._unwritten:
            with transaction(db):
                db.executemany(_SAVE_ROW, ((self.job.id, *row) for row in self._unwritten))
        self._unwritten, self._unwritten_bytes, self._last_written = [], 0, time.monotonic()

    def rows(self) -> Iterator[JobRow]:
        """Those that have a number, by row, sample and variant. Any thread may read them."""
        after = 0, 0, 0
        while group := self._database.use_own_connection(partial(self._rows_after, after)):
            yield from group
            after = group[-1].number or 0, group[-1].sample, group[-1].variant

    def _rows_after(self, after: Iterable[int], db: sqlite3.Connection) -> list[JobRow]:
        group, size = [], 0
        for values in db.execute(_ROWS_AFTER, (self.job.id, *after)):
            group.append(JobRow(*values))
            if (size := size + len(group[-1].line)) >= _GROUP_BYTES:
                break
        return group

    async def spent_keys(self, prefixes: Iterable[str]) -> set[str]:
        """The keys of the successes that have no row any more, and of those whose keys start with one of these."""
        successes = "SELECT row_key FROM job_rows WHERE job = ? AND status = 'done' AND "

        def read(db: sqlite3.Connection) -> set[str]:
            keys = {key for [key] in db.execute(successes + "data_row IS NULL", (self.job.id,))}
            for prefix in prefixes:
                bounds = self.job.id, prefix, prefix + "~"
                keys.update(key for [key] in db.execute(successes + "row_key BETWEEN ? AND ?", bounds))
            return keys

        return await self._database.use(read)

    async def costs(self) -> dict[str, float]:
        """What each run has cost, even if its record is gone or is on another machine."""
        query = "SELECT run, max(cost) FROM job_rows WHERE job = ? AND cost > 0 GROUP BY run"
        return await self._database.use(lambda db: dict(db.execute(query, (self.job.id,))))

    async def unsettled_runs(self) -> list[str]:
        """The ids of its runs here that have no success among its rows, such as those that were killed."""
        query = """SELECT id FROM runs WHERE caller_key > ? AND caller_key < ? AND NOT EXISTS (
            SELECT 1 FROM job_rows WHERE job = ? AND row_key = runs.caller_key AND job_rows.status = 'done')"""
        values = f"{self.job.run_group}:", f"{self.job.run_group};", self.job.id
        return await self._database.use(lambda db: [run for [run] in db.execute(query, values)])
