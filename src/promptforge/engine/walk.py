"""A chain's walk: from section to section, and through each section's blocks."""

from functools import partial
from hashlib import blake2b
from struct import unpack
from types import GeneratorType
from typing import Any, NamedTuple

from promptforge.contract.events import SectionEnded, SectionStarted
from promptforge.engine.calls import serve
from promptforge.engine.calls.control import resolved
from promptforge.engine.calls.pages import draw_pages
from promptforge.engine.calls.section import result_text
from promptforge.engine.faults import Fault, uncaught
from promptforge.engine.run import Run
from promptforge.engine.shown_var import shown_var
from promptforge.engine.state import Chain, Parking, SectionEntry
from promptforge.engine.vm import Reply, Scalar, Vm, failure, success
from promptforge.prompt.tree import LuaBlock, Section, next_sibling


class Jump(NamedTuple):
    target: str
    line: int | None


Ending = str | Jump | None  # of a block or a section: a result, a jump, or neither


def walk(run: Run, chain: Chain, start: Section) -> Parking[str]:
    """The chain's result. Raises `Fault` if it fails."""
    vm = run.vms.take()
    try:
        vm.begin_chain(chain.arguments.text, chain.var)
        result = yield from _sections(run, chain, vm, start)
        _refuse_live_tasks(chain)
    finally:
        run.vms.give_back(vm)
        run.end_chain(chain)
    if result is not None:
        return result
    return run.result_without_return() if start.level == 1 else ""


def _sections(run: Run, chain: Chain, vm: Vm, start: Section) -> Parking[str | None]:
    section: Section | None = start
    if start.level == 1 and not (start.blocks or start.trailing):
        chain.entries += 1  # the H1 pass keeps its id even when there is none
        section = _fall_through(start, start)
    is_child_prompt = start.level == 1 and chain.parent is not None
    while section:
        arguments = chain.arguments.text if is_child_prompt and chain.section is None else None
        entry = _new_entry(run, chain, vm, section)
        ending = yield from _visit(entry, is_child_prompt, arguments)
        if isinstance(ending, str):
            if chain.parent is None:  # the run's result
                yield from draw_pages(entry, ending)
            return ending
        section = resolved(ending.target, section, ending.line) if ending else _fall_through(section, start)
    return None


def _fall_through(section: Section, start: Section) -> Section | None:
    if section.level == 1:
        return next(iter(section.children), None)
    while not next_sibling(section) and section.parent and section.level > start.level:
        section = section.parent
    return next_sibling(section)


def _refuse_live_tasks(chain: Chain) -> None:
    if ids := ", ".join([task.id for task in chain.live_tasks.values() if task.origin == "author"]):
        advice = "wait on or cancel every task a chain spawns before it ends"
        message = f"chain ended with author tasks still live: {ids}; {advice}"
        raise Fault(message, "tasks_live", {"tasks": ids}, line=chain.section.line if chain.section else None)


def _new_entry(run: Run, chain: Chain, vm: Vm, section: Section) -> SectionEntry:
    entry = SectionEntry(run, chain, vm, section, f"{chain.id}.{chain.entries}")
    if chain.entries == 0 and chain is chain.task.chain:
        entry.item, entry.index = chain.task.item, chain.task.index
    chain.section = section
    chain.entries += 1
    return entry


def _visit(entry: SectionEntry, is_in_child_prompt: bool, arguments: str | None) -> Parking[Ending]:
    run, section, chain = entry.run, entry.section, entry.chain
    run.check_may_go_on()
    caller = chain.parent.id if chain.parent else None
    started = SectionStarted(text=section.name, chain=chain.id, id=entry.id, caller=caller, file=run.file)
    started.member, started.item, started.arguments = entry.index, entry.item, arguments
    run.emit(started)
    ended = SectionEnded(text=section.name, chain=chain.id, id=entry.id, status="stopped")
    try:
        yield from _set_up(entry)
        ending = yield from _blocks(entry)
        repairs_argv = section.level == 1 and not isinstance(ending, str)
        yield from _stage(entry, None, "leave", repairs_argv, run.var_allowance.grant())
        ended.status = "done"
        ended.var, ended.var_is_whole = shown_var(entry)
        if is_in_child_prompt:
            ended.output = _prompt_result(entry, ending)
    except Fault as fault:
        fault.line = fault.line or section.line
        ended.status, ended.error = "failed", fault.message
        ended.file, ended.line = run.place_of(fault)
        raise
    finally:
        ended.caught = entry.caught
        if (ended.error is not None or entry.caught) and chain is chain.task.chain:
            ended.item = chain.task.item
        run.emit(ended)
    return ending


def _prompt_result(entry: SectionEntry, ending: Ending) -> str | None:
    """The result of the prompt, if its walk ends with this section."""
    if ending is None and not _fall_through(entry.section, entry.run.prompt.title):
        return entry.run.result_without_return()
    return ending if isinstance(ending, str) else None


def _set_up(entry: SectionEntry) -> Parking[None]:
    run, in_h1 = entry.run, entry.section.level == 1
    entry.vm.serve = partial(serve, entry)
    random_seeds = unpack("<qq", blake2b(f"{run.setup.seed} {entry.id}".encode(), digest_size=16).digest())
    entry.vm.enter(run.limits.lua_heap_bytes, in_h1, random_seeds)
    if in_h1 or entry.item is not None:
        yield from _stage(entry, None, "seed", entry.item)
    for plugin_id, bytecode in run.bound.preludes.items():
        yield from _stage(entry, None, "prelude", plugin_id, bytecode)
    if library := run.prompt.shared:
        ending = yield from _stage(entry, library, "library", library.bytecode)
        if isinstance(ending, Jump):
            raise Fault("jump is not available during shared library load", line=ending.line)


def _blocks(entry: SectionEntry) -> Parking[Ending]:
    for block in entry.section.blocks:
        try:
            ending = yield from _stage(entry, block, "block", block.bytecode, entry.run.bound.alias_globals)
        except Fault as fault:
            raise fault.through_h1_gate() if entry.section.level == 1 else fault from None
        if ending is not None:
            return ending
    return None


def _stage(entry: SectionEntry, block: LuaBlock | None, stage: str, *arguments: Scalar) -> Parking[Ending]:
    """Runs one function of stages.lua to its end, serving the calls that it suspends in."""
    entry.block = block
    if block:
        entry.run.blocks_by_line[block.line] = block
        entry.run.shared.running_at = entry.run.file, block.line
    what, *values = entry.vm.start(stage, *arguments)
    while what not in ("value", "jump", "failure"):
        entry.line, *values = values
        reply = yield from _serve_suspended(entry, what, values)
        entry.run.shared.running_at = entry.run.file, entry.line
        what, *values = entry.vm.resume(reply)
    if what == "failure":
        fault = uncaught(entry.run.bound.source.name, block, entry.run.blocks_by_line, *values)
        fault.cause = fault.cause or entry.failed_effect
        raise fault
    if what == "jump":
        return Jump(*values)
    return None if values[0] is None else result_text(values[0])


def _serve_suspended(entry: SectionEntry, call: str, arguments: list[Any]) -> Parking[Reply]:
    entry.failed_effect = None
    try:
        result = serve(entry, call, *arguments)
        return success((yield from result) if isinstance(result, GeneratorType) else result)
    except Fault as fault:
        entry.failed_effect = fault.cause
        fault.worded, fault.line = True, fault.line or entry.line
        return failure(fault)
