"""Finds prompts and pipelines on disk, and checks them."""

import io
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import webencodings

from promptforge.base.json import encodable
from promptforge.base.projects import PROJECT_FILE, find_project, is_inside
from promptforge.checks.plugin_globals import without_plugin_globals
from promptforge.config.reader import config_for_reading, named_project
from promptforge.config.settings import Config
from promptforge.contract.errors import Finding, PromptError
from promptforge.contract.program import path_of_file
from promptforge.contract.source import read_source
from promptforge.formats import SUFFIXES, examine, is_pipeline_path, looks_like_a_program, lua_fault
from promptforge.system.walk import every_file

_SNIFFED_BYTES = 1 << 20

# What a finding can point at: a placeholder, a string, or a name with its keys.
_TOKEN = re.compile(r"""\{\{.*?\}\}|\{\w+\}|"[^"]*+"|'[^']*+'|\w++(?:[.:/-]\w++)*+""")
_ABOUT_A_LINE = ("unsent-prose", "unasked-model", "accidental-heading", "unwritten-output")


@dataclass(frozen=True, slots=True)
class Checked:
    path: Path
    source: str  # empty when the file could not be read
    findings: list[Finding]


def find_files(paths: Iterable[Path], also: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Each file that is named, and the prompts and pipelines under each folder; none twice. `also` picks others."""
    seen: set[Path] = set()
    for path in paths:
        files = (file for file in every_file(path) if also(file) or _is_program(file)) if path.is_dir() else [path]
        for file in files:
            if file.absolute() not in seen:
                seen.add(file.absolute())
                yield file


def check_files(files: Iterable[Path], config_path: Path | None = None) -> list[Checked]:
    """The files that have findings, among these, those that they use and their projects'. No finding is given twice."""
    faulty: dict[str, Checked] = {}
    for checked in _check_all(files, config_path):
        known = faulty.setdefault(os.path.realpath(checked.path), replace(checked, findings=[]))
        known.findings.extend(checked.findings)
    return [replace(checked, findings=_in_order(checked.findings)) for checked in faulty.values()]


def check_text(path: Path, text: str, config_path: Path | None = None) -> list[Finding]:
    """The findings that `check` would give for `path` if it held `text`, such as an editor's unsaved buffer.

    The project and the files that it uses are read from the disk, and their own findings are left out.
    """
    try:
        config = config_for_reading(config_path, path.parent)
    except PromptError:
        config = Config()
    limits = config.limits
    if len(text.encode(errors="replace")) > limits.file_bytes:
        return _failed(path, limits.exceeded("file_bytes", str(path))).findings
    of_path = (checked for checked in _check_source(path, encodable(text), config) if checked.path == path)
    return _in_order(finding for checked in of_path for finding in checked.findings)


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    """From top to bottom, and none twice."""
    return sorted(dict.fromkeys(findings), key=lambda each: (each.line is None, each.line or 0, each.column or 0))


def _check_all(files: Iterable[Path], config_path: Path | None) -> Iterator[Checked]:
    config_by_project: dict[Path | None, Config] = {}
    for file in files:
        project = named_project(config_path) or find_project(file.parent)
        if project not in config_by_project:
            config_by_project[project] = yield from _check_project(project, config_path, file.parent)
        if file.name != PROJECT_FILE:
            yield from _check_file(file, config_by_project[project])


def _check_project(project: Path | None, config_path: Path | None, folder: Path) -> Generator[Checked, None, Config]:
    """The faults of a project's file and of its Lua Plugins. Returns the configuration that holds there."""
    try:
        config = config_for_reading(config_path, folder)
    except PromptError as error:
        if project is None or error.path != str(project):
            raise
        yield _failed(project, error)
        return Config()
    for plugin in config.plugins.values():
        if project and plugin.folder == project.parent and plugin.lua and is_inside(plugin.lua, project.parent):
            yield from _check_file(plugin.lua, config)
    return config


def _check_file(path: Path, config: Config) -> Iterator[Checked]:
    try:
        source = read_source(path, config.limits)
    except PromptError as error:
        yield _failed(path, error)
        return
    yield from _check_source(path, source, config)


def _check_source(path: Path, source: str, config: Config) -> Iterator[Checked]:
    if path.suffix.lower() == ".lua":
        if fault := lua_fault(source, path.name):
            yield with_places(path, source, [fault])
        return
    examined = examine(source, str(path), config.limits)
    for file, findings in groupby(without_plugin_globals(examined.findings, config), key=lambda finding: finding.file):
        in_file = [replace(finding, file=None) for finding in findings]
        yield with_places(Path(path_of_file(str(path), file)), examined.sources[file] if file else source, in_file)


def with_places(path: Path, source: str, findings: list[Finding]) -> Checked:
    """A file with its findings, each of which now has a column and an end."""
    return Checked(path, source, with_ends(findings, lines_of(path, source)))


def _failed(path: Path, error: PromptError) -> Checked:
    return with_places(path, error.source or "", [Finding.of(error, "unusable-file")])


def _is_program(path: Path) -> bool:
    if path.suffix.lower() not in SUFFIXES:
        return False
    try:
        with path.open("rb") as file:
            start, _ = webencodings.decode(file.read(_SNIFFED_BYTES), "utf-8")
    except OSError:
        return True  # whoever reads it says why that fails
    # One that is in UTF-16 or has lone CRs is found too, so that its fault is reported.
    return looks_like_a_program(path.name, start.replace("\r", "\n"))


def lines_of(path: Path, source: str) -> list[str]:
    """The lines with their ends, and without the byte order mark. A lone CR ends a line in YAML and Lua files."""
    is_code = is_pipeline_path(path.name) or path.suffix.lower() == ".lua"
    return io.StringIO(source.removeprefix("\ufeff"), newline="" if is_code else "\n").readlines()


def with_ends(findings: list[Finding], lines: list[str]) -> list[Finding]:
    """A finding that has no end of its own reaches to the end of the token at its place, or else of its line."""
    return [_with_end(finding, lines) for finding in findings]


def _with_end(finding: Finding, lines: list[str]) -> Finding:
    if finding.line is None or finding.end_line is not None:
        return finding
    text = lines[finding.line - 1].rstrip() if finding.line <= len(lines) else ""
    start = (finding.column or 1) - 1
    token = None if finding.code in _ABOUT_A_LINE else _TOKEN.match(text, start)
    end = token.end() if token else max(len(text), start)
    return replace(finding, column=start + 1, end_line=finding.line, end_column=end + 1)
