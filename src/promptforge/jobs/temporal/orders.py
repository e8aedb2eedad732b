"""What a submitter and a worker send each other.

Models and Plugins are the worker's, so a submitter first asks what a program would use there. That answer goes into
the id of each row's workflow, and a result is kept by Temporal only if the worker that ran the row still agrees with
it. So Temporal never hands out a result of one configuration for another.
"""

from typing import Protocol

from msgspec import Struct

from promptforge.config.settings import Config
from promptforge.contract.spec import RunSpec
from promptforge.cost.budget import Budget
from promptforge.jobs.identity import Uses
from promptforge.jobs.results import Line
from promptforge.journal.header import PackedSpec

BATCH = "batch"
REFUSED = "worker"  # the reason of an error with which a worker stops the whole job
SAME_VERSION = "give the workers and the submitter the same version of promptforge-py"


class Order(Struct, forbid_unknown_fields=True):
    service: str
    spec: PackedSpec
    uses: Uses | None  # what the submitter was told. None asks for that, and runs nothing
    details: Line = {}  # for the service
    spent: float = 0.0  # by the whole job, of the spec's `max_cost`


class Answer(Struct, forbid_unknown_fields=True):
    line: Line = {}
    uses: Uses = {}
    models: list[str] = []  # their names, in the answer to a question
    charged: float = 0.0  # against the bound, for this order
    is_final: bool = False  # Temporal keeps it, and gives it to whoever sends the same order
    refusal: Line | None = None  # an error that stops the whole job
    is_collected: bool = False  # it answers the order of an earlier command


class Service(Protocol):
    """A worker's part in one kind of job."""

    config: Config

    def uses(self, spec: RunSpec) -> Uses:
        """Digests of what the worker's configuration gives the program."""

    async def run(self, spec: RunSpec, order: Order, uses: Uses, budget: Budget | None) -> Answer:
        """`uses` are the worker's now. Raises `PromptError` to stop the whole job."""
