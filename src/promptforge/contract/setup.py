"""Everything a core is given before it starts. The record keeps it, so that the run can be repeated."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from promptforge.contract.limits import Limits

# The rules by which a core words its requests and orders its effects. A run keeps the edition that it began with, so
# that its record still answers it. A change to those rules is a new edition, and the cores keep the old rules too.
EDITION = 3

# In a replay's `files`, this stands for the content of one that the recording only names. No reader takes it for text.
LEFT_OUT = b"\xff\0left out"

Thinking = Literal["never", "always", "switchable"]


class BoundModel(Struct, frozen=True):
    """The model behind a role, as far as a core may know it."""

    model_id: str
    context: int | None = None  # None: the window is unknown
    description: str = ""
    thinking: Thinking = "switchable"
    listed_context: int | None = None  # what a price list says. It may be out of date, so it refuses no request

    @property
    def reported_context(self) -> int | None:
        """The window to show to an author."""
        return self.context or self.listed_context


class Tool(Struct, frozen=True):
    name: str  # the last segment of its path
    description: str
    parameters: Any  # a JSON Schema
    structured: bool = False  # its text is JSON, which a script receives as a value
    read_only: bool = False


class ActivePlugin(Struct, frozen=True):
    id: str
    tools: list[Tool] = []
    prelude: str | None = None  # Lua source


_DEFAULT_LIMITS = Limits()


@dataclass(slots=True)
class Setup:
    path: str
    source: str
    seed: str  # hexadecimal
    started_ms: int
    execution: str  # the id of the run that first had this seed
    limits: Limits = _DEFAULT_LIMITS
    roles: dict[str, BoundModel] = field(default_factory=dict)
    edition: int = EDITION

    # Prompts
    args: str = ""
    files: dict[str, bytes] = field(default_factory=dict)  # what the store starts with
    plugins: list[ActivePlugin] = field(default_factory=list)
    has_operator: bool = False
    shows_all_var: bool = False  # whatever that costs. It is for reports, and changes nothing in the run

    # Pipelines
    options: dict[str, str] = field(default_factory=dict)  # the arguments given, as typed
    query: str | None = None
    system_text: str | None = None  # what every model step is told first
    roles_fell_back: bool = False  # a size has no node of its own, so the operator is asked first
