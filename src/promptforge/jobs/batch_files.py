"""Keeps a batch's files and its job in step.

The JSON Lines file is the user's to edit, so the job follows it: a line that was deleted is done again, and one that
the records lack is adopted. A file that is missing or empty is written again from the job. A table is only a view of
the JSON Lines beside it: `out.csv` has `out.csv.jsonl`.
"""

import os
import time
from collections.abc import Callable
from hashlib import blake2b
from itertools import count
from pathlib import Path

from promptforge.base.json import from_json
from promptforge.base.paths import path_to_text
from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.data.rows import Note
from promptforge.jobs.released import Ledger
from promptforge.jobs.results import (
    Results,
    Source,
    StaleResultsError,
    holds_results,
    in_use,
    not_results,
    start_elsewhere,
)
from promptforge.jobs.runs import BATCH
from promptforge.jobs.status import row_status
from promptforge.jobs.tables import is_table
from promptforge.journal.jobs import Job, JobRecord, JobRow, latest_job
from promptforge.journal.journal import Journal
from promptforge.runtime.files import save_file

_REMEMBERED_TABLES = 8


class BatchFiles:
    def __init__(self, out: Path, note: Note) -> None:
        self.out, self._note = out, note
        self.table = out if is_table(out) else None
        self.lines_path = out.with_name(f"{out.name}.jsonl") if self.table else out
        for path in (out, self.lines_path):
            if path.exists() and not path.is_file():
                raise usage_error(f"{spelled('out')} takes a regular file, which {path} is not")
        self.results: Results
        self.record: JobRecord
        self._ledger: Ledger
        self._earlier_job: Job | None = None

    def paths(self) -> list[Path]:
        """All that it writes, other than hidden files."""
        copies = [path for path in self.out.parent.glob("*.edited-*") if path.name.startswith(self.out.stem)]
        return [self.out, self.lines_path, *copies]

    async def read(self, journal: Journal, source: Source, is_fresh: bool) -> None:
        """Finds the job and the rows that have a success, and changes nothing. Raises a usage error for a refusal."""
        job = self._earlier_job = await latest_job(journal, file=_job_file(self.out))
        await self._refuse_anothers_files(journal, job, is_fresh)
        self.results, self._ledger = Results(self.lines_path, source), Ledger(self.lines_path)
        if is_fresh or not await self._read_earlier_lines(JobRecord(journal, job) if job else None):
            self.results.close()
            if self.table and not is_fresh and _has_content(self.table):
                message = f"{self.table} holds results of another version of the file, its settings or its data"
                raise usage_error(message, start_elsewhere())
            self.results, self._ledger.job_id, job = Results(self.lines_path, source), None, None
        if job is None or self._ledger.job_id not in (None, job.id):
            job_id = self._ledger.job_id or f"{BATCH}-{os.urandom(8).hex()}"
            job = Job(job_id, BATCH, "", _job_file(self.out), job_id, time.time())
        job.name = f"{source.file} over {source.data}"
        self.record = JobRecord(journal, job)

    async def _refuse_anothers_files(self, journal: Journal, job: Job | None, is_fresh: bool) -> None:
        out, lines, elsewhere = self.out, self.lines_path, f"choose another {spelled('out')}"
        if job and job.status == "running":
            raise in_use(out)
        if is_fresh and _has_content(lines) and not holds_results(lines):
            raise not_results(lines, 1)
        if not self.table:
            return
        if _has_content(lines):
            other = await latest_job(journal, file=_job_file(lines))
            is_anothers = other is not None and (job is None or other.started > job.started)
            if is_anothers or (is_fresh and job is None and not out.exists()):
                raise usage_error(f"{out} would keep its results in {lines}, which holds another batch's", elsewhere)
        elif _has_content(out) and not (job or lines.exists() or holds_results(out)):
            message = f"{out} exists, and has no batch's results beside it in {lines.name}"
            raise usage_error(message, f"{elsewhere}, or delete that file")

    async def _read_earlier_lines(self, record: JobRecord | None) -> bool:
        """False if the user has removed results that could not be kept anyway, so that a new job starts."""
        # Version 0.1.0 wrote JSON Lines under any name.
        path = self.out if not _has_content(self.lines_path) and holds_results(self.out) else self.lines_path
        if _has_content(path):
            try:
                self.results.read(path)
            except StaleResultsError:
                if record is None or _has_content(self.out):
                    raise
                return False
        elif record:
            return await in_thread(self._restore_lines, record)
        return True

    def _restore_lines(self, record: JobRecord) -> bool:
        self.results.restore(row.line for row in record.rows())
        return any(self.results.numbers()) or not any(row.status == "done" for row in record.rows())

    async def start(self, is_recorded: bool, render: Callable[[], bytes]) -> None:
        """Writes the files, and makes the job's rows those of the file. `render` makes the table."""
        if self.table:
            self._keep_edited_table(self.table, render)
        self.results.tidy()
        if self._ledger.job_id:
            await self._ledger.copy_to(self.record)
        await self.update_job()
        if is_recorded or not self._ledger.job_id:
            self._ledger.path.unlink(missing_ok=True)
        if self.table:
            await self.write_table(render())

    async def update_job(self) -> None:
        results, record, is_stored = self.results, self.record, bytearray()
        await record.flush()
        async for row in record.each_row():
            assert row.number
            if not results.lacks(row.number) and results.text_of(row.number) == row.line:
                is_stored.extend(bytes(row.number - len(is_stored)))
                is_stored[row.number - 1] = True
            else:
                await record.add(row._replace(number=None))
        for number in results.numbers():
            if number > len(is_stored) or not is_stored[number - 1]:
                await record.add(self._job_row(number))
        await record.flush()

    def _job_row(self, number: int) -> JobRow:
        text = self.results.text_of(number)
        line = from_json(text)
        run, cost = line.get("run") or "", line.get("usage", {}).get("cost") or 0
        key = line["origin"].get("key") or run or f"row-{number}"  # released versions wrote no key
        return JobRow(f"{self.record.job.id}:{key}", run, row_status(line), cost, text, number)

    async def write_table(self, rendered: bytes) -> None:
        """The job remembers what it has written, which tells a table that is behind from one that was edited."""
        notes, name = self.record.job.notes, _digest_of(rendered)
        notes["tables"] = [*(earlier for earlier in notes.get("tables", []) if earlier != name), name]
        del notes["tables"][:-_REMEMBERED_TABLES]
        await self.record.save()
        try:
            save_file(self.out, rendered)
        except PromptError as error:
            if any(self.results.numbers()):
                error.hint = f"the results are safe in {self.lines_path}, and the same batch again will write the table"
            raise

    def _keep_edited_table(self, table: Path, render: Callable[[], bytes]) -> None:
        if not _has_content(table) or holds_results(table):
            return
        present = table.read_bytes()
        written = self._earlier_job.notes.get("tables", []) if self._earlier_job else []
        has_only_a_header = len(present.splitlines()) == 1 and present.rstrip().endswith(b'"error"')
        if _digest_of(present) in written or has_only_a_header:
            return
        with self.results.with_failures():  # the records may lack the job that wrote it
            if present == render():
                return
        names = (table.with_stem(f"{table.stem}.edited-{number}") for number in count(1))
        kept = next(name for name in names if not name.exists())
        save_file(kept, present)
        self._note(f"{table} may have been edited, so that version is kept as {kept}.")


def _job_file(out: Path) -> str:
    return path_to_text(os.path.realpath(out))


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _digest_of(table: bytes) -> str:
    return blake2b(table, digest_size=16).hexdigest()
