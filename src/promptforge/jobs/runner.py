"""Turns rows into runs and runs into result lines, several at a time."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec

from promptforge.base.json import to_json
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import RunSpec
from promptforge.jobs.admission import Admission
from promptforge.jobs.inputs import INPUT, STORE
from promptforge.jobs.results import Line
from promptforge.jobs.rows import Row
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.prepare import usual_concurrency
from promptforge.runtime.runtime import Runtime

RunRow = Callable[[RunSpec], Awaitable[Line]]
OnRow = Callable[[int, Row, Line], None]


class Job(NamedTuple):
    number: int
    row: Row
    key: str  # of its run


class RowRuntime(Runtime):
    """All its runs, with all their arms, share the limits on model calls and on tools that one run would have."""

    def __init__(self, config: Config, concurrency: int | None) -> None:
        """`concurrency` is the user's, which bounds both."""
        super().__init__(config)
        self._call_permits = asyncio.Semaphore(concurrency or usual_concurrency(config, config.models.values()))
        self._action_permits = asyncio.Semaphore(concurrency or config.limits.concurrency)
        self._concurrency = concurrency

    async def run_row(self, spec: RunSpec, hooks: Hooks) -> Line:
        """Goes on from the row's record. If that only leads to the same failure, the row needs new replies."""
        outcome = await self.outcome_of(spec, hooks)
        if outcome.is_stuck and outcome.error and outcome.run:
            if outcome.has_acted:
                advice = f"the row has acted, so it starts afresh only after `promptforge runs rm {outcome.run}`"
                outcome.error.hint = "; ".join(hint for hint in (outcome.error.hint, advice) if hint)
            else:
                await self.journal.release_key(outcome.run)
                outcome = await self.outcome_of(spec, hooks)
        return outcome.to_json() | _output_of(outcome)

    async def outcome_of(self, spec: RunSpec, hooks: Hooks) -> Outcome:
        outcomes: list[Outcome] = []
        with suppress(Exception):  # a fault of ours is in the outcome, and must not end the other rows
            await self.run(
                msgspec.structs.replace(spec, concurrency=self._concurrency),
                replace(
                    hooks,
                    on_outcome=outcomes.append,
                    call_permits=self._call_permits,
                    action_permits=self._action_permits,
                ),
            )
        return outcomes[0].masked()


def failure(error: PromptError) -> Line:
    return Outcome(error=error).to_json()


def _output_of(outcome: Outcome) -> Line:
    if outcome.output is None:
        return {}
    try:
        return {"output": outcome.output.decode()}
    except UnicodeDecodeError:
        return {"output_base64": base64.b64encode(outcome.output).decode()}


async def run_rows(
    jobs: Iterator[Job], shared: RunSpec, run_row: RunRow, admission: Admission, done: Callable[[Job, Line], None]
) -> None:
    """Keeps as many rows under way as are admitted. `shared` holds what they have in common."""

    async def work(job: Job) -> None:
        row = job.row
        line = failure(row.fault) if row.fault else await run_row(spec_for(row, shared, job.key))
        line |= {"values": row.columns}
        done(job, {"file": row.file} | line if row.file else line)

    await run_admitted(jobs, admission, work)


async def run_admitted(jobs: Iterator[Job], admission: Admission, work: Callable[[Job], Awaitable[None]]) -> None:
    """Does the work of each job, as many at a time as are admitted."""

    async def run_job(job: Job, size: int) -> None:
        try:
            await work(job)
        finally:  # an interruption cancels rows one by one
            admission.row_ended(size)

    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(run_job(job, admission.row_started(job.row)))
                await admission.wait_for_room()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def spec_for(row: Row, shared: RunSpec, key: str | None = None) -> RunSpec:
    assert isinstance(shared.arguments, Mapping)
    values = {**shared.arguments, **row.values}
    given, stored = values.pop(INPUT, None), values.pop(STORE, None)
    files = {**shared.files, row.file: stored} if row.file and stored is not None else shared.files
    return msgspec.structs.replace(
        shared, arguments=values, input=shared.input if given is None else _encoded(given), files=files, key=key
    )


def _encoded(value: object) -> bytes:
    """An input that a JSON Lines row gives as an object or a list is its JSON."""
    if isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else to_json(value)
