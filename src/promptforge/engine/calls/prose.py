"""Hands Lua the running block's prose, one placeholder at a time."""

from typing import NoReturn

from promptforge.base.json import from_json
from promptforge.contract.errors import did_you_mean
from promptforge.engine.calls.section import sys_fields
from promptforge.engine.faults import Fault
from promptforge.engine.state import SectionEntry
from promptforge.prompt.placeholders import Placeholder, fault_hint, fault_message, scan


def item_text(item: str) -> str:
    """A fanout member, given as JSON, as `{{ item }}` shows it."""
    return str(from_json(item)) if item.startswith('"') else item


def prose_piece(entry: SectionEntry, number: int) -> tuple[str, str | None, bool]:
    """Text that is ready, then the path that Lua must resolve after it, and whether this is the end."""
    placeholders, tail = _scanned(entry)
    if number == len(placeholders):
        return tail, None, True
    placeholder = placeholders[number]
    if placeholder.fault:
        fail_placeholder(entry, number, placeholder.fault)
    root, _, key = placeholder.path.partition(".")
    if root == "args":
        value = entry.chain.arguments.text
    elif root == "item":
        value = item_text(entry.item) if entry.item is not None else fail_placeholder(entry, number, "NilItem")
    elif root == "sys":
        fields = sys_fields(entry)
        if key not in fields:
            fail_placeholder(entry, number, "MissingKey", None, key, "\n".join(fields))
        value = str(fields[key])
    else:
        return placeholder.before, placeholder.path, False
    return placeholder.before + value, None, False


def fail_placeholder(
    entry: SectionEntry, number: int, kind: str, detail: str | None = None, name: str | None = None, known: str = ""
) -> NoReturn:
    """`name` is the key or global that is missing, and `known` has those that exist, one to a line."""
    assert entry.block and entry.block.prose
    prose, placeholder = entry.block.prose, _scanned(entry)[0][number]
    above = prose.text[: placeholder.offset]
    may_be_misspelt = not detail and kind != "NilArgv"
    nearest = did_you_mean(name, set(known.split("\n")) - {name}) if name and may_be_misspelt else None
    raise Fault(
        fault_message(kind, placeholder, prose.text),
        detail=detail,
        hint=nearest or fault_hint(kind, placeholder),
        line=prose.line + above.count("\n"),
        column=len(above) - above.rfind("\n") if "\n" in above else prose.column + len(above),
    )


def _scanned(entry: SectionEntry) -> tuple[list[Placeholder], str]:
    block, scanned = entry.block, entry.run.scanned_prose
    if not block or not block.prose:
        return [], ""
    if block.line not in scanned:
        scanned[block.line] = scan(block.prose.text)
    return scanned[block.line]


CALLS = (prose_piece, fail_placeholder)
