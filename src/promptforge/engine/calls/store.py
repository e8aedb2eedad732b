"""The `store` functions: the path's rules, then the claim, then the operation."""

from typing import Any

from promptforge.base.json import to_json
from promptforge.contract.errors import PromptError
from promptforge.engine.calls.pages import draw_pages
from promptforge.engine.faults import Fault
from promptforge.engine.state import Parking, SectionEntry
from promptforge.engine.store import range_fault
from promptforge.engine.store_paths import Glob, check_path

_RANGED_READS = ("read", "read_numbered")
_WRITES = ("write", "append", "str_replace")


def store_now(entry: SectionEntry, operation: str, path: str, *arguments: Any) -> Any:
    """Does one store operation without giving up the task's turn."""
    try:
        return _claim_and_do(entry, operation, path, *arguments)
    except PromptError as error:  # a conflict or a limit, which ends the whole run
        if error.line or entry.run.file:
            error.line = error.line or entry.line
            entry.run.locate_error(error)
        raise


def _claim_and_do(entry: SectionEntry, operation: str, path: str, *arguments: Any) -> Any:
    run = entry.run
    if operation == "glob":
        glob = Glob(path)
        run.claims.glob(entry, glob)
        return to_json(run.store.glob(glob))
    if operation in _RANGED_READS and arguments[0] is None and arguments[1] is not None:
        raise range_fault(path, "start is required when end is given")
    check_path(path)
    claim = run.claims.read if operation in _RANGED_READS or operation == "exists" else run.claims.write
    claim(entry, path)
    if operation in _WRITES:
        if any(run.images.pages_to_draw(entry.chain.id, text) for text in arguments):
            raise Fault("a page cannot be drawn here, where Lua cannot wait", hint="write it outside this callback")
        arguments = tuple(run.images.put_into_output(text, run.limits) for text in arguments)
    return getattr(run.store, operation)(path, *arguments)


def store_and_park(entry: SectionEntry, operation: str, path: str, *arguments: Any) -> Parking[Any]:
    """Does one store operation, then lets other tasks run, whether or not it failed."""
    for text in arguments if operation in _WRITES else ():
        yield from draw_pages(entry, text)
    turn_for_others = entry.run.scheduler.park_on_store(entry.chain.task)
    try:
        result = store_now(entry, operation, path, *arguments)
    except Fault:
        yield from turn_for_others
        raise
    yield from turn_for_others
    return result


CALLS = (store_now, store_and_park)
