"""The one runner of jobs. A job is variants times rows times samples, and a batch has one variant and one sample.

The runner keeps the job's record, decides when each row starts, runs it here or on Temporal's workers, and stops at a
failure that every row would meet. `batch.py` and `evals/` say which rows there are and what becomes of each result.
"""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from promptforge.base.paths import readable_path
from promptforge.base.text import shortened
from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.errors import FAILED_STATUS, INTERRUPTED_STATUS, PromptError, usage_error
from promptforge.contract.reasons import NO_ACCESS, OUTAGE, OVER_BUDGET, QUOTA_SPENT, UNWRITABLE
from promptforge.contract.spec import JobSpec, RunSpec, spelled, try_again
from promptforge.cost.budget import DEFERRED_WIDTH, LIVE_WIDTH, Budget
from promptforge.jobs import identity
from promptforge.jobs.admission import Admission, admission_for, admission_for_temporal, has_own_servers
from promptforge.jobs.data.rows import Note, Row
from promptforge.jobs.parking import ParkedRows, RowParked
from promptforge.jobs.results import Line
from promptforge.jobs.runs import BATCH, RowResult, run_batch_row, run_eval_row, with_shared_permits
from promptforge.jobs.status import job_status, row_status
from promptforge.jobs.temporal.judging import Checks
from promptforge.journal.jobs import JobRecord, JobRow
from promptforge.journal.journal import Journal
from promptforge.journal.submissions import Submissions
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.rounds import require_prices
from promptforge.runtime.routes import routes_for
from promptforge.runtime.runtime import Runtime

if TYPE_CHECKING:
    from promptforge.jobs.temporal.submit import Submitter

_LASTING_OUTAGE = 5  # rows in a row, each of which has used up its attempts
_MOST_WARNINGS = 20
_LONGEST_WARNING = 500


class Task(NamedTuple):
    """One sample of one row, for one variant."""

    row: Row
    number: int  # of the row, from 1
    key: str
    sample: int = 0
    variant: int = 0

    def job_row(self, line: Line, text: bytes, cost: float | None) -> JobRow:
        """`text` is the line as it is stored."""
        return JobRow(
            self.key, line["run"] or "", row_status(line), cost or 0, text, self.number, self.sample, self.variant
        )


class RowWarnings:
    """Tells each different warning once, with the first row that has it. A table shows none of them."""

    def __init__(self, note: Note) -> None:
        self.row_count = 0  # of those that had any
        self._note = note
        self._shown: set[str] = set()

    def notice(self, row_name: str, warnings: Sequence[str]) -> None:
        self.row_count += bool(warnings)
        for warning in warnings:
            if warning not in self._shown and len(self._shown) < _MOST_WARNINGS:
                self._shown.add(warning)
                self._note(f"{row_name}: warning: {shortened(warning, _LONGEST_WARNING)}")


