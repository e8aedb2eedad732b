"""The worker's side: runs rows with this machine's configuration and keys."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import Worker

from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.contract.spec import ANY, RunSpec, spelled
from promptforge.cost.budget import Budget
from promptforge.jobs.data.rows import Note, digest
from promptforge.jobs.identity import (
    Uses,
    batch_uses,
    content_digest,
    eval_uses,
    path_arguments,
    plugins_of,
    python_files,
    shared_files,
    without_addresses,
)
from promptforge.jobs.runs import BATCH, RowResult, run_batch_row, run_eval_row, with_shared_permits, without_fallbacks
from promptforge.jobs.temporal import SAME_VERSION
from promptforge.jobs.temporal.judging import JUDGED
from promptforge.jobs.temporal.link import Answer, Link, Order
from promptforge.jobs.temporal.workflows import LOST_AFTER, ROW_ACTIVITY, PieceWorkflow, RowWorkflow, row_failed
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outputs import DESTINATIONS
from promptforge.runtime.packing import unpack_spec
from promptforge.runtime.rounds import require_prices
from promptforge.runtime.routes import routes_for
from promptforge.runtime.runtime import Runtime

_BEAT = LOST_AFTER / 5
_CALLS_OF_A_ROW = 4  # that share its allowance, where that is ample
_GRACE = timedelta(seconds=3)  # for rows to end when the worker is stopped; other workers take over the rest


class _Spending:
    """That of one order. Its heartbeats carry the cost, so a worker that takes over knows what a lost one had spent."""

    def __init__(self, lost: float = 0.0) -> None:
        self.has_acted = False
        self._lost = lost
        self._budget: Budget | None = None
        self._by_others = 0.0

    @property
    def cost(self) -> float:
        return self._budget.spent - self._by_others if self._budget else 0

    def budget_for(self, spec: RunSpec, order: Order) -> Budget | None:
        if order.allowance is not None:
            self._budget = Budget(order.allowance, self._lost, _CALLS_OF_A_ROW, is_allowance=True)
        elif spec.max_cost is not None:
            self._budget, self._by_others = Budget(spec.max_cost, order.spent + self._lost), order.spent
        return self._budget

    def on_event(self, event: events.Event) -> None:
        self.has_acted |= type(event) is events.CallStarted and event.effect.acts


class _FirstToAct:
    """Lets only one run of a row act. A worker that lacks its record starts another, which would repeat that."""

    def __init__(self, link: Link, kind: str, assume_yes: bool) -> None:
        self._link, self._assume_yes = link, assume_yes
        self._first_run: str | None = None
        info = activity.info()
        # Each eval runs its tools anew, whereas a batch's row stays the same row when the command is run again.
        self._name = f"{info.workflow_id if kind == BATCH else info.workflow_run_id}-acted"

    async def check(self, run_id: str) -> None:
        try:
            self._first_run = self._first_run or (await self._link.set_once(self._name, run_id.encode())).decode()
        except RPCError as error:
            raise PromptError("Temporal", f"Temporal failed before the row could act: {error.message}") from None
        if self._first_run != run_id and not self._assume_yes:
            message = f"the row may have acted already, as run {self._first_run}, whose record this worker lacks"
            hint = f"pass {spelled('assume_yes')} to run it again. With shared records, any worker can go on with a row"
            raise PromptError("Resume", message, hint=hint)


class _Orders:
    def __init__(self, link: Link, runtime: Runtime, concurrency: int, record: bool) -> None:
        self._link, self._runtime, self._config = link, runtime, runtime.config
        self._concurrency, self._record = concurrency, record
        self._hooks = with_shared_permits(Hooks(), runtime.config, concurrency)
        self._python_files: dict[Path, str | None] = {}  # the content of each, when it was first used

    @activity.defn(name=ROW_ACTIVITY)
    async def run(self, parcel: bytes) -> bytes:
        spending = _Spending(*activity.info().heartbeat_details)
        beating = asyncio.create_task(_beat(spending))
        try:
            answer = await self._answer_to(await self._link.unpack(parcel), spending)
            packed = await self._link.pack(answer)
        finally:
            beating.cancel()
        error = answer.refusal or answer.line.get("error") or {}
        if error.get("reason") == STILL_RUNNING:
            # A worker that shares these records is thought lost, and has not let go of the row yet.
            raise ApplicationError(error["message"], next_retry_delay=LOST_AFTER)
        if not answer.is_final:
            raise row_failed(error.get("message", "the result is not to be kept"), packed)
        return packed

    async def _answer_to(self, sent: object, spending: _Spending) -> Answer:
        try:
            order, spec = self._read(sent)
            self._refuse_edited_python(spec)
            uses = (batch_uses if order.kind == BATCH else eval_uses)(spec, self._config)
            if order.uses is None:
                return await self._description(spec, uses)
            hooks = self._hooks.replace(budget=spending.budget_for(spec, order), on_event=spending.on_event)
            run = self._run_batch_row if order.kind == BATCH else self._run_eval_row
            guard = _FirstToAct(self._link, order.kind, spec.assume_yes)
            result = await run(spec, hooks.replace(before_acting=guard.check), uses, order.uses)
            result = await self._judged_if_masked(result, order, spec)
        except PromptError as error:
            return Answer(refusal=error.to_json())
        return Answer(result.line, uses, charged=spending.cost, is_final=result.is_final, has_acted=spending.has_acted)

    async def _run_batch_row(self, spec: RunSpec, hooks: Hooks, uses: Uses, expected: Uses) -> RowResult:
        """The workers of a batch may differ, since each result line says what it was made with."""
        if (own_uses := without_addresses(uses)) != without_addresses(expected):
            # A record under the row's own key was begun with other models or Plugins.
            spec = msgspec.structs.replace(spec, key=f"{spec.key}-{digest(sorted(own_uses.items())):016x}")
        result = await run_batch_row(self._runtime, spec, hooks)
        return result._replace(is_final=result.is_final and uses == expected)

    async def _run_eval_row(self, spec: RunSpec, hooks: Hooks, uses: Uses, expected: Uses) -> RowResult:
        if uses != expected:
            message = "the models or Plugins are not those that the eval began with"
            hint = "give all workers on the queue the same ones, at the same addresses, then run the eval again"
            raise PromptError("Temporal", message, hint=hint)
        if reads_files_here := bool(path_arguments(spec)):  # the submitter cannot see them change
            start, _, version = str(spec.key).rpartition("-")
            spec = msgspec.structs.replace(spec, key=f"{start}-{digest(int(version, 16), shared_files(spec)):016x}")
        result = await run_eval_row(self._runtime, spec, without_fallbacks(hooks, self._config))
        return result._replace(is_final=result.is_final and not reads_files_here)

    async def _judged_if_masked(self, result: RowResult, order: Order, spec: RunSpec) -> RowResult:
        exact, line = result.exact, result.line
        if exact is None or not result.secrets or line.get("result", exact) == exact:
            return result
        limits, threads = self._config.limits, self._runtime.resources.workers
        judged = await order.checks.judge(exact, spec.program, limits, threads) if order.checks else {}
        line[JUDGED] = result.secrets.for_results().mask_data(judged)
        # The next eval may have other scores or labels, so it has to ask again.
        return result._replace(is_final=result.is_final and order.kind == BATCH)

    def _read(self, sent: object) -> tuple[Order, RunSpec]:
        try:
            order = msgspec.convert(sent, Order)
            spec = unpack_spec(order.spec, self._config.limits)
        except msgspec.ValidationError as error:
            raise PromptError("Temporal", "the row cannot be read", detail=str(error), hint=SAME_VERSION) from None
        # Whatever the row says, the configuration is the worker's, and so are the places that are written.
        own_choices = dict.fromkeys(("folder", "config", "project", "vibe_config", *DESTINATIONS))
        is_recorded = spec.is_recorded and self._record
        reuse = ANY if spec.reuse == ANY and is_recorded else None
        return order, msgspec.structs.replace(
            spec, is_recorded=is_recorded, reuse=reuse, concurrency=self._concurrency, **own_choices
        )

    def _refuse_edited_python(self, spec: RunSpec) -> None:
        """A process imports a file once. The old code's results would pass for those of the new."""
        for path in (path for plugin in plugins_of(spec, self._config) for path in python_files(plugin)):
            content = content_digest(path)
            if self._python_files.setdefault(path, content) != content:
                raise PromptError("Temporal", f"{path} has changed since it was imported", hint="restart the workers")

    async def _description(self, spec: RunSpec, uses: Uses) -> Answer:
        routes = routes_for(spec, self._config)
        if spec.max_cost is not None:
            await require_prices(routes, self._runtime.resources.prices)
        return Answer(uses=uses, models=[model.name for model in routes.models()], is_final=True)


