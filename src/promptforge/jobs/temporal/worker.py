"""The worker's side: runs rows with this machine's configuration and keys."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.contract.spec import RunSpec
from promptforge.cost.budget import Budget
from promptforge.cost.prices import PriceList
from promptforge.jobs.identity import Uses, configured, content_digest, plugins_of, python_files
from promptforge.jobs.rows import Note, digest
from promptforge.jobs.runner import RowRuntime
from promptforge.jobs.temporal.link import Link
from promptforge.jobs.temporal.orders import BATCH, SAME_VERSION, Answer, Order, Service
from promptforge.jobs.temporal.workflows import LOST_AFTER, ROW_ACTIVITY, PieceWorkflow, RowWorkflow, row_failed
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outputs import DESTINATIONS
from promptforge.runtime.packing import unpack_spec
from promptforge.runtime.rounds import require_prices
from promptforge.runtime.routes import routes_for

_BEAT = LOST_AFTER / 5
_GRACE = timedelta(seconds=3)  # for rows to end when the worker is stopped; other workers take over the rest

NewService = Callable[[RowRuntime], Service]


class _BatchRows:
    """The workers of a batch may differ, since each result line says what it was made with."""

    def __init__(self, runtime: RowRuntime) -> None:
        self._runtime, self.config = runtime, runtime.config

    def uses(self, spec: RunSpec) -> Uses:
        return configured(spec, self.config)

    async def run(self, spec: RunSpec, order: Order, uses: Uses, budget: Budget | None) -> Answer:
        is_expected = uses == order.uses
        if not is_expected:  # a record under the row's own key was begun with other models or Plugins
            spec = msgspec.structs.replace(spec, key=f"{spec.key}-{digest(sorted(uses.items())):016x}")
        line = await self._runtime.run_row(spec, Hooks(budget=budget))
        return Answer(line, is_final=line["ok"] and is_expected)


class _Orders:
    def __init__(self, link: Link, runtime: RowRuntime, record: bool, services: Mapping[str, NewService]) -> None:
        self._link, self._config, self._record = link, runtime.config, record
        self._services = {name: new(runtime) for name, new in services.items()}
        self._python_files: dict[Path, str | None] = {}  # the content of each, when it was first used
        self._prices = PriceList()

    @activity.defn(name=ROW_ACTIVITY)
    async def run(self, parcel: bytes) -> bytes:
        beating = asyncio.create_task(_beat())
        try:
            answer = await self._answer_to(await self._link.unpack(parcel))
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

    async def _answer_to(self, sent: object) -> Answer:
        try:
            order, spec = self._read(sent)
            service = self._services[order.service]
            self._refuse_edited_python(spec)
            uses = service.uses(spec)
            if order.uses is None:
                return await self._description(spec, service.config, uses)
            budget = None if spec.max_cost is None else Budget(spec.max_cost, order.spent)
            answer = await service.run(spec, order, uses, budget)
        except PromptError as error:
            return Answer(refusal=error.to_json())
        return msgspec.structs.replace(answer, uses=uses, charged=budget.spent - order.spent if budget else 0)

    def _read(self, sent: object) -> tuple[Order, RunSpec]:
        try:
            order = msgspec.convert(sent, Order)
            spec = unpack_spec(order.spec, self._config.limits)
        except msgspec.ValidationError as error:
            raise PromptError("Temporal", "the row cannot be read", detail=str(error), hint=SAME_VERSION) from None
        # Whatever the row says, the configuration is the worker's, and so are the places that are written.
        own_choices = dict.fromkeys(("folder", "config", "project", "vibe_config", "reuse", *DESTINATIONS))
        return order, msgspec.structs.replace(spec, is_recorded=spec.is_recorded and self._record, **own_choices)

    def _refuse_edited_python(self, spec: RunSpec) -> None:
        """A process imports a file once. The old code's results would pass for those of the new."""
        for path in (path for plugin in plugins_of(spec, self._config) for path in python_files(plugin)):
            content = content_digest(path)
            if self._python_files.setdefault(path, content) != content:
                raise PromptError("Temporal", f"{path} has changed since it was imported", hint="restart the workers")

    async def _description(self, spec: RunSpec, config: Config, uses: Uses) -> Answer:
        routes = routes_for(spec, config)
        if spec.max_cost is not None:
            await require_prices(routes, self._prices)
        return Answer(uses=uses, models=[model.name for model in routes.models()], is_final=True)


async def _beat() -> None:
    while True:
        await asyncio.sleep(_BEAT.total_seconds())
        activity.heartbeat()


async def work(
    address: str,
    queue: str,
    config: Config,
    concurrency: int,
    record: bool,
    services: Mapping[str, NewService],
    note: Note,
) -> None:
    """Until it is cancelled. `services` are for the kinds of job other than a batch."""
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # else each failed row prints a traceback
    link = await Link.connect(address, queue)
    async with RowRuntime(config, concurrency) as runtime:
        worker = Worker(
            link.client,
            task_queue=queue,
            workflows=[RowWorkflow, PieceWorkflow],
            activities=[_Orders(link, runtime, record, {BATCH: _BatchRows, **services}).run],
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
