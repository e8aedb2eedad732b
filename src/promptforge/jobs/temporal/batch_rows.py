"""A batch's rows, as its submitter hands them to the workers."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from promptforge.contract.spec import RunSpec
from promptforge.cost.budget import Budget
from promptforge.jobs.identity import Uses
from promptforge.jobs.results import Line
from promptforge.jobs.rows import Note
from promptforge.jobs.runner import RunRow
from promptforge.jobs.temporal.orders import BATCH, Answer
from promptforge.jobs.temporal.submit import submitter

_WORKERS_DIFFER = "The workers differ in their models or Plugins. To go on with this batch later, pass --keep-earlier."


async def workers_uses(address: str, queue: str, shared: RunSpec, note: Note) -> Uses:
    async with submitter(address, queue, BATCH, note) as workers:
        return (await workers.ask(shared)).uses


@asynccontextmanager
async def rows_on_workers(
    address: str, queue: str, shared: RunSpec, uses: Uses, earlier_costs: Mapping[str, float], note: Note
) -> AsyncIterator[RunRow]:
    """`uses` are those that `workers_uses` gave. `earlier_costs` are by run."""
    has_noted_difference = False

    def new_cost(answer: Answer) -> float:
        """A row's usage covers all its sessions, some of which an earlier command may have counted."""
        cost: float | None = answer.line["usage"]["cost"]
        return answer.charged if cost is None else max(0, cost - earlier_costs.get(answer.line["run"], 0))

    async def run_row(spec: RunSpec) -> Line:
        nonlocal has_noted_difference
        answer = await workers.run(spec, uses, {}, new_cost)
        if answer.uses == uses:
            return answer.line
        if not has_noted_difference:
            has_noted_difference = True
            note(_WORKERS_DIFFER)
        return answer.line | {"uses": answer.uses}

    async with submitter(address, queue, BATCH, note) as workers:
        if shared.max_cost is not None:
            workers.budget = Budget(shared.max_cost, sum(earlier_costs.values()))
        yield run_row
