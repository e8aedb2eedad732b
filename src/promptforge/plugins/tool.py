"""What the tools of every kind of Plugin share: their form, their names, and fitting arguments to their schemas."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from msgspec import Struct

from promptforge.contract.setup import Tool

Arguments = dict[str, Any]

_OUTSIDE_THE_GRAMMAR = re.compile(r"[^a-z0-9._-]")

_DEEPEST_REFERENCE = 8


class Caller(NamedTuple):
    """Who makes a tool call, for a tool that has a question of its own."""

    run: str
    ask: Callable[[str], Awaitable[str]]  # puts it to that run's operator


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


class Runnable(Struct, frozen=True):
    tool: Tool
    run: Callable[[Arguments], Awaitable[str]]  # raises EffectError
    trusted: bool = False
    needs_approval: bool = False  # when it is the model that calls
    always_asks: bool = False  # when the prompt's own Lua calls, too


def path_names(names: Sequence[str]) -> list[str]:
    """A distinct path segment for each name, whatever order the names come in.

    A name that is a segment already stays. Another is put in lower case, with `_` for each character that a
    path cannot hold, and gets `-2`, `-3` and so on if that is taken.
    """
    plain = [_OUTSIDE_THE_GRAMMAR.sub("_", name.lower()) or "_" for name in names]
    segments = plain.copy()
    taken: set[str] = set()
    for index in sorted(range(len(names)), key=lambda i: (plain[i] != names[i], names[i])):
        number = 1
        while segments[index] in taken:
            number += 1
            segments[index] = f"{plain[index]}-{number}"
        taken.add(segments[index])
    return segments


def fit(value: Any, schema: Any) -> Any:
    """`value` with `[]` for `{}` and 3 for 3.0 where the schema takes only those. Nothing is validated.

    From Lua, `{}` is both an empty object and an empty list, and `6 / 2` is the float 3.0.
    """
    return _fit(value, [schema], schema)


def _fit(value: Any, schemas: list[Any], root: Any) -> Any:
    if not isinstance(value, dict | list | float):
        return value
    options = [option for schema in schemas for option in _options(schema, root, _DEEPEST_REFERENCE)]
    if not options:
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() and _takes_only("integer", "number", options) else value
    if isinstance(value, list):
        return [_fit(item, [option.get("items") for option in options], root) for item in value]
    if not value and _takes_only("array", "object", options):
        return []
    return {name: _fit(item, [_property(option, name) for option in options], root) for name, item in value.items()}


def _options(schema: Any, root: Any, depth: int) -> list[dict[str, Any]]:
    """The schema and those that it refers to or offers as alternatives."""
    if not isinstance(schema, dict) or not depth:
        return []
    others = []
    for key in ("anyOf", "oneOf"):
        if isinstance(schema.get(key), list):
            others += schema[key]
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
        target = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        others.append(target)
    return [schema, *(option for other in others for option in _options(other, root, depth - 1))]


def _takes_only(wanted: str, given: str, options: list[dict[str, Any]]) -> bool:
    """Whether some option has the type `wanted` and none has the type `given`."""
    types: list[Any] = []
    for option in options:
        declared = option.get("type")
        types += declared if isinstance(declared, list) else [declared]
    return wanted in types and given not in types


def _property(schema: dict[str, Any], name: str) -> Any:
    properties = schema.get("properties")
    if isinstance(properties, dict) and name in properties:
        return properties[name]
    return schema.get("additionalProperties")
