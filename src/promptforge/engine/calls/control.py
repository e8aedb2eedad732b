"""`call` and `list_from_section`, and the checks that every new chain passes."""

import time
from collections.abc import Callable

from promptforge.base.json import to_json
from promptforge.engine.arguments import derive_arguments
from promptforge.engine.faults import Fault
from promptforge.engine.state import Chain, Parking, SectionEntry
from promptforge.prompt.tree import HeadingError, Section, resolve

MAX_DEPTH = 8


def resolved(
    reference: str, origin: Section, line: int | None = None, rule: Callable[[str, Section], Section] = resolve
) -> Section:
    """The section that `reference` names, with a wrong heading raised as a `Fault`."""
    try:
        return rule(reference, origin)
    except HeadingError as error:
        raise Fault(error.message, hint=error.hint, line=line) from None


def check_depth(chain: Chain, call_name: str) -> None:
    if chain.depth >= MAX_DEPTH:
        hint = "a section that returns nothing falls through to its next sibling, which may be its caller"
        raise Fault(f"{call_name} recursion exceeded cap of {MAX_DEPTH}", hint=hint)


def call(entry: SectionEntry, reference: str, input: str | None) -> Parking[str]:
    """`call`: runs a new chain in the caller's own task, and returns its result."""
    run, caller = entry.run, entry.chain
    check_depth(caller, "call")
    target = resolved(reference, entry.section)
    arguments = caller.arguments if input is None else derive_arguments(run.prompt.front, input, run.setup.edition)
    chain = Chain(caller.next_child_id(), caller, caller.task, arguments, caller.var, caller.limit, caller.depth + 1)
    run.shared.running_since = time.monotonic()
    caller.calling = True
    try:
        return (yield from run.walk(run, chain, target))
    finally:
        caller.calling = False


def list_items(entry: SectionEntry, reference: str) -> bytes:
    section = resolved(reference, entry.section)
    if not section.items:
        hint = "every line of a list section starts with `- `, `* ` or a number, and it has no Lua block"
        raise Fault(f"section `{section.name}` has no pre-parsed items", hint=hint)
    return to_json(section.items)


CALLS = (call, list_items)
