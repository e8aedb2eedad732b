"""The submitter's side: starts each row's workflow, or finds the one that an earlier submitter started."""

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager

import msgspec
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import OVER_BUDGET
from promptforge.contract.spec import RunSpec, spelled, try_again
from promptforge.cost.budget import Budget
from promptforge.cost.forecast import RunCosts, WholeRun
from promptforge.jobs.data.rows import Note
from promptforge.jobs.identity import Uses
from promptforge.jobs.results import Line
from promptforge.jobs.runs import BATCH, RowResult, failure
from promptforge.jobs.temporal import REFUSED, SAME_VERSION
from promptforge.jobs.temporal.judging import Checks
from promptforge.jobs.temporal.link import Answer, Link, Order
from promptforge.jobs.temporal.workflows import ROW_FAILED, RowWorkflow
from promptforge.runtime.packing import pack_spec

_ACTING_ROWS = 16  # that share what is left of a budget


class Submitter:
    def __init__(self, link: Link, address: str, kind: str, note: Note) -> None:
        self._link, self._address, self._kind, self._note = link, address, kind, note
        self.budget: Budget | None = None
        self.earlier_costs: Mapping[str, float] = {}  # by run, as the budget has counted them
        self._costs: dict[Hashable, RunCosts] = defaultdict(RunCosts)
        self._has_looked_for_workers = self._has_noted_difference = False

    async def ask(self, shared: RunSpec) -> Answer:
        """What the program would use on the workers. Raises `PromptError` if it could not run there."""
        if not self._has_looked_for_workers and not await self._has_workers():
            self._note(f"No worker is listening yet. Start one with `promptforge worker --temporal {self._address}`.")
        self._has_looked_for_workers = True
        question = Order(self._kind, pack_spec(msgspec.structs.replace(shared, input=None, files={})), None)
        answer = await self._send(f"question-{os.urandom(8).hex()}", question)
        if answer.line:
            raise _error_from(answer.line["error"])
        return answer

    async def run(self, spec: RunSpec, uses: Uses, checks: Checks | None) -> RowResult:
        """`uses` are those that `ask` gave. The line has `uses` if its worker has others."""
        answer = await self._send_within_budget(spec, uses, checks)
        if answer.is_collected:
            answer.line.pop("paid", None)
        if answer.uses != uses:
            answer.line["uses"] = answer.uses
            if not self._has_noted_difference:
                self._has_noted_difference = True
                advice = f"To go on with this batch later, pass {spelled('keeps_earlier')}."
                self._note(f"The workers differ in their models or Plugins. {advice}")
        return RowResult(answer.line, answer.line.get("result"), answer.is_final)

    async def _send_within_budget(self, spec: RunSpec, uses: Uses, checks: Checks | None) -> Answer:
        assert spec.key
        order, budget = Order(self._kind, pack_spec(spec), uses, checks=checks), self.budget
        if not budget:
            return await self._send(spec.key, order)
        size = len(spec.program.source) + len(repr(spec.arguments)) + len(spec.input or b"")
        size += sum(map(len, spec.files.values()))
        costs, rank = self._costs[spec.program.path, spec.models], budget.new_rank()
        may_act = spec.program.plugins or spec.program.acts_in_its_folder  # such a row is never sent twice
        least_allowance = (budget.bound - budget.spent) / _ACTING_ROWS if may_act else 0
        counted = 0.0  # of the row's cost in this command
        while True:
            row = WholeRun(costs, size, least_allowance)
            try:
                allowance = await budget.admit(row, rank)
            except PromptError as error:
                line = failure(error).line
                return Answer(line | {"usage": line["usage"] | {"cost": counted}}, uses)
            order.spent, order.allowance = budget.spent, None if row.is_alone else allowance
            answer = await self._send(spec.key, order)
            cost, usage = self._new_cost(answer, counted), answer.line["usage"]
            counted += cost
            # A row that was answered from a record, or stopped at once, says nothing of what the next will cost.
            if cost or (answer.line["ok"] and not usage["cost"]):
                costs.add(size, max(cost, usage["cost"] or 0))
            has_run_out = not row.is_alone and answer.line.get("error", {}).get("reason") == OVER_BUDGET
            if has_run_out:
                costs.too_little = max(costs.too_little, allowance)
            budget.settle(allowance, cost)
            if not has_run_out or answer.has_acted:
                return answer

    def _new_cost(self, answer: Answer, counted: float) -> float:
        """The part of an answer's cost that the budget has not counted. A batch's counts earlier commands too."""
        if self._kind != BATCH:
            return 0 if answer.is_collected else answer.charged
        cost: float | None = answer.line["usage"]["cost"]  # of all the run's sessions
        uncounted = (cost or 0) - self.earlier_costs.get(answer.line["run"], 0) - counted
        return max(0, uncounted) if answer.is_collected and cost is not None else max(answer.charged, uncounted)

    async def _send(self, name: str, order: Order) -> Answer:
        link, workflow_id, is_collected = self._link, f"promptforge-{name}", False
        try:
            handle = await link.client.start_workflow(
                RowWorkflow.run,
                await link.pack(order),
                id=workflow_id,
                task_queue=link.queue,
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            )
        except WorkflowAlreadyStartedError:  # it is running, or its answer was final
            handle, is_collected = link.client.get_workflow_handle_for(RowWorkflow.run, workflow_id), True
        try:
            parcel = await handle.result()
        except WorkflowFailureError as error:
            cause = error.cause.__cause__ or error.cause
            if not (isinstance(cause, ApplicationError) and cause.type == ROW_FAILED):
                message = f"no worker finished the row: {cause}"
                failed = failure(PromptError("Temporal", message, detail=f"workflow {workflow_id}"))
                return Answer(failed.line, order.uses or {})
            parcel = cause.details[0]
        try:
            answer = msgspec.convert(await link.unpack(parcel), Answer)
        except msgspec.ValidationError as error:
            message = "a worker's answer cannot be read"
            raise PromptError("Temporal", message, detail=str(error), hint=SAME_VERSION, reason=REFUSED) from None
        if answer.refusal:
            raise _error_from(answer.refusal)
        answer.is_collected = is_collected
        return answer

    async def _has_workers(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._link.client.namespace,
            task_queue=TaskQueue(name=self._link.queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        return bool((await self._link.client.workflow_service.describe_task_queue(request)).pollers)


@asynccontextmanager
async def submitter(address: str, queue: str, kind: str, note: Note) -> AsyncIterator[Submitter]:
    link = await Link.connect(address, queue)
    try:
        yield Submitter(link, address, kind, note)
    except RPCError as error:
        hint = try_again() + " to go on; finished rows are kept"
        raise PromptError("Temporal", f"Temporal at {address} failed: {error.message}", hint=hint) from None


def _error_from(error: Line) -> PromptError:
    message = f"on a worker: {error['message']}"
    return PromptError(error["kind"], message, detail=error["detail"], hint=error["hint"], reason=REFUSED)
