"""A batch from Python."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import isawaitable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from promptforge.api.callbacks import function_hooks, with_functions
from promptforge.api.estimates import BatchEstimate, Estimate
from promptforge.api.options import BatchOptions, field_values
from promptforge.api.prompt import config_and_program, spec_for
from promptforge.api.result import add_notes
from promptforge.base.threads import in_thread, on_loop
from promptforge.checks.plugin_globals import without_plugin_globals
from promptforge.contract.errors import with_place
from promptforge.contract.events import Emit
from promptforge.contract.program import Program
from promptforge.contract.spec import BATCH
from promptforge.cost.usage import Totals
from promptforge.runtime.options import job_spec
from promptforge.runtime.runtime import Runtime

if TYPE_CHECKING:
    from promptforge.jobs.batch import Batch
    from promptforge.jobs.runner import Task


@dataclass(slots=True)
class BatchResult:
    """Rows are numbered from 1. Their results are in `out`."""

    out: Path
    rows: int = 0
    earlier: int = 0  # those that had succeeded before this call
    succeeded: int = 0
    failed: int = 0  # with those that are waiting
    waiting: dict[int, str] = field(default_factory=dict)  # the run of each row that waits for an answer
    verdicts: dict[int, str] = field(default_factory=dict)  # "fail" where `fail_if` holds, "error" where it failed
    usage: Totals = field(default_factory=Totals)
    warnings: list[str] = field(default_factory=list)


class BatchCall:
    """It is made on the caller's loop, where the caller's functions run, and does its work on its runtime's."""

    def __init__(
        self, file: Path | Program, data: Path, out: Path, options: BatchOptions, on_event: Emit | None = None
    ) -> None:
        self._file, self._data, self._out, self._on_row = file, data, out, options.get("on_row")
        self._given = field_values(BATCH, options) | {"out": out}
        self._hooks, self._callers_loop = (
            function_hooks(options).replace(on_event=on_event),
            asyncio.get_running_loop(),
        )
        self._warnings: list[str] = []

    async def run(self, runtime: Runtime) -> BatchResult:
        batch = await self._batch(runtime)
        async with batch.opened(runtime):
            await batch.run(self._tell_of_row)
        summary = batch.summary
        return BatchResult(
            self._out,
            summary.rows,
            summary.earlier,
            summary.succeeded,
            summary.failed,
            summary.waiting,
            {number: verdict.word for number, verdict in summary.verdicts.items()},
            summary.usage,
            self._warnings,
        )

    async def estimate(self, runtime: Runtime) -> BatchEstimate:
        batch = await self._batch(runtime)
        estimate, errors = await batch.estimate(runtime)
        for error in errors.values():
            add_notes(error)
        return BatchEstimate(batch.summary.left, Estimate(**estimate.to_json()), errors, self._warnings)

    async def _batch(self, runtime: Runtime) -> "Batch":
        from promptforge.jobs.batch import Batch

        config, program = await config_and_program(runtime, self._file)
        config, shared = with_functions(config, self._hooks), await spec_for(program, self._given, config.limits)
        findings = without_plugin_globals(program.findings, config)
        self._warnings += [with_place(finding.message, finding.file, finding.line) for finding in findings]
        job = job_spec(self._given)
        return await in_thread(Batch, shared, self._data, job, config, self._hooks, self._warnings.append)

    async def _tell_of_row(self, task: "Task", line: dict[str, Any]) -> None:
        async def call(on_row: Callable[[int, dict[str, Any]], object]) -> None:
            if isawaitable(returned := on_row(task.number, line)):
                await returned

        if self._on_row:
            await on_loop(self._callers_loop, partial(call, self._on_row))
