"""The live part of a run: what a front end lends it, and no record can hold."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self

from msgspec import Struct, structs

from promptforge.config.settings import Config, ModelSpec, PluginSpec
from promptforge.contract.effects import Operator
from promptforge.contract.errors import usage_error
from promptforge.contract.events import Emit
from promptforge.contract.spec import worded
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.outcome import Outcome

if TYPE_CHECKING:
    from promptforge.cost.budget import Budget


class GivenAnswer(Struct, frozen=True):
    value: str | bool
    question: str | None = None  # the id of the question that it is for
    reason: str | None = None  # for a refusal


def given_answer(value: str | bool | None, question: str | None, reason: str | None) -> GivenAnswer | None:
    if value is not None:
        return GivenAnswer(value, question, reason)
    if question is not None or reason is not None:
        raise usage_error(worded("--question and --reason need --answer", "`question` and `reason` need `answer`"))
    return None


class Parking(Protocol):
    """Takes over deferred runs that only wait, and resumes them later. See `jobs/parking.py`."""

    on_event: Emit  # for the news of their batches

    def is_wanted(self) -> bool: ...

    def park(self, run_id: str, batches: Collection[asyncio.Task[None]]) -> None:
        """The run is about to stop. It can go on when those tasks are done."""


class Hooks(Struct, frozen=True):
    operator: Operator | None = None
    on_event: Emit | None = None  # called on the runtime's event loop
    streams_text: bool = False  # whether `on_event` wants each piece of a reply
    on_outcome: Callable[[Outcome], None] | None = None  # called after a cancellation too
    plugins: Mapping[str, PluginSpec] = {}  # beside the configuration's
    tool_loop: asyncio.AbstractEventLoop | None = None  # where Python tools run, if not on the runtime's loop
    budget: "Budget | None" = None  # one that runs share, in place of `max_cost`. It knows their earlier spending
    call_permits: asyncio.Semaphore | None = None  # these two bound the model calls, and the actions, of a job's runs
    action_permits: asyncio.Semaphore | None = None
    interruption: Interruption | None = None
    parking: Parking | None = None
    answer: GivenAnswer | None = None  # to the question that a resumed run is waiting at
    models: Mapping[str, ModelSpec] = {}  # beside the configuration's
    wait_for_reader: Callable[[], Awaitable[None]] | None = None  # before each effect, so that events cannot pile up
    on_notice: Emit | None = None  # for the events of `notices.py`
    before_acting: Callable[[str], Awaitable[None]] | None = None  # given the run's id. It may raise `PromptError`
    config: Config | None = None  # the program's, if the caller has already looked for its project

    def replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)


NO_HOOKS = Hooks()
