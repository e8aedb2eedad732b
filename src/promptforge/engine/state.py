"""The things a running prompt is made of: tasks, their chains, and each chain's section entry."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from promptforge.contract.chat import ToolOffer
from promptforge.engine.arguments import Arguments
from promptforge.engine.conversation import Anchor, Conversation
from promptforge.engine.faults import Fault
from promptforge.engine.vm import Vm
from promptforge.prompt.tree import LuaBlock, Section

if TYPE_CHECKING:
    from promptforge.engine.run import Run

T = TypeVar("T")

# Engine code that may park its task is a generator. Whoever wakes the task sends it a value.
Parking = Generator[None, Any, T]

Var = dict[str, str]  # a snapshot of `var`: JSON text for each field; shared, so never changed
NO_VAR: Var = {}

Walk = Callable[["Run", "Chain", Section], Parking[str]]


class Selection(NamedTuple):
    label: str
    temperature: float | None = None
    max_tokens: int | None = None


class Task(Struct, eq=False):
    """What the scheduler runs: the main walk, a spawned task or a fanout arm, with the chains it calls."""

    id: str
    target: Section
    owner: Chain | None  # None for the main walk
    arguments: Arguments
    var: Var
    limit: int
    origin: Literal["author", "model"] = "author"
    item: str | None = None  # JSON
    index: int | None = None
    run: Run | None = None  # None after its end, so that no cycle keeps the run's store alive

    state: Literal["running", "done", "cancelled", "abandoned"] = "running"
    blocked: str | None = "queued"
    fiber: Parking[str] | None = None  # None until it is admitted, and after its end
    chain: Chain | None = None
    holds_slot: bool = False
    children_priority: int = 0  # see Admission
    on_end: Callable[[Task], None] | None = None  # set while its owner waits on it

    result: str | None = None
    fault: Fault | None = None
    delivered: bool = False
    turns: int = 0
    note: str | None = None

    # Ticks of the store's clock.
    spawned_at: int = 0
    joined_at: int | None = None

    @property
    def live(self) -> bool:
        return self.state == "running"

    @property
    def depth(self) -> int:
        return self.owner.depth + 1 if self.owner else 0


class Chain(Struct, eq=False):
    """One walk over sibling sections."""

    id: str
    parent: Chain | None  # its caller, or its task's owner
    task: Task
    arguments: Arguments
    var: Var
    limit: int
    depth: int
    var_changes: dict[str, str | None] = {}  # see shown_var.py
    section: Section | None = None
    calling: bool = False
    compacting_from: int | None = None  # while a compactor runs, the number of the first child that it may start

    entries: int = 0
    children: int = 0
    effects: int = 0

    slots_in_use: int = 0
    held_back: list[Any] = []  # see Admission
    tasks: dict[str, Task] = {}  # all that it owns, kept until it ends
    live_tasks: dict[str, Task] = {}
    unjoined_tasks: dict[str, Task] = {}
    notices: list[tuple[Task, str]] = []

    anchor: Anchor | None = None
    opaque: dict[tuple[str, str], tuple[Any, Any]] = {}  # see Conversation

    def next_child_id(self) -> str:
        self.children += 1
        return f"{self.id}.{self.children - 1}"

    @property
    def works_for_a_compactor(self) -> bool:
        if self.compacting_from is not None:
            return True
        chain = self
        while parent := chain.parent:
            if parent.compacting_from is not None and int(chain.id.rpartition(".")[2]) >= parent.compacting_from:
                return True
            chain = parent
        return False


class SectionEntry(Struct, eq=False):
    """One visit to a section. Every call from Lua is served with it in hand."""

    run: Run
    chain: Chain
    vm: Vm
    section: Section
    id: str
    item: str | None = None
    index: int | None = None

    block: LuaBlock | None = None
    line: int | None = None  # the position of the latest suspending call: see library.py
    failed_effect: str | None = None  # the effect behind that call's failure, if it failed
    changed_var_fields: list[str] = []
    withholds_var: bool = False
    caught: tuple[str, ...] = ()  # the first few errors that its Lua caught
    log_events: int = 0
    log_bytes: int = 0
    prelude_globals: dict[str, str] = {}  # name -> Plugin id
    members: list[str] = []  # of the fan-out about to start

    selection: Selection | None = None
    conversation: Conversation | None = None
    model_id: str | None = None  # `sys.model`

    added_tools: dict[str, str | None] = {}  # alias -> description override
    local_tools: dict[str, ToolOffer] = {}
    offered_prompts: dict[str, str] = {}  # a local tool's alias -> the file behind it
    call_counts: dict[str, int] | None = None
    offers_tasks: bool = False
    task_targets: list[str] | None = None  # None: any
