"""Failures that Lua can catch, and what becomes of them when it does not."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from promptforge.base.json import from_json, to_json
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.errors import PromptError
from promptforge.engine.library import SPAN, is_in_module
from promptforge.prompt.tree import LuaBlock

# An error value's kind -> the run's kind if it goes uncaught, and if it is raised again after
# another suspending call. A kind that is not here gives `Lua` both times.
_RUN_KINDS = {
    "tool": ("Tool", "Tool"),
    "tool_loop_exhausted": ("Tool", "Tool"),
    "out_of_scope_tool": ("Tool", "Lua"),
    "unbound_tool": ("Tool", "Lua"),
    "internal": ("Completion", "Lua"),
    "empty_model_reply": ("Completion", "Completion"),
    "context_exhausted": ("ContextExhausted", "ContextExhausted"),
    "store": ("Vfs", "Vfs"),
    "cancelled": ("Lua", "Cancelled"),
}
_TASK_MISUSE = ("tasks_live", "task_not_owned", "task_consumed", "cancelled")

_POSITION = re.compile(r'\[string "(.*?)"\]:(\d{1,9}):')
_NIL_GLOBAL = re.compile(r"nil value \(global '(\w+)'\)")
_INSTEAD_OF_GLOBAL = {
    "print": "use log(message), or return the text",
    "input": "declare the Plugin promptforge/user-input under `plugins:`",
    "item": "`item` exists only in the section at which a fanout or a task starts",
    **{
        name: f"declare the Plugin promptforge/{name} under `plugins:`" for name in ("json", "text", "files", "prompts")
    },
    **dict.fromkeys(("io", "os", "require"), "the sandbox has no files, clock or modules: use `store` or a Plugin"),
}


@dataclass(eq=False)
class Fault(Exception):
    """A failure that Lua sees as an error value. If nothing catches it, it ends the run as a `PromptError`."""

    message: str
    kind: str = "lua"
    fields: dict[str, Any] = field(default_factory=dict)  # what the error value has beside kind and message
    run_kind: str = ""  # where it is not the usual one for `kind`
    run_message: str | None = None  # where the run words it differently
    detail: str | None = None
    hint: str | None = None
    line: int | None = None  # a position (see library.py), until it `is_located`
    column: int | None = None
    cause: str | None = None
    worded: bool = False  # the message is final, and takes no position in front
    file: str | None = None
    is_located: bool = False

    def __post_init__(self) -> None:
        self.run_kind = self.run_kind or _RUN_KINDS.get(self.kind, ("Lua",))[0]

    @classmethod
    def of_effect(cls, effect: Effect, error: EffectError, kind: str, prefix: str = "") -> Fault:
        return cls(prefix + error.message, kind, detail=error.detail, hint=error.hint, cause=effect.id)

    def to_lua(self) -> tuple[bytes, bytes]:
        """The error value's fields, and the whole fault for Lua to hand back if nothing catches it."""
        return to_json({**self.fields, "kind": self.kind, "message": self.message}), to_json(vars(self))

    def through_h1_gate(self) -> Fault:
        """The fault as it counts under the title, where a plain Lua error means that a requirement is not met."""
        stays = self.run_kind != "Lua" or self.kind in _TASK_MISUSE
        return self if stays else replace(self, run_kind="RequirementsUnmet")

    def to_error(self) -> PromptError:
        message = self.run_message or self.message
        names = ("file", "line", "column", "detail", "hint", "cause")
        extras: dict[str, Any] = {name: getattr(self, name) for name in names}
        return PromptError(self.run_kind, message, **extras)


def uncaught(
    prompt_name: str,
    block: LuaBlock | None,
    blocks_by_line: Mapping[int, LuaBlock],
    text: str,
    frames: str,
    value: str | None = None,
    original: str | None = None,
    is_latest: bool = False,
    detail: str | None = None,
) -> Fault:
    """The fault for an error that left `block`. The arguments from `text` on come from driver.lua."""
    fault = Fault(**from_json(original)) if original else Fault(text, detail=detail, hint=_hint_for(text))
    if value and not is_latest:
        fault = _rebuilt(fault, from_json(value))
    stack = [(blocks_by_line[int(first)], int(line)) for first, line in (f.split(":") for f in frames.split())]
    blamed = _POSITION.match(text)
    if not fault.line:
        if blamed:
            fault.line = _position(blamed[1], int(blamed[2]), blocks_by_line)
        elif stack:
            fault.line = stack[0][1]
        elif block:
            fault.line = block.line
    is_plain = fault.run_kind == "Lua" and fault.kind == "lua" and not fault.worded
    if is_plain:
        _add_position(fault, block, stack)
    if (is_plain or is_in_module(fault.line)) and len(stack) > 1 and not fault.detail:
        own_prefix = f"{prompt_name}:" if is_in_module(fault.line) else "line "
        callers = (f"{owner.label}:{at % SPAN}" if is_in_module(at) else f"{own_prefix}{at}" for owner, at in stack[1:])
        fault.detail = "called from " + ", ".join(callers)
    return fault


def _position(label: str, line: int, blocks_by_line: Mapping[int, LuaBlock]) -> int:
    """The position of a line that Lua's own message names."""
    module = next((first for first, block in blocks_by_line.items() if block.label == label and is_in_module(first)), 1)
    return module - 1 + line


def _add_position(fault: Fault, block: LuaBlock | None, stack: list[tuple[LuaBlock, int]]) -> None:
    """Puts the block and line in front of the message."""
    own_lines = [line for owner, line in stack if owner is block]
    if block and own_lines and not is_in_module(fault.line):
        blamed_here = fault.message.startswith(f'[string "{block.label}"]:')
        fault.message = f"{block.label}:{fault.line if blamed_here else own_lines[0]}: {fault.message}"
    fault.worded = True


def _rebuilt(original: Fault, value: dict[str, Any]) -> Fault:
    """The fault for an error value that was caught and raised again later. The author may have edited its fields."""
    kind = str(value.pop("kind", "lua"))
    message = str(value.pop("message", kind))
    run_kind = _RUN_KINDS.get(kind, ("Lua", "Lua"))[1]
    if kind == "context_exhausted" and value.get("reason") not in ("precheck", "provider"):
        run_kind = "Lua"
    return replace(original, message=message, kind=kind, fields=value, run_kind=run_kind, run_message=None)


def _hint_for(text: str) -> str | None:
    if text == "not enough memory":
        return "raise `lua_heap_bytes` under [limits], or keep large texts in the store"
    found = _NIL_GLOBAL.search(text[:1000])
    return _INSTEAD_OF_GLOBAL.get(found[1]) if found else None


def prelude_fault(plugin_id: str, error: str) -> Fault:
    advice = "A prelude only defines functions; it must not call tools while loading."
    return Fault(f"Plugin `{plugin_id}`: its prelude failed to load: {error}. {advice}")


def out_of_memory() -> Fault:
    return Fault("not enough memory", hint=_hint_for("not enough memory"))