async def _beat(spending: _Spending) -> None:
    while True:
        await asyncio.sleep(_BEAT.total_seconds())
        activity.heartbeat(spending.cost)


async def work(address: str, queue: str, config: Config, concurrency: int, record: bool, note: Note) -> None:
    """Until it is cancelled."""
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # else each failed row prints a traceback
    link = await Link.connect(address, queue)
    async with Runtime(config) as runtime:
        worker = Worker(
            link.client,
            task_queue=queue,
            workflows=[RowWorkflow, PieceWorkflow],
            activities=[_Orders(link, runtime, concurrency, record).run],
            max_concurrent_activities=concurrency,
            max_cached_workflows=0,  # so that no workflow waits for a worker that is gone
            max_heartbeat_throttle_interval=_BEAT,
            graceful_shutdown_timeout=_GRACE,
        )
        note(f"Waiting for rows on the queue `{queue}` at {address}, {concurrency} at a time.")
        await _poll(worker)


async def _poll(worker: Worker) -> None:
    try:
        await asyncio.shield(worker.run())
    except RuntimeError as error:
        raise PromptError("Temporal", "the worker stopped", detail=str(error)[:200]) from None
    except asyncio.CancelledError:
        with suppress(TimeoutError):  # with the server gone, it would go on trying for minutes
            await asyncio.wait_for(worker.shutdown(), 2 * _GRACE.total_seconds())
        raise
