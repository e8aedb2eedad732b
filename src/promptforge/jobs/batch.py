"""One program run for each row of a data set."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from promptforge.base.words import counted
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.reasons import OVER_BUDGET
from promptforge.contract.spec import RunSpec
from promptforge.cost.estimate import Estimate
from promptforge.jobs import identity, money
from promptforge.jobs.admission import admission_for, admission_for_temporal
from promptforge.jobs.brake import Brake
from promptforge.jobs.data import DataSet
from promptforge.jobs.keys import RowKeys
from promptforge.jobs.output.columns import results_table
from promptforge.jobs.output.formats import check_destination, is_table
from promptforge.jobs.output.table_file import TableFile
from promptforge.jobs.results import Line, Results, Source
from promptforge.jobs.row_warnings import RowWarnings
from promptforge.jobs.rows import Note, digest
from promptforge.jobs.runner import Job, OnRow, RowRuntime, RunRow, run_rows, spec_for
from promptforge.jobs.waves import noting_waves
from promptforge.redaction.secrets import secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.outputs import is_program_file
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.verdict import Verdict, data_of, verdict_on


@dataclass(frozen=True, slots=True)
class BatchSpec:
    shared: RunSpec  # what the rows have in common; its arguments are by name
    data: Path
    out: Path
    column: str | None = None
    keep_earlier: bool = False
    concurrency: int | None = None  # of rows, and of model calls
    temporal: str | None = None  # the server's address
    task_queue: str = "promptforge"
    limit: int | None = None  # only the first rows run


class Batch:
    """Making one finds the data's faults before anything is spent. Entering it takes the results file."""

    def __init__(self, spec: BatchSpec, config: Config, note: Note) -> None:
        self._spec, self._config, self._note = spec, config, note
        self._succeeded = 0
        self._secrets = secrets_of(config).without_dummies_in(*spec.shared.program.sources.values())
        if spec.out.resolve() == spec.data.resolve() or is_program_file(spec.out, spec.shared):
            raise usage_error(f"--out would replace {spec.out}, which the batch reads", "choose another name")
        if spec.temporal:
            self._admission = admission_for_temporal(spec.shared, spec.concurrency)
        else:
            self._admission = admission_for(spec.shared, config, spec.concurrency)
        self._data = DataSet(spec.data, spec.shared, spec.column, config.limits, spec.out, note)
        self._row_files = identity.RowFiles(spec.shared, self._data.rows(lambda _: True))
        if not spec.out.exists() or is_table(spec.out):  # version 0.1.0 took any name, and such a batch may go on
            check_destination(spec.out, self.row_count)
        self._table = TableFile(spec.out, self._render_table, note) if is_table(spec.out) else None
        self.results_path = self._table.results_path if self._table else spec.out  # always JSON Lines
        self._use({} if spec.temporal else identity.configured(spec.shared, config))

    async def ask_workers(self) -> None:
        """With Temporal, learns the workers' models and Plugins, so that results of others are not kept.

        Call it before entering.
        """
        if self._spec.temporal:
            from promptforge.jobs.temporal.batch_rows import workers_uses

            self._use(await workers_uses(self._spec.temporal, self._spec.task_queue, self._spec.shared, self._note))

    def _use(self, configured: identity.Uses) -> None:
        spec, self._configured = self._spec, configured
        options, uses = identity.options_digest(spec.shared), identity.shared_files(spec.shared) | configured
        self._shared_digest = digest(options, sorted(uses.items()))
        source = Source(_name_of(spec.shared.program.path), _name_of(spec.data), options, uses, spec.keep_earlier)
        self._results = Results(self.results_path, source, self._data.digests, self._row_files.digests)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._table:
                self._table.prepare()
            stack.enter_context(self._results)
            if self._table:
                self._table.start()
                stack.callback(self._table.write)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    @property
    def row_count(self) -> int:
        return min(len(self._data.digests), self._spec.limit or len(self._data.digests))

    @property
    def done_count(self) -> int:
        return self._results.count_among(self.row_count)

    async def run(self, on_row: OnRow, interruption: Interruption | None = None) -> None:
        """Runs the rows that have no success yet, and leaves the results in the order of the data.

        Raises `PromptError` if it leaves rows untried, because they would all meet the same failure.
        """
        results, brake, warnings = self._results, Brake(), RowWarnings(self._note)
        left = self.row_count - self.done_count
        lacking = filter(results.lacks, range(1, self.row_count + 1))
        keys = RowKeys(results.path, results.is_new, map(self._digest_of, lacking), results.earlier_cost)
        untried = left

        def jobs() -> Iterator[Job]:
            for number, row in self._data.rows(results.lacks):
                if number > self.row_count or brake.error or (interruption and interruption.by):
                    return
                yield Job(number, row, keys.take(self._digest_of(number)))

        def done(job: Job, line: Line) -> None:
            nonlocal untried
            untried -= 1
            line["values"] = self._secrets.mask_data(line["values"])
            if cost := line["usage"]["cost"]:
                keys.note_cost(line["run"], cost)
            results.add(job.number, line, self._row_files.digest_now(job.row))
            if line["ok"]:
                keys.spend(job.key)
                self._succeeded += 1
            warnings.notice(f"row {job.number}", line["warnings"])
            brake.notice(line, results.had_failed(job.number))
            on_row(job.number, job.row, line)

        try:
            if left:
                async with self._row_runner(keys, interruption) as run_row:
                    await run_rows(jobs(), self._spec.shared, run_row, self._admission, done)
        finally:
            keys.close(is_complete=self._succeeded == left and self.row_count == len(self._data.digests))
        results.tidy()
        if warnings.row_count > 1:
            self._note(f"{counted(warnings.row_count, 'row')} had warnings, which are in {self.results_path}.")
        if brake.error and (untried or brake.error.reason == OVER_BUDGET):
            raise brake.error

    async def verdicts(self, fail_if: str) -> dict[int, Verdict]:
        """Those other than a pass, by row. Rows that succeeded earlier count too, so a second go says the same."""
        found, warnings = {}, RowWarnings(self._note)
        for line in self._results.successes():
            verdict = await verdict_on(line["result"], fail_if, self._spec.shared.program, self._config.limits)
            if verdict.warning:
                warnings.notice(f"row {line['row']}", [verdict.warning])
            if verdict.word != "pass":
                found[line["row"]] = verdict
        return found

    async def estimate(self) -> tuple[Estimate, dict[int, PromptError]]:
        """The cost of the rows that are left, from dry runs of a sample, and those runs' failures by row.

        It needs no entering, and leaves the results as they are.
        """
        if not self._table or self._spec.out.exists():  # deleting the table starts the batch afresh
            self._results.peek()
        left = list(filter(self._results.lacks, range(1, self.row_count + 1)))
        outcomes: dict[int, Outcome] = {}
        async with Runtime(self._config) as runtime:
            for number, row in self._data.rows(money.sample_of(left).__contains__):
                spec = spec_for(row, self._spec.shared)
                outcomes[number] = Outcome(error=row.fault) if row.fault else await runtime.dry_run(spec)
        failures = {number: outcome.error for number, outcome in outcomes.items() if outcome.error}
        return money.scaled_up(list(outcomes.values()), len(left)), failures

    def _render_table(self) -> bytes:
        return results_table(self._spec.out, self._table_lines, self._data, self._secrets)

    def _table_lines(self) -> Iterator[Line]:
        """With the data's columns as they are now. Those that the file does not take may have been edited."""
        rows = self._data.rows(lambda number: not self._results.lacks(number))
        for line, (_, row) in zip(self._results.lines(), rows, strict=False):
            yield line | {"values": row.columns, "data": data_of(line.get("result"))}

    def _digest_of(self, number: int) -> int:
        """Of all that the row's result depends on."""
        files = self._row_files.digests
        return self._shared_digest ^ self._data.digests[number - 1] ^ (files[number - 1] if files else 0)

    def _row_runner(self, keys: RowKeys, interruption: Interruption | None) -> AbstractAsyncContextManager[RunRow]:
        if not self._spec.temporal:
            return self._run_here(keys, interruption)
        from promptforge.jobs.temporal.batch_rows import rows_on_workers

        spec = self._spec
        return rows_on_workers(
            self._spec.temporal, spec.task_queue, spec.shared, self._configured, keys.earlier_costs, self._note
        )

    @asynccontextmanager
    async def _run_here(self, keys: RowKeys, interruption: Interruption | None) -> AsyncIterator[RunRow]:
        shared, budget = self._spec.shared, None
        async with RowRuntime(self._config, self._spec.concurrency) as runtime:
            if shared.max_cost is not None:
                budget = await money.budget_for(shared, self._config, runtime.journal, keys)
            on_event = noting_waves(self._admission.on_event, self._note)
            yield partial(runtime.run_row, hooks=Hooks(on_event=on_event, interruption=interruption, budget=budget))


def _name_of(path: str | Path) -> str:
    return os.fsencode(os.path.basename(os.path.abspath(path))).decode(errors="replace")
