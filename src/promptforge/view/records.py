"""The viewer's hold on the records: the list, the jobs, and the runs that were opened last."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

from promptforge.base.threads import in_thread
from promptforge.contract.errors import usage_error
from promptforge.journal.jobs import JobRecord, find_job
from promptforge.journal.journal import RunSummary
from promptforge.journal.reader import RunReader
from promptforge.reports.recorded import RecordedRun, read_run
from promptforge.reports.trace import Trace
from promptforge.runtime.runtime import Runtime
from promptforge.view.blocks import Block
from promptforge.view.eval_view import EvalView, exchanges_of
from promptforge.view.job_summary import report_of
from promptforge.view.job_view import JobView
from promptforge.view.run_list import RunList
from promptforge.view.run_view import RunView

T = TypeVar("T")

_MOST_OPEN = 4
_NO_STORE = "the store, which this record does not hold; `promptforge runs show` works it out"


class Records:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._open: OrderedDict[str, tuple[RunView, RunReader]] = OrderedDict()  # by id, the latest last
        self.run_list = RunList(runtime.journal, runtime.secrets(None))
        self.job_view = JobView(runtime.journal, self.run_list)

    async def use(self, work: Callable[[], T]) -> T:
        """Whatever reads a view goes through this, which runs one thing at a time off the loop."""

        def alone() -> T:
            with self._lock:
                return work()

        return await in_thread(alone)

    async def job(self, job_id: str) -> JobRecord:
        if job := await in_thread(find_job, self._runtime.journal, job_id):
            return JobRecord(self._runtime.journal, job)
        raise usage_error("there is no such job in the records")

    async def evaluation(self, job_id: str) -> EvalView:
        record = await self.job(job_id)
        if not report_of(record.job):
            raise usage_error(f"this {record.job.kind} has no figures")
        return await in_thread(EvalView, self._runtime, record)

    async def exchanges(self, run_id: str) -> list[Block]:
        return await in_thread(exchanges_of, self._runtime, run_id)

    async def view(self, name: str, reading_seconds: float | None = None) -> RunView:
        """With `reading_seconds`, the rows of the record that are new are read first, for about that long."""
        if reading_seconds is None and (opened := self._open.get(name)):
            return opened[0]
        summary = await self._runtime.journal.find(name)
        view = await self.use(lambda: self._read_on(summary, reading_seconds or float("inf")))
        if view.run.history.format == 1:
            view = await self._with_sections(view, summary)
        return view

    def _read_on(self, summary: RunSummary, seconds: float) -> RunView:
        """The run stays open meanwhile, or a request for its labels would open it anew, and read all of it."""
        view, reader = self._open[summary.id] = self._open.get(summary.id) or self._begin(summary)
        self._open.move_to_end(summary.id)
        if len(self._open) > _MOST_OPEN:
            self._open.popitem(last=False)
        try:
            if view.run.history.format > 1:
                self._update(view.run, reader, summary, seconds)
        except Exception:
            del self._open[summary.id]  # it may hold half of a row
            raise
        return view

    def _update(self, run: RecordedRun, reader: RunReader, summary: RunSummary, seconds: float) -> None:
        """The summary was read before the rows, so a run that it calls finished has them all."""
        history, secret_count = run.history, len(run.history.secrets)
        run.is_read = reader.read_on(history, seconds)
        run.summary = summary
        run.trace = Trace(history.outline, history.logs, history.result if history.has_ended else None)
        if history.has_store:
            run.trace.store = history.written()
        elif run.is_read and summary.status != "running":
            run.trace.gap = _NO_STORE
        if len(history.secrets) > secret_count:
            run.secrets = self._runtime.secrets(history)

    def _begin(self, summary: RunSummary) -> tuple[RunView, RunReader]:
        reader = self._runtime.journal.reader(summary.id, summary.number)
        history = reader.follow()
        return RunView(RecordedRun(summary, history, Trace(), self._runtime.secrets(history))), reader

    async def _with_sections(self, view: RunView, summary: RunSummary) -> RunView:
        """A record of format 1 has no sections, so it is read whole and run through a core, as for `runs show`."""
        is_current = view.run.trace.outline.rows and view.run.summary == summary and summary.status != "running"
        if not is_current:
            view = RunView(await read_run(self._runtime, summary.id))
            if summary.id in self._open:
                self._open[summary.id] = view, self._open[summary.id][1]
        return view