class Runner:
    """Making one refuses options that cannot go together. Rows run inside `connected`."""

    def __init__(
        self, kind: str, variants: Sequence[RunSpec], job: JobSpec, config: Config, hooks: Hooks, note: Note
    ) -> None:
        """`variants` hold what each one's rows have in common. `config` includes the models and Plugins of `hooks`."""
        self._kind, self._job, self._config, self._note, self._shared = kind, job, config, note, variants[0]
        if job.temporal and (hooks.plugins or any(model.function for model in hooks.models.values())):
            hint = "put them in the workers' configuration"
            raise usage_error("functions cannot be sent to Temporal's workers", hint)
        self._hooks = with_shared_permits(hooks, config, self._shared.concurrency)
        # Each variant goes at the pace of its own models.
        self._admissions = [
            admission_for_temporal(shared) if job.temporal else admission_for(shared, config) for shared in variants
        ]
        self._outages = [0] * len(variants)
        self._again = try_again()
        if job.is_fresh:  # or all would be paid for again
            self._again += f" without {spelled('is_fresh')}"
        # Rows that share replies must see each other's calls, and a number of rows that the user chose is kept to.
        shared = self._shared
        is_narrowed = shared.concurrency or config.concurrency or has_own_servers(shared, config)
        self._parks_rows = kind == BATCH and shared.is_deferred and not shared.reuse and not is_narrowed
        self._parked: ParkedRows[Task] | None = None
        self._said: dict[str, str | None] = {}  # the news of deferred calls, each with its batch
        self._delays = events.Delays()
        self._variant_hooks: list[Hooks] = []
        self._workers: Submitter | None = None
        self._runtime: Runtime
        self.journal: Journal  # which holds the job
        self.error: PromptError | None = None  # once it has one, no more rows start. Those under way end by themselves

    @asynccontextmanager
    async def connected(self, runtime: Runtime, with_workers: bool = True) -> AsyncIterator[None]:
        self._runtime, self.journal = runtime, runtime.journal
        async with AsyncExitStack() as stack:
            if not self._shared.is_recorded:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="promptforge-job-"))
                self.journal = stack.enter_context(closing(Journal(Path(folder))))
            if with_workers and (address := self._job.temporal):
                from promptforge.jobs.temporal.submit import submitter

                workers = submitter(address, self._job.task_queue, self._kind, self._note)
                self._workers = await stack.enter_async_context(workers)
            yield

    async def describe(self, shared: RunSpec) -> tuple[identity.Uses, list[str]]:
        """What the configuration gives the program where it will run, and the names of its models there."""
        if self._workers:
            answer = await self._workers.ask(shared)
            return answer.uses, answer.models
        uses_of = identity.batch_uses if self._kind == BATCH else identity.eval_uses
        return uses_of(shared, self._config), [model.name for model in routes_for(shared, self._config).models()]

    async def bound_cost(self, programs: Iterable[RunSpec], earlier_costs: Mapping[str, float]) -> None:
        """Has all rows share the budget. `earlier_costs` are by run, and count against it."""
        assert self._shared.max_cost is not None
        width = DEFERRED_WIDTH if self._shared.is_deferred else LIVE_WIDTH
        budget = Budget(self._shared.max_cost, sum(earlier_costs.values()), width)
        if self._workers:
            self._workers.budget, self._workers.earlier_costs = budget, earlier_costs
            return
        for shared in programs:
            await require_prices(routes_for(shared, self._config), self._runtime.resources.prices)
        self._hooks = self._hooks.replace(budget=budget)
        if self._parks_rows:  # a row that has yet to start again may have calls with the provider
            submissions = Submissions(self.journal.database)
            for run_id in earlier_costs:
                if await submissions.entries_of(run_id):
                    budget.hold(run_id, budget.bound)

    @asynccontextmanager
    async def recording(self, record: JobRecord) -> AsyncIterator[None]:
        """The job is running for the length of the block, which fills in its `ending`."""
        job = record.job
        job.status, job.started, job.ending = "running", time.time(), {}
        await record.save()
        try:
            yield
            job.status = job_status(job.ending)
        except BaseException as error:
            is_interrupted = not isinstance(error, Exception) or self.is_interrupted
            job.status = "interrupted" if is_interrupted else "failed"
            job.ending["exit_status"] = INTERRUPTED_STATUS if is_interrupted else FAILED_STATUS
            if isinstance(error, PromptError):
                job.ending["error"] = self._runtime.secrets(None).mask_data(error.to_json())
            raise
        finally:
            job.ending["seconds"] = time.time() - job.started
            await record.save()

    @property
    def is_interrupted(self) -> bool:
        return bool(self._hooks.interruption and self._hooks.interruption.by)

    async def run_all(self, variants: Sequence[Iterator[Task]], work: Callable[[Task], Awaitable[None]]) -> None:
        """Does the work of each variant's tasks, as many at a time as are admitted."""

        def has_stopped() -> bool:
            return bool(self.error) or self.is_interrupted

        async def run_task(task: Task, admission: Admission, size: int) -> None:
            try:
                await work(task)
            except RowParked as stop:
                assert parked
                parked.add(task, stop.batches)
            finally:  # an interruption cancels rows one by one
                admission.row_ended(size)
                if parked:
                    parked.row_ended()

        async def admit(tasks: Iterator[Task], admission: Admission) -> None:
            async for task in parked.tasks(tasks, has_stopped) if parked else _one_by_one(tasks):
                if has_stopped():
                    return
                group.create_task(run_task(task, admission, admission.row_started(task.row)))
                await admission.wait_for_room()

        followers = [self._follower(admission) for admission in self._admissions]
        parked = self._parked = ParkedRows[Task](followers[0], self._hooks.budget) if self._parks_rows else None
        self._variant_hooks = [self._hooks.replace(on_event=follower, parking=parked) for follower in followers]
        try:
            async with asyncio.TaskGroup() as group:
                for tasks, admission in zip(variants, self._admissions, strict=True):
                    group.create_task(admit(tasks, admission))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            if parked:
                parked.close()

    async def run(
        self, spec: RunSpec, uses: identity.Uses, checks: Checks | None, variant: int = 0, had_failed: bool = False
    ) -> RowResult:
        """One run of a variant, or of a judge of it. `uses` are those that `describe` gave."""
        if self._workers:
            result = await self._workers.run(spec, uses, checks)
        else:
            run_row = run_batch_row if self._kind == BATCH else run_eval_row
            result = await run_row(self._runtime, spec, self._variant_hooks[variant])
        if self._parked:
            self._parked.raise_if_parked(result.line["run"])
        self._stop_if_all_would_fail(result.line, variant, had_failed)
        return result

    def _stop_if_all_would_fail(self, line: Line, variant: int, had_failed: bool) -> None:
        """A row that failed last time too may be what upsets the server, so it is no sign of an outage."""
        reason = None if line["ok"] else line["error"].get("reason")
        if reason != OUTAGE:
            self._outages[variant] = 0
        elif not had_failed:
            self._outages[variant] += 1
        is_lasting = (
            reason in (NO_ACCESS, QUOTA_SPENT, OVER_BUDGET, UNWRITABLE) or self._outages[variant] >= _LASTING_OUTAGE
        )
        if is_lasting and not self.error:
            cause = line["error"]
            hint = ", then ".join(part for part in (cause["hint"], f"{self._again} to go on") if part)
            message = f"the {self._kind} has stopped: {cause['message']}"
            self.error = PromptError(cause["kind"], message, detail=cause["detail"], hint=hint, reason=reason)

    def _follower(self, admission: Admission) -> events.Emit:
        """Every deferred row hears the news of its wave, and every delayed row the cause. Each is noted once."""

        def on_event(event: events.Event) -> None:
            if type(event) is events.Deferred and event.text not in self._said:
                self._note(event.text)
                if event.batch and not any(self._said.values()):
                    self._note(f"After a stop, {self._again} to collect the replies.")
                self._said[event.text] = event.batch
            elif type(event) is events.Delayed and self._delays.is_news(event):
                if self._hooks.on_event:
                    self._hooks.on_event(event)
                else:
                    self._note(event.text)
            admission.on_event(event)

        return on_event


async def _one_by_one(tasks: Iterator[Task]) -> AsyncIterator[Task]:
    for task in tasks:
        yield task


def name_of(path: str | Path) -> str:
    return readable_path(os.path.basename(os.path.abspath(path)))
