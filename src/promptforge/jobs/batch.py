"""One program run for each row of a data set."""

from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.words import counted
from promptforge.config.settings import Config
from promptforge.contract.errors import FAILED_STATUS, VERDICT_STATUS, PromptError, usage_error
from promptforge.contract.spec import JobSpec, RunSpec, spelled, worded
from promptforge.cost.estimate import Estimate
from promptforge.cost.usage import Totals
from promptforge.jobs import identity
from promptforge.jobs.batch_files import BatchFiles
from promptforge.jobs.data import DataSet
from promptforge.jobs.data.rows import Note, repeated_among
from promptforge.jobs.results import Line, Source, locked
from promptforge.jobs.runner import RowWarnings, Runner, Task, name_of
from promptforge.jobs.runs import BATCH, failure, spec_for
from promptforge.jobs.status import row_status
from promptforge.jobs.tables import check_destination, is_table, results_table
from promptforge.jobs.temporal.judging import JUDGED, JUDGED_MASKED, Checks, workers_verdict
from promptforge.redaction.secrets import MASK, secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outcome import Outcome, known_cost
from promptforge.runtime.outputs import is_program_file
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.verdict import Verdict, check_fail_if, data_of, verdict_on

OnRow = Callable[[Task, Line], Awaitable[None]]

_SAMPLED_ROWS = 200  # in an estimate


@dataclass(slots=True)
class BatchSummary:
    """How far a command has got. Rows are numbered from 1."""

    rows: int
    earlier: int = 0  # those that had succeeded before it
    succeeded: int = 0
    failed: int = 0  # with those that are waiting, and without those that the budget stopped
    waiting: dict[int, str] = field(default_factory=dict)  # the run of each row that waits for an answer
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # those other than a pass
    usage: Totals = field(default_factory=Totals)

    @property
    def left(self) -> int:
        return self.rows - self.earlier - self.succeeded - self.failed

    @property
    def exit_status(self) -> int:
        if self.failed or any(verdict.error for verdict in self.verdicts.values()):
            return FAILED_STATUS
        return VERDICT_STATUS if self.verdicts else 0

    def count(self, number: int, line: Line) -> None:
        self.usage.add(line["usage"])
        if line["ok"]:
            self.succeeded += 1
        elif row_status(line) != "stopped":
            self.failed += 1
        if "waiting" in line:
            self.waiting[number] = line["run"]

    def to_json(self) -> dict[str, Any]:
        counts = {"rows": self.rows, "earlier": self.earlier, "succeeded": self.succeeded, "failed": self.failed}
        counts["waiting"] = len(self.waiting)
        verdicts = {str(number): verdict.word for number, verdict in self.verdicts.items()}
        return counts | {"verdicts": verdicts, "usage": self.usage.to_json(), "exit_status": self.exit_status}


