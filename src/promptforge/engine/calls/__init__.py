"""The Python half of each Engine function. Lua calls these by name, through `host.ask` and `host.wait`.

Each takes the section entry and plain values, whose types Lua has checked. It returns a plain value or
a tuple of them, with structured data as JSON, or raises `Fault`. One that may park is a generator.
"""

from collections.abc import Callable
from typing import Any

from promptforge.engine.calls import (
    builtins,
    compaction,
    control,
    model_tasks,
    models,
    pages,
    prompts,
    section,
    store,
    tasks,
    tools,
)
from promptforge.engine.state import SectionEntry

_MODULES = (builtins, compaction, control, model_tasks, models, pages, prompts, section, store, tasks, tools)
_CALLS: dict[str, Callable[..., Any]] = {call.__name__: call for module in _MODULES for call in module.CALLS}


def serve(entry: SectionEntry, name: str, *arguments: Any) -> Any:
    return _CALLS[name](entry, *arguments)
