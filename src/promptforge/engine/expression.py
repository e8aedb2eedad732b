"""A Lua expression over named JSON values, as `--fail-if` and an eval's scores have.

It runs in the sandbox with Lua's pure functions alone, so it can cause no effect.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from promptforge.base.json import from_json, to_json
from promptforge.base.threads import in_thread
from promptforge.base.value_json import large_integers_as_text, write_value
from promptforge.contract.errors import PromptError, did_you_mean, require_utf8, usage_error
from promptforge.contract.limits import Limits
from promptforge.engine.analysis.lua import parser
from promptforge.engine.analysis.pieces import read_lua
from promptforge.engine.analysis.vocabulary import MEMBERS
from promptforge.engine.faults import Fault
from promptforge.engine.vm import Vm, VmPool
from promptforge.prompt.compiler import LuaSyntaxError, compile_chunk

if TYPE_CHECKING:
    from tree_sitter import Node

Apart = Callable[[Callable[[], Any]], Awaitable[Any]]  # calls a function in another thread

_LIBRARY = ("string", "table", "math", "assert", "error", "ipairs", "pairs", "next", "tonumber", "tostring", "type")
_POSITION = re.compile(r"^:\d+: ")
_KEY = re.compile(r"""(\w+)(?=["']|\s*[=:])""")  # a word that is quoted, or stands as a key does in Lua, JSON or YAML
_GRACE_SECONDS = 1  # for Lua to notice by itself that its time is up. It cannot inside a pattern match
_OTHER_SPELLINGS = {"!=": "~=", "&&": "and", "||": "or", "!": "not"}

_COMPARISONS = ("==", "~=", "<", "<=", ">", ">=")
_BARE = re.compile(r"""(\w+)(?:\.(\w+)|\[["']([^"'\\]+)["']\])?((?:\.\w+|\[\d+\])*)""")


class Operand(NamedTuple):
    names: set[str]  # of the values that it reads
    path: tuple[str, ...]  # such as ("row", "expected"), if it is nothing but a name and its fields. Else empty


class Comparison(NamedTuple):
    left: Operand
    operator: str
    right: Operand
    is_whole: bool  # the expression is nothing else


class Expression:
    """Compiled and checked once, for any number of evaluations at a time."""

    def __init__(self, text: str, names: Collection[str], label: str, compares_loosely: bool = False) -> None:
        """`label` is how messages name it. Raises a usage error for bad syntax, or a name that it will not be given.

        With `compares_loosely`, tables are equal by their contents, and text is read as the type that is beside it.
        """
        self.text, self._label = require_utf8(text, label), label
        source = f"return ({text}\n)"
        try:
            self._bytecode = compile_chunk(source.encode(), b"=")
        except LuaSyntaxError as error:
            problem = _POSITION.sub("", str(error)) if text.strip() else "it is empty"
            raise usage_error(f"{label} is not a Lua expression: {problem}", _syntax_hint(text)) from None
        self._uses = read_lua(source).uses
        self.names = {use.name for use in self._uses}
        for use in self._uses:
            self._check_name(use.name, use.path[1] if use.path[1:] else None, names)
        self.comparisons: list[Comparison] = []  # only if it compares loosely
        if compares_loosely:
            try:
                self.comparisons = list(_comparisons_in(source))
                self._bytecode = compile_chunk(_with_loose_comparisons(source).encode(), b"=")
            except (LuaSyntaxError, RecursionError):
                raise usage_error(f"{label} is nested too deeply") from None

    def fields_of(self, name: str, needed_only: bool = False) -> list[str]:
        """Those that it reads by name. `needed_only` leaves out the ones that it only tests for being there."""
        uses = (use for use in self._uses if use.name == name and (use.action == "read" or not needed_only))
        return list(dict.fromkeys(field for use in uses for field in use.path[1:2] if field))

    def count_of_reads(self, name: str, field: str) -> int:
        return sum(use.path[:2] == (name, field) for use in self._uses)

    def unmentioned_fields(self, text: str, needed_only: bool = False) -> list[str]:
        """The fields of `data` that it reads, and that are no whole word of the text."""
        return [name for name in self.fields_of("data", needed_only) if not re.search(rf"\b{re.escape(name)}\b", text)]

    def check_data_fields(self, sources: Iterable[str]) -> None:
        """Raises a usage error for a field of `data` that no source mentions, if one has a key much like it."""
        text = "\n".join(sources)
        for field in self.unmentioned_fields(text):
            if near := get_close_matches(field, set(_KEY.findall(text)), 1, 0.8):
                message = f"{self._label} reads `data.{field}`, and no file mentions such a field"
                raise usage_error(message, f"did you mean `{near[0]}`?")

    def is_read_whole(self, name: str) -> bool:
        """Whether it may read more of this value than `fields_of` lists."""
        return not self._uses or any(use.path[:2] in ((name,), (name, None)) for use in self._uses)

    async def holds(self, values: Mapping[str, Any], limits: Limits) -> bool:
        """As Lua's `if` has it: anything but `false` and nil holds. Raises `PromptError` if it fails."""
        return bool(await self._evaluate("truth", values, limits, in_thread))

    async def value(self, values: Mapping[str, Any], limits: Limits, apart: Apart = in_thread) -> bool | float:
        """A boolean or a finite number. Raises `PromptError` for anything else, or if it fails."""
        value: bool | float = await self._evaluate("measure", values, limits, apart)
        return value

    async def sides(self, values: Mapping[str, Any], limits: Limits, apart: Apart) -> tuple[bool, Any, Any]:
        """For an expression that is one comparison: whether it holds, and its left and right values as JSON data."""
        holds, left, right = from_json(await self._evaluate("sides", values, limits, apart))
        return holds, left, right

    def _check_name(self, name: str, member: str | None, names: Collection[str]) -> None:
        if name in names:
            return
        if name not in _LIBRARY:
            hint = did_you_mean(name, [*names, *_LIBRARY]) or f"it can read {', '.join(names)}; text goes in quotes"
            raise usage_error(f"{self._label} uses the unknown name `{name}`", hint)
        if member and name in MEMBERS and member not in MEMBERS[name]:
            message = f"{self._label} uses `{name}.{member}`, which does not exist"
            raise usage_error(message, did_you_mean(member, sorted(MEMBERS[name])))

    async def _evaluate(self, form: str, values: Mapping[str, Any], limits: Limits, apart: Apart) -> Any:
        try:
            async with asyncio.timeout(limits.lua_seconds + _GRACE_SECONDS):
                return await apart(partial(self._run, form, values, limits))
        except TimeoutError:
            raise limits.exceeded("lua_seconds", f"the running time of {self._label}") from None
        except Fault as fault:
            absent = [name for name, value in values.items() if value is None and f"'{name}'" in fault.message]
            hint = "`data` is nil unless the result is a JSON object or array" if "data" in absent else fault.hint
            raise PromptError("Lua", f"{self._label} failed: {fault.message}", hint=hint) from None

    def _run(self, form: str, values: Mapping[str, Any], limits: Limits) -> Any:
        pool = VmPool()
        vm = pool.take()
        try:
            _serve_until(vm, time.monotonic() + limits.lua_seconds)
            vm.begin_chain("", None)
            vm.enter(limits.lua_heap_bytes, False, (0, 0))
            given = to_json(large_integers_as_text(dict(values)))
            ending, value, *_ = vm.start("expression", self._bytecode, " ".join(_LIBRARY), given, form)
        finally:
            pool.give_back(vm)
            pool.close()
        if ending != "value":
            raise Fault(_POSITION.sub("", str(value)))
        return value


def _serve_until(vm: Vm, deadline: float) -> None:
    """Answers the few calls that the support code makes for an expression."""

    def serve(name: str, *arguments: Any) -> str | None:
        if time.monotonic() > deadline:
            raise TimeoutError
        if name == "container_json":
            return _container_json(arguments[0])
        return write_value(arguments[0]) if name == "float_json" else None

    vm.serve = serve


def _container_json(text: str) -> str | None:
    """The text as Lua can decode it, if it is a JSON array or object."""
    try:
        value = from_json(text)
        return to_json(large_integers_as_text(value)).decode() if isinstance(value, list | dict) else None
    except (ValueError, RecursionError):
        return None


def _syntax_hint(text: str) -> str:
    for theirs, ours in _OTHER_SPELLINGS.items():
        if theirs in text:
            return f"Lua writes `{theirs}` as `{ours}`"
    return "write one expression, such as: data.severity == 'high'"


def _comparisons_in(source: str) -> Iterator[Comparison]:
    root = parser().parse(source.encode()).root_node
    pending = [] if root.has_error else [(root, True)]
    while pending:
        node, is_whole = pending.pop()
        if parts := _parts_of_comparison(node):
            yield Comparison(_operand(parts[0]), parts[1], _operand(parts[2]), is_whole)
        only_wraps = node.type in ("chunk", "return_statement", "expression_list", "parenthesized_expression")
        pending += [(child, is_whole and only_wraps) for child in node.children]


def _parts_of_comparison(node: Node) -> tuple[Node, str, Node] | None:
    left, operator, right = map(node.child_by_field_name, ("left", "operator", "right"))
    if node.type == "binary_expression" and left and right and operator and operator.type in _COMPARISONS:
        return left, operator.type, right
    return None


def _operand(node: Node) -> Operand:
    text = (node.text or b"").decode()
    names = {use.name for use in read_lua(f"return ({text}\n)").uses}
    bare = _BARE.fullmatch(text.strip("() "))
    return Operand(names, tuple(filter(None, bare.groups())) if bare and names else ())


def _with_loose_comparisons(source: str) -> str:
    """Each `a == b` becomes `_compare((a), "==", (b))`, which expression.lua defines.

    Text that spells a number then equals that number. Every cell of a CSV file is text, and Lua would make
    `data.count == row.count` false without a word.
    """
    text = source.encode()

    def rewritten(node: Node) -> bytes:
        if comparison := _parts_of_comparison(node):
            left, operator, right = comparison
            return b'_compare((%b), "%b", (%b))' % (rewritten(left), operator.encode(), rewritten(right))
        parts, position = [], node.start_byte
        for child in node.children:
            parts += [text[position : child.start_byte], rewritten(child)]
            position = child.end_byte
        return b"".join(parts) + text[position : node.end_byte]

    root = parser().parse(text).root_node
    return source if root.has_error else rewritten(root).decode()
