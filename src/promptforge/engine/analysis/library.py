"""The findings of all the files of a program, with the rules that hold one file against another."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from promptforge.contract.errors import Edit, Finding, PromptError, did_you_mean
from promptforge.engine.analysis.findings import bounded, prompt_findings, silencer_of
from promptforge.engine.analysis.lua import Value
from promptforge.engine.analysis.references import Reference
from promptforge.engine.library import SPAN, File, Library
from promptforge.prompt.arguments import converted, declared_arguments
from promptforge.prompt.tree import Frontmatter

_Problem = tuple[str, int, str | None]  # a message, its offset in the block, and a hint


def library_findings(library: Library) -> list[Finding]:
    """By file, in the order in which the files were found, and then by line."""
    findings: dict[Finding, None] = {}  # a module that several prompts require is examined with each
    for file in library.files.values():
        of_file = [*bounded(_call_findings(library, file)), *_cycle_findings(library, file)]
        if of_file:
            of_file = list(silencer_of(file.prompt, [file.module] if file.module else []).unsilenced(of_file))
        if file.prompt:
            of_file += prompt_findings(file.prompt, [each.module for each in library.modules_of(file) if each.module])
        for finding in of_file:
            name, line = library.place(library.file_field(file), finding.line)
            findings[replace(finding, file=name, line=line, edits=_in_own_file(finding.edits))] = None
    ranks = {library.file_field(file): rank for rank, file in enumerate(library.files.values())}
    return sorted(findings, key=lambda each: (ranks[each.file], each.line is None, each.line or 0, each.column or 0))


def _in_own_file(edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
    return tuple(structs.replace(edit, line=edit.line % SPAN, end_line=edit.end_line % SPAN) for edit in edits)


def _target(library: Library, holder: File, reference: Reference) -> File | None:
    return library.files.get(holder.targets.get(reference.path or "", ""))


def _call_findings(library: Library, holder: File) -> Iterator[Finding]:
    for reference in holder.references:
        target = _target(library, holder, reference)
        if target and target.prompt and reference.function == "run":
            front = target.prompt.front
            for message, offset, hint in (*_argument_problems(front, reference), *_input_problems(front, reference)):
                is_certain = not reference.use.protected
                yield reference.block.finding(
                    "child-arguments", is_certain, f"{reference.path}: {message}", offset, hint
                )


def _given(reference: Reference, position: int) -> dict[str, Value] | None:
    """The fields of the table at that place among the call's arguments. None if the text does not show them."""
    arguments = reference.use.arguments
    if position >= len(arguments):
        return None if arguments[-1].kind in ("function_call", "vararg_expression") else {}
    return {} if arguments[position].kind == "nil" else arguments[position].fields


def _argument_problems(front: Frontmatter, reference: Reference) -> Iterator[_Problem]:
    if (given := _given(reference, 1)) is None:
        return
    declared = declared_arguments(front)
    for name, value in given.items():
        if name not in declared:
            hint = did_you_mean(name, declared) or f"it declares: {', '.join(declared) or 'no arguments'}"
            yield f"unknown argument `{name}`", value.offset, hint
        elif value.constant is not None and value.constant != "":
            try:
                converted(name, declared[name].type, value.constant)
            except PromptError as error:
                yield error.message, value.offset, error.hint
    for name, argument in declared.items():
        if argument.is_required and (name not in given or given[name].kind == "nil"):
            yield f"missing argument `{name}`", reference.offset, f"pass it in a table: {{{name} = ...}}"


def _input_problems(front: Frontmatter, reference: Reference) -> Iterator[_Problem]:
    if (options := _given(reference, 2)) is None:
        return
    for name, value in options.items():
        if name != "input":
            yield f"prompts.run has no option `{name}`", value.offset, "its one option is `input`"
        elif not front.input:
            yield "the prompt declares no `input:` file", value.offset, None
    if front.input and "input" not in options:
        yield f"the prompt needs its input {front.input.path}", reference.offset, "pass {input = text} after the args"


def _unavoidable(library: Library, holder: File) -> Iterator[tuple[Reference, File]]:
    """The calls that every run of a file makes, with the files that they enter."""
    may_jump = any(each.module and "jump" in each.module.source for each in library.modules_of(holder))
    for reference in holder.references:
        target = _target(library, holder, reference)
        if target and reference.is_unavoidable and reference.function != "offer" and not may_jump:
            yield reference, target


def _cycle_findings(library: Library, start: File) -> Iterator[Finding]:
    """The first call of `start` that cannot help leading back to it."""
    seen: set[File] = set()
    for reference, target in _unavoidable(library, start):
        ways = [[start, target]]
        for way in ways:  # grows as it is read
            if way[-1] is start:
                message = "this cycle cannot end: " + " -> ".join(file.name for file in way)
                yield reference.block.finding(
                    "cycle", True, message, reference.offset, "put one of its calls under a condition"
                )
                return
            if way[-1] not in seen:
                seen.add(way[-1])
                ways += [[*way, following] for _, following in _unavoidable(library, way[-1])]