class Batch:
    """Making one finds the data's faults before anything is spent. It runs inside `opened`."""

    def __init__(self, shared: RunSpec, data: Path, job: JobSpec, config: Config, hooks: Hooks, note: Note) -> None:
        """`shared` is what the rows have in common. `config` includes the models and Plugins of `hooks`."""
        assert job.out
        self._job, self._config, self._hooks, self._note, self._fail_if = job, config, hooks, note, shared.fail_if
        if shared.fail_if is not None:
            check_fail_if(shared.fail_if, shared.program)
        if job.out.resolve() == data.resolve() or is_program_file(job.out, shared):
            raise usage_error(f"{spelled('out')} would replace {job.out}, which the batch reads", "choose another name")
        if shared.skipped_files:
            note(shared.skipped_files)
        self._shared = shared = msgspec.structs.replace(
            shared, arguments=shared.arguments or {}, fail_if=None, skipped_files=None, warns_of_findings=False
        )
        self._secrets = secrets_of(config).without_dummies_in(*shared.program.sources.values()).for_results()
        self._checks = Checks()
        self._checks.add_fail_if(self._fail_if, self._secrets)
        self._runner = Runner(BATCH, [shared], job, config, hooks, note)
        self._data = DataSet(data, shared, job.column, config.limits, job.out, note, job.file_column)
        self.summary = BatchSummary(min(len(self._data.digests), job.limit or len(self._data.digests)))
        if not job.out.exists() or is_table(job.out):  # version 0.1.0 took any name, and such a batch may go on
            check_destination(job.out, self.summary.rows)
        self._files = BatchFiles(job.out, note)
        self._row_files = identity.RowFiles(shared, self._data.rows(lambda _: True))
        self._row_folders = identity.RowFolders(shared, self._data.rows(lambda _: True))
        self._folders_at_start = self._folders_now()
        self._warnings, self._verdict_warnings = RowWarnings(note), RowWarnings(note)
        self._runtime: Runtime
        self._uses: identity.Uses  # from the configuration of wherever the rows run

    @asynccontextmanager
    async def opened(self, runtime: Runtime) -> AsyncIterator[None]:
        """Takes the results, or refuses them. However the block ends, the files and the job are brought up to date."""
        files, self._runtime = self._files, runtime
        async with self._runner.connected(runtime):
            self._uses, _ = await self._runner.describe(self._shared)
            with locked(files.lines_path):
                await self._read_earlier_results()
                with closing(files.results):
                    files.record.job.total = self.summary.rows
                    async with self._runner.recording(files.record):
                        await files.start(self._shared.is_recorded, self._render_table)
                        try:
                            yield
                        finally:
                            files.record.job.ending = self.summary.to_json()
                            await self._write_files()

    async def run(self, on_row: OnRow) -> None:
        """Runs the rows that have no success yet.

        Raises `PromptError` if it leaves rows untried, because they would all meet the same failure.
        """
        runner, summary = self._runner, self.summary

        async def work(task: Task) -> None:
            await on_row(task, await self._run_row(task))

        await self._judge_earlier_rows()
        if summary.left:
            if self._shared.max_cost is not None:
                await runner.bound_cost([self._shared], await self._earlier_costs())
            await runner.run_all([await self._tasks()], work)
        summary.verdicts = dict(sorted(summary.verdicts.items()))
        if (warned := self._warnings.row_count) > 1:
            self._note(f"{counted(warned, 'row')} had warnings, which are in {self._files.lines_path}.")
        if runner.error and summary.left:
            raise runner.error

    async def estimate(self, runtime: Runtime) -> tuple[Estimate, dict[int, PromptError]]:
        """The cost of the rows that are left, from dry runs of a sample, and those runs' failures by row.

        It needs no opening, and leaves the results as they are.
        """
        self._uses = {} if self._job.temporal else identity.batch_uses(self._shared, self._config)
        async with self._runner.connected(runtime, with_workers=False):
            await self._read_earlier_results()
        self._files.results.close()
        left, total, failures = self._numbers_left(), Estimate(), {}
        sample = _evenly_spaced(left)
        for number, row in self._data.rows(sample.__contains__):
            spec = spec_for(row, self._shared)
            outcome = Outcome(error=row.fault) if row.fault else await runtime.dry_run(spec, self._hooks)
            if outcome.error:
                failures[number] = outcome.error
            if outcome.estimate:
                total.add(outcome.estimate, len(left) / len(sample))
                if outcome.estimate.indexing and not row.file:  # all the rows share one index
                    total.add(outcome.estimate.indexing, (1 - len(left)) / len(sample))
        return total, failures

    async def _read_earlier_results(self) -> None:
        shared, data = self._shared, self._data
        source = Source(
            name_of(shared.program.path),
            name_of(data.path),
            identity.options_digest(shared),
            identity.shared_files(shared) | self._uses,
            data.digests,
            self._row_files.digests,
            self._folders_at_start,
            self._job.keeps_earlier,
            shared.is_recorded,
            data.documents,
        )
        await self._files.read(self._runner.journal, source, self._job.is_fresh)
        self.summary.earlier = self._files.results.count_among(self.summary.rows)
        self._note_repeated_rows()

    def _note_repeated_rows(self) -> None:
        digests = sorted(self._data.digests[number - 1] for number in self._numbers_left())
        repeats = sum(first == second for first, second in pairwise(digests))
        if repeats and self._shared.program.roles and not self._shared.reuse:
            reuse = worded("--reuse any", '`reuse="any"`')
            self._note(f"The data has {counted(repeats, 'repeated row')}. To pay once for equal rows, pass {reuse}.")

    def _numbers_left(self) -> Sequence[int]:
        return array("L", filter(self._files.results.lacks, range(1, self.summary.rows + 1)))

    async def _tasks(self) -> Iterator[Task]:
        """A key is the job's id, a digest of all that the row depends on, and a number that tells equal rows apart.

        The key of a success is spent, so a row whose line has been deleted gets the next number, and so a new run.
        """
        record, files = self._files.record, self._row_files.digests
        shared_digest = identity.shared_digest(self._shared, identity.without_addresses(self._uses))

        def stem_of(number: int) -> str:
            row_digest = shared_digest ^ self._data.digests[number - 1] ^ (files[number - 1] if files else 0)
            return f"{record.job.id}:{row_digest:016x}-"

        repeated = repeated_among(self._data.digests)
        numbers = (number for number, row_digest in enumerate(self._data.digests, 1) if row_digest in repeated)
        next_numbers = dict.fromkeys(map(stem_of, numbers), 0)
        spent = await record.spent_keys(next_numbers)

        def key_for(stem: str) -> str:
            number = next(number for number in count(next_numbers.get(stem, 0)) if f"{stem}{number}" not in spent)
            if stem in next_numbers:
                next_numbers[stem] = number + 1
            return f"{stem}{number}"

        rows = self._data.rows(lambda number: number <= self.summary.rows and self._files.results.lacks(number))
        return (Task(row, number, key_for(stem_of(number))) for number, row in rows)

    async def _run_row(self, task: Task) -> Line:
        row, results = task.row, self._files.results
        if row.fault:
            result = failure(row.fault)
        else:
            spec = spec_for(row, self._shared, task.key)
            result = await self._runner.run(spec, self._uses, self._checks, had_failed=results.had_failed(task.number))
        line = result.line | {"values": self._secrets.mask_data(row.columns)}
        if row.file:
            line = {"file": row.file} | line
        text = results.add(task.number, task.key, line, self._row_files.digest_now(row))
        self.summary.count(task.number, line)
        await self._files.record.add(task.job_row(line, text, line["usage"]["cost"]))
        self._warnings.notice(f"row {task.number}", line["warnings"])
        if line["ok"] and result.exact is not None:
            await self._judge(task.number, result.exact, line)
        return line

    async def _judge_earlier_rows(self) -> None:
        """Rows that succeeded earlier count too, so a second go says the same."""
        if self._fail_if is None:
            return
        journal = self._runtime.journal
        for line in self._files.results.lines():
            exact = line["result"]
            if MASK in exact and self._shared.is_recorded and line.get("run"):
                with suppress(PromptError):  # its record has been removed, or is on another machine
                    exact = (await journal.history(await journal.find(line["run"]), with_files=False)).result or exact
            await self._judge(line["row"], exact, line)

    async def _judge(self, number: int, result: str, line: Line) -> None:
        if self._fail_if is None:
            return
        if not (verdict := workers_verdict(line, self._fail_if)):
            verdict = await verdict_on(result, self._fail_if, self._shared.program, self._config.limits)
            if JUDGED in line and result == line["result"]:
                self._verdict_warnings.notice(f"row {number}", [JUDGED_MASKED])
        if verdict.warning:
            self._verdict_warnings.notice(f"row {number}", [verdict.warning])
        if verdict.error:
            verdict.error.message = self._secrets.mask(verdict.error.message)
        if verdict.word != "pass":
            self.summary.verdicts[number] = verdict

    async def _earlier_costs(self) -> dict[str, float]:
        """By run. A run's own record knows more than the job of a row that was killed, or resumed since."""
        journal, costs = self._runner.journal, await self._files.record.costs()
        for run_id in await self._files.record.unsettled_runs():
            run = await journal.find(run_id)
            cost = run.ending.get("usage", {}).get("cost")  # a killed run has no ending
            costs[run_id] = known_cost((await journal.history(run, with_files=False)).calls) if cost is None else cost
        return costs | {"dropped": self._files.results.dropped_cost}

    async def _write_files(self) -> None:
        files, folders_now = self._files, self._folders_now()
        if folders_now == self._folders_at_start:
            files.results.tidy()
        else:
            files.results.tidy(folders_now)
            await files.update_job()
        if files.table:
            await files.write_table(self._render_table())

    def _folders_now(self) -> "array[int]":
        own_files = [*self._files.paths(), self._data.path, Path(self._shared.program.path)]
        return self._row_folders.digests_now(own_files)

    def _render_table(self) -> bytes:
        return results_table(self._files.out, self._table_lines, self._data, self._secrets)

    def _table_lines(self) -> Iterator[Line]:
        """With the data's columns as they are now. Those that the file does not take may have been edited."""
        results = self._files.results
        rows = self._data.rows(lambda number: not results.lacks(number))
        for line, (_, row) in zip(results.lines(), rows, strict=False):
            yield line | {"values": row.columns, "data": line.get("data") or data_of(line.get("result"))}


def _evenly_spaced(numbers: Sequence[int]) -> set[int]:
    """A sample that suits data which is sorted."""
    size = min(len(numbers), _SAMPLED_ROWS)
    return {numbers[index * len(numbers) // size] for index in range(size)}
