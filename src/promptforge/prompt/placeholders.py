"""Finds the `{{ path }}` placeholders in prose, and words their faults."""

import re
from typing import NamedTuple

from promptforge.base.text import escape_controls, trim
from promptforge.contract.spec import worded

_ESCAPE_OR_OPENER = re.compile(r"\\[{}\\]|\{\{")
_PREVIEW_LENGTH = 80

_MESSAGES = {
    "Unclosed": "unclosed '{{' in prose",
    "EmptySegment": "empty or padded path segment in {{ %(path)s }}",
    "BadPath": "bad path: {{ %(path)s }}",
    "UnknownNamespace": "unknown namespace or global '%(name)s' in {{ %(path)s }}",
    "NotATable": "%(name)s is a string, not a table",
    "MissingKey": "missing {{ %(path)s }}",
    "NullValue": "missing {{ %(path)s }}",
    "NilItem": "{{ item }} is nil (not inside a fanout arm)",
    "NilArgv": "{{ %(path)s }} is nil (the args string is not JSON)",
    "Serialize": "global '%(name)s' in {{ %(path)s }} is not JSON data",
}


class Placeholder(NamedTuple):
    before: str  # the literal text since the previous placeholder, escapes undone
    path: str
    offset: int  # in characters, of the opening braces in the prose
    fault: str | None  # the kind of fault that its spelling alone makes certain


def scan(prose: str) -> tuple[list[Placeholder], str]:
    """The placeholders in order, and the literal text after the last one."""
    placeholders: list[Placeholder] = []
    literal: list[str] = []
    position = 0
    while found := _ESCAPE_OR_OPENER.search(prose, position):
        literal.append(prose[position : found.start()])
        position = found.end()
        if found[0] != "{{":
            literal.append(found[0][1])
            continue
        close = prose.find("}}", position)
        if close < 0:
            return [*placeholders, Placeholder("".join(literal), "", found.start(), "Unclosed")], ""
        path = trim(prose[position:close])
        placeholders.append(Placeholder("".join(literal), path, found.start(), _spelling_fault(path)))
        literal, position = [], close + 2
    return placeholders, "".join(literal) + prose[position:]


def _spelling_fault(path: str) -> str | None:
    root, *keys = segments = path.split(".")
    if any(not segment or segment != trim(segment) for segment in segments):
        return "EmptySegment"
    if root in ("args", "item") and keys:
        return "NotATable"
    if root in ("var", "sys") and not keys:
        return "BadPath"
    return "Serialize" if root == "prose" else None


def fault_message(kind: str, placeholder: Placeholder, prose: str) -> str:
    names = {"path": _preview(placeholder.path), "name": _preview(placeholder.path.partition(".")[0])}
    return f"{_MESSAGES[kind] % names} [{kind} at byte {len(prose[: placeholder.offset].encode())}]"


def fault_hint(kind: str, placeholder: Placeholder) -> str | None:
    root, _, keys = placeholder.path.partition(".")
    if kind == "NotATable" and root == "item":
        return f"write `member = item` in Lua before `prose` is read, then {{{{ member.{keys} }}}}"
    if kind == "NotATable":
        return f"declared arguments are fields of `argv`: write {{{{ argv.{keys} }}}}"
    if kind == "NilArgv":
        name = keys.partition(".")[0] or "NAME"
        how = worded(f"-a {name}=VALUE", f'`args={{"{name}": VALUE}}`')
        return f"this prompt takes its arguments by name: pass {how}"
    if kind in ("Unclosed", "EmptySegment"):
        return "write \\{{ for literal braces"
    if kind == "UnknownNamespace":
        return "placeholders see globals, not locals; write \\{{ for literal braces"
    return None


def _preview(text: str) -> str:
    shown = escape_controls(text[:_PREVIEW_LENGTH])
    return shown + "..." if len(text) > _PREVIEW_LENGTH else shown
