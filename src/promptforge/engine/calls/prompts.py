"""The Plugin `promptforge/prompts`. Each call gets `holder`: the module whose code made it, or None for the prompt."""

import re
import time
from typing import Any

from promptforge.base.json import from_json
from promptforge.base.text import quoted
from promptforge.contract.envelope import wrap_untrusted
from promptforge.contract.errors import PromptError
from promptforge.engine.arguments import derive_arguments
from promptforge.engine.calls.control import MAX_DEPTH
from promptforge.engine.faults import Fault
from promptforge.engine.library import File
from promptforge.engine.state import NO_VAR, Chain, Parking, SectionEntry
from promptforge.prompt.arguments import child_arguments, child_store, declared_arguments
from promptforge.prompt.tree import Frontmatter

_INPUT = "input"  # the parameter by which a model gives an offered prompt its declared input
_LONGEST_TOOL_NAME = 64


def _target(entry: SectionEntry, function: str, holder: str | None, path: str) -> File:
    run = entry.run
    files = run.shared.library.files
    name = (files[holder] if holder else run.bound.source).targets.get(path)
    if name is None or (files[name].module is not None) != (function == "require"):
        hint = f"files are read before the run starts, so write the call out in full: prompts.{function}('{path}')"
        raise Fault(f"prompts.{function}: this file does not name {path} in such a call", hint=hint)
    return files[name]


def run_prompt(
    entry: SectionEntry, holder: str | None, path: str, text: str | None, named: str | None, input: str | None
) -> Parking[str]:
    """`prompts.run`. The arguments are either `text`, or `named` as JSON."""
    file = _target(entry, "run", holder, path)
    assert file.prompt
    front = file.prompt.front
    try:
        if text is None:
            text = child_arguments(front, from_json(named) if named else {})
        store = child_store(front, input)
    except PromptError as error:
        raise Fault(f"prompts.run: {path}: {error.message}", hint=error.hint) from None
    return _walk_child(entry, file, text, store)


def _walk_child(entry: SectionEntry, file: File, arguments: str, store: dict[str, bytes]) -> Parking[str]:
    """Runs a prompt as a chain of the caller's own task, as `call` runs a section."""
    caller = entry.chain
    if len(entry.run.callers) >= MAX_DEPTH:
        hint = "a prompt that runs itself, or one of its callers, needs a case in which it does not"
        raise Fault(f"prompts.run recursion exceeded cap of {MAX_DEPTH}", hint=hint)
    run = entry.run.child(file, store, entry.line)
    derived = derive_arguments(run.prompt.front, arguments, run.setup.edition)
    chain = Chain(caller.next_child_id(), caller, caller.task, derived, NO_VAR, caller.limit, 0)
    run.shared.running_since = time.monotonic()
    caller.calling = True
    try:
        return (yield from run.walk(run, chain, run.prompt.title))
    except Fault as fault:
        run.locate(fault)
        raise
    finally:
        caller.calling = False


def offer_prompt(entry: SectionEntry, holder: str | None, path: str) -> str:
    """`prompts.offer`: makes the prompt a local tool of the section, and returns the tool's name."""
    file = _target(entry, "offer", holder, path)
    assert file.prompt
    front = file.prompt.front
    name = re.sub(r"[^A-Za-z0-9_-]", "_", front.name)[:_LONGEST_TOOL_NAME]
    if entry.offered_prompts.get(name) == file.name:
        return name
    if name in entry.run.slots or name in entry.local_tools:
        hint = f"change the `name` of {path}, or the other tool's alias"
        raise Fault(f"prompts.offer: this section already has a tool named {quoted(name)}", hint=hint)
    if front.input and _INPUT in declared_arguments(front):
        raise Fault(f"prompts.offer: {path} has both an `input:` file and an argument named `input`")
    entry.offered_prompts[name] = file.name
    entry.local_tools[name] = {"name": name, "description": front.description, "parameters": _parameters(front)}
    return name


def _parameters(front: Frontmatter) -> dict[str, Any]:
    properties, required = {}, []
    for name, argument in declared_arguments(front).items():
        schema = {"type": argument.type, "description": argument.description, "default": argument.default}
        properties[name] = {key: value for key, value in schema.items() if value is not None}
        if argument.is_required:
            required.append(name)
    if front.input:
        properties[_INPUT] = {"type": "string", "description": front.input.description}
        required.append(_INPUT)
    return {"type": "object", "properties": properties, "required": required}


def run_offered_prompt(entry: SectionEntry, name: str, arguments: str) -> Parking[str]:
    """The text for the model. A slip in its arguments goes back to it, and a failure of the prompt is raised."""
    file = entry.run.shared.library.files[entry.offered_prompts[name]]
    assert file.prompt
    front, named = file.prompt.front, from_json(arguments) or {}
    input = named.pop(_INPUT, None) if front.input else None
    if front.input and not isinstance(input, str):
        return f"{name}: the argument `{_INPUT}` must be text"
    try:
        text = child_arguments(front, named)
    except PromptError as error:
        return f"{name}: {error.message}"
    # As with a task that the model starts, the result may repeat what a page or a document said.
    result = yield from _walk_child(entry, file, text, child_store(front, input))
    return wrap_untrusted(result, entry.run.setup)


def find_module(entry: SectionEntry, holder: str | None, path: str) -> str:
    return _target(entry, "require", holder, path).name


def module_bytecode(entry: SectionEntry, name: str) -> bytes:
    module = entry.run.shared.library.files[name].module
    assert module
    entry.run.blocks_by_line[module.line] = module
    return module.bytecode


CALLS = (run_prompt, offer_prompt, run_offered_prompt, find_module, module_bytecode)
