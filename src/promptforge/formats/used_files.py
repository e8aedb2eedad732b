"""Joins a prompt to the files that it uses, which come from the disk or from a run's record."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from promptforge.base.projects import PROJECT_FILE, find_project, is_inside
from promptforge.contract.errors import Finding, PromptError, did_you_mean
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.source import read_source
from promptforge.engine.analysis.findings import caching_notes, version_findings
from promptforge.engine.library import Library
from promptforge.engine.linking import Read, link
from promptforge.engine.program import PromptProgram
from promptforge.formats import Examined, looks_like_a_program


def with_used_files(program: Program, limits: Limits, read: Read) -> Program:
    assert isinstance(program, PromptProgram)
    try:
        return _joined(program, link(program.library.first, limits, read))
    except PromptError as error:
        error.path = program.path_of(error.file)
        raise


@lru_cache(maxsize=16)  # so that unchanged files are not examined again for every run
def _joined(first: PromptProgram, library: Library) -> Program:
    assert library.first.prompt
    return PromptProgram(first.path, first.source, library.first.prompt, library)


def examine_prompt(program: Program, limits: Limits) -> Examined:
    """The findings of a prompt that parses. A file that it cannot use is one more."""
    assert isinstance(program, PromptProgram) and program.library.first.prompt
    findings, faults = list(version_findings(program.library.first.prompt)), list[PromptError]()
    findings += caching_notes(program.library.first.prompt)
    if program.uses_files:
        disk = Disk(Path(program.path), limits)
        program = _joined(program, link(program.library.first, limits, disk.read, faults.append))
    findings += [Finding.of(fault, "parse-error" if fault.parse_kind else "unusable-file") for fault in faults]
    sources = {fault.file: fault.source or "" for fault in faults if fault.file}
    return Examined([*findings, *program.findings], sources | program.sources)


class Disk:
    """Reads only what lies inside the first prompt's project, or with no project, inside its folder."""

    def __init__(self, first: Path, limits: Limits, other_version: Callable[[Path], str] | None = None) -> None:
        """`other_version` gives the text of each file, in place of what the disk has now."""
        self._folder, self._limits, self._other_version = first.parent, limits, other_version

    @cached_property
    def _project(self) -> Path | None:
        return find_project(self._folder)

    def read(self, name: str) -> str:
        path = self._folder / name
        self._refuse_outside(path, name)
        if self._other_version:
            return self._other_version(path)
        if not os.path.isfile(path):  # nor is a pipe, whose reading might never end
            neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
            hint = did_you_mean(path.name, set(neighbours) - {path.name}) or "a path starts at the file that holds it"
            raise PromptError("Parse", f"there is no file {name}", hint=hint)
        try:
            source = read_source(path, self._limits)
        except PromptError as error:
            error.file = name if error.line else None  # a fault with no line of its own is shown at the call
            raise
        if name.lower().endswith(".md") and not looks_like_a_program(name, source.removeprefix("\ufeff")):
            hint = "its frontmatter needs `promptforge: 0`"
            raise PromptError("Parse", f"{name} is not a PromptForge prompt", hint=hint)
        return source

    def _refuse_outside(self, path: Path, name: str) -> None:
        if self._project and not is_inside(path, self._project.parent):
            hint = f"the project is the folder {self._project.parent}, and links are followed"
            raise PromptError("Parse", f"{name} is outside the project", hint=hint)
        if not self._project and not is_inside(path, self._folder):
            hint = f"to make a folder above it the project, put an empty {PROJECT_FILE} there"
            raise PromptError("Parse", f"{name} is outside the project, which is the first prompt's folder", hint=hint)


def read_recorded(sources: Mapping[str, str], name: str) -> str:
    if name not in sources:
        raise PromptError("Parse", f"the run has no copy of {name}")
    return sources[name]
