"""Gathers the files that a prompt leads to, before it runs. Whoever calls this decides where their text comes from."""

import posixpath
from collections.abc import Callable
from functools import lru_cache

from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.engine.analysis.references import Reference, module_references, prompt_references
from promptforge.engine.library import SPAN, File, Library
from promptforge.prompt.blocks import parse_module
from promptforge.prompt.fields import Report, refuse
from promptforge.prompt.parse import check_version, parse_prompt
from promptforge.prompt.tree import LuaBlock, Prompt

Read = Callable[[str], str]  # gives the text of a file by its name, or raises `PromptError`

MOST_FILES = 1000


def link(first: File, limits: Limits, read: Read, report: Report = refuse) -> Library:
    """The library that starts at the prompt `first`. With a `report` that returns, faulty files are left out."""
    return _Linker(first, limits, read, report).link()


class _Linker:
    def __init__(self, first: File, limits: Limits, read: Read, report: Report) -> None:
        assert first.prompt
        self._library = Library.of(File(first.name, first.source, first.prompt, None, _references_of(first.prompt)))
        self._limits, self._read, self._report = limits, read, report
        self._trails: dict[str, list[str]] = {first.name: []}  # for each file, the calls by which it was first found

    def link(self) -> Library:
        pending = [self._library.first]
        for holder in pending:  # grows as it is read
            for reference in holder.references:
                try:
                    name = _target_name(holder, reference)
                    if name not in self._library.files:
                        pending.append(self._add(name, holder, reference))
                    holder.targets[str(reference.path)] = name
                except PromptError as error:
                    self._report(error if error.file else self._at_reference(error, holder, reference))
        return self._library

    def _add(self, name: str, holder: File, reference: Reference) -> File:
        library = self._library
        if len(library.files) >= MOST_FILES:
            raise PromptError("Limit", f"a prompt may lead to at most {MOST_FILES} files")
        source = self._read(name)
        self._trails[name] = [f"{holder.name}:{self._place(reference)[0]}", *self._trails[holder.name]]
        try:
            if reference.function == "require":
                module, references = _module(source, name, len(library.modules) + 1)
                library.modules.append(file := File(name, source, None, module, references))
            else:
                prompt = _prompt(source, self._limits)
                file = File(name, source, prompt, None, _references_of(prompt))
        except PromptError as error:
            error.file, error.source, error.detail = name, source, error.detail or self._trail(name)
            raise
        library.files[name] = file
        return file

    def _at_reference(self, error: PromptError, holder: File, reference: Reference) -> PromptError:
        line, column = self._place(reference)
        return PromptError(
            "Limit" if error.kind == "Limit" else "Parse",
            f"prompts.{reference.function}: {error.message}",
            parse_kind=None if error.kind == "Limit" else "Structure",
            name=holder.prompt.front.name if holder.prompt else None,
            file=self._library.file_field(holder),
            source=holder.source,
            line=line,
            column=column,
            detail=self._trail(holder.name),
            hint=error.hint,
        )

    def _place(self, reference: Reference) -> tuple[int, int]:
        position, column = reference.block.place(reference.offset)
        return position % SPAN, column

    def _trail(self, name: str) -> str | None:
        return "called from " + ", ".join(self._trails[name]) if self._trails[name] else None


def _target_name(holder: File, reference: Reference) -> str:
    """The name of the file that a call means. Refuses one that it may not take."""
    path = reference.path
    if path is None:
        hint = "files are read before the run starts: write each call with its own path, in quotes and with `/`"
        raise PromptError("Parse", "the path must be a string literal", hint=hint)
    if not path.isprintable():
        raise PromptError("Parse", "the path has a character that cannot be shown", hint="type it again")
    if path.startswith(("/", "~")) or path[1:2] == ":":
        raise PromptError("Parse", f"{path} is not a relative path", hint="write it from this file's folder: './x.md'")
    suffix = posixpath.splitext(path)[1].lower()
    if suffix in (".yaml", ".yml"):
        raise PromptError("Parse", f"{path} is a pipeline, which a prompt cannot run")
    if reference.function == "require" and suffix != ".lua":
        hint = "a prompt is run with prompts.run" if suffix == ".md" else "write its whole name, as in './house.lua'"
        raise PromptError("Parse", f"{path} is not a .lua file", hint=hint)
    if reference.function != "require" and suffix != ".md":
        hint = "Lua is loaded with prompts.require" if suffix == ".lua" else "write its whole name, as in './x.md'"
        raise PromptError("Parse", f"{path} is not a prompt's .md file", hint=hint)
    return posixpath.normpath(posixpath.join(posixpath.dirname(holder.name), path))


# These go by a file's text, so that an edited file is never taken for its old self.


@lru_cache(maxsize=128)
def _prompt(source: str, limits: Limits) -> Prompt:
    prompt = parse_prompt(source, limits)
    check_version(prompt.front)
    return prompt


@lru_cache(maxsize=128)
def _module(source: str, name: str, number: int) -> tuple[LuaBlock, tuple[Reference, ...]]:
    module = parse_module(source, name, number * SPAN + 1)
    return module, module_references(module)


_references_of = lru_cache(maxsize=128)(prompt_references)
