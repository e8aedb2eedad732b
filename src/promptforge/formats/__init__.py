"""The one place that knows which format a file has. Each format is imported on first use."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from promptforge.contract.errors import Finding, PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.source import read_source

SUFFIXES = (".md", ".yaml", ".yml")
EVAL_SUFFIXES = (".eval.yaml", ".eval.yml")  # such a file is no pipeline

# A file of the later language `runvil` is found too, so that its author is told why it does not run.
_VERSION_KEY = re.compile(r"""^[ {"']*+(?:promptforge|runvil)["']? *:|, *["']?promptforge["']? *:""", re.MULTILINE)
# Indented keys count only in double quotes, as in a pipeline that is written as JSON.
_PIPELINE_KEY = re.compile(r"""^(?:[ {]++"|["']?)(version|name|about|actions)["']? *: *["']?(0\.0\.)?""", re.MULTILINE)


def is_pipeline_path(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def takes_own_options(path: str) -> bool:
    """Whether the words after such a file on a command line may be options of its own. Known before it is read."""
    return is_pipeline_path(path)


def load_program(path: Path, limits: Limits, read: Callable[[Path], str] | None = None) -> Program:
    """Reads the file, and every file that it uses, as they are now or as `read` has them. Raises the first fault."""
    program = _parse_alone(read(path) if read else read_source(path, limits), str(path), limits)
    if not program.uses_files:
        return program
    from promptforge.formats.used_files import Disk, with_used_files

    return with_used_files(program, limits, Disk(path, limits, read).read)


def parse_program(source: str, path: str, limits: Limits, sources: Mapping[str, str] | None = None) -> Program:
    """The same without the disk. `sources` has the files that it uses, as `Program.sources` gave them."""
    program = _parse_alone(source, path, limits)
    if not program.uses_files:
        return program
    from promptforge.formats.used_files import read_recorded, with_used_files

    return with_used_files(program, limits, partial(read_recorded, sources or {}))


@lru_cache(maxsize=16)  # a service or a worker runs the same few files again and again
def _parse_alone(source: str, path: str, limits: Limits) -> Program:
    try:
        if is_pipeline_path(path):
            from promptforge.pipeline.load import parse_pipeline
            from promptforge.pipeline.program import PipelineProgram

            return PipelineProgram(path, source, parse_pipeline(source, path, limits))
        from promptforge.engine.program import PromptProgram
        from promptforge.prompt.parse import parse_prompt

        return PromptProgram(path, source, parse_prompt(source, limits))
    except PromptError as error:
        error.path, error.source = path, source
        if path.lower().endswith(EVAL_SUFFIXES):
            error.hint = f"an eval is run with `promptforge eval {path}`"
        raise


class Examined(NamedTuple):
    findings: list[Finding]
    sources: dict[str, str]  # by the `file` of a finding


def examine(source: str, path: str, limits: Limits) -> Examined:
    """All the faults that one pass can find in a file and in those that it uses, whether or not they parse."""
    if is_pipeline_path(path):
        from promptforge.pipeline.load import pipeline_findings

        return Examined(pipeline_findings(source, path, limits), {})
    from promptforge.engine.analysis.findings import source_findings

    try:
        program = _parse_alone(source, path, limits)
    except PromptError:
        return Examined(source_findings(source, limits), {})
    from promptforge.formats.used_files import examine_prompt

    return examine_prompt(program, limits)


def lua_fault(source: str, name: str) -> Finding | None:
    """The syntax error in a Lua file, if it has one."""
    from promptforge.prompt.blocks import parse_module

    try:
        parse_module(source, name)
    except PromptError as error:
        return Finding.of(error)
    return None


def lua_may_define(source: str, name: str) -> bool:
    """Whether a Lua Plugin with this source may define the global."""
    from promptforge.engine.analysis.usage import scope_of_prelude

    return scope_of_prelude(source).may_set(name)


def looks_like_a_program(path: str, text: str) -> bool:
    """Goes by a few keys and not by parsing, so that a broken file is still found."""
    return _looks_like_a_pipeline(text) if is_pipeline_path(path) else bool(_VERSION_KEY.search(header_of_prompt(text)))


def store_path_fault(path: str) -> str | None:
    """Why no file of a run's store can have this path, if so."""
    from promptforge.engine.faults import Fault
    from promptforge.engine.store_paths import check_path

    try:
        check_path(path)
    except Fault as fault:
        return fault.message
    return None


def header_of_prompt(text: str) -> str:
    """The frontmatter, even if blank lines stand above it or it is never closed. Empty if there is none."""
    from promptforge.prompt.frontmatter import split_header

    try:
        return split_header(text.lstrip() + "\n---")[0]
    except PromptError:
        return ""


def _looks_like_a_pipeline(text: str) -> bool:
    keys = dict(_PIPELINE_KEY.findall(text))
    own_keys = keys.keys() & {"about", "actions"}
    has_our_version = bool(keys.get("version"))
    return len(own_keys) == 2 or (has_our_version and len(own_keys) == 1)


def declared_name(path: Path, limits: Limits) -> str | None:
    """The name that a file declares, even a broken one, or else its stem. None for Markdown that is no prompt."""
    from promptforge.base.yaml_reader import YamlError, read_yaml
    from promptforge.pipeline.fields import Fields

    is_pipeline = is_pipeline_path(path.name)
    try:
        text = read_source(path, limits).removeprefix("\ufeff")
    except PromptError:
        return path.stem if is_pipeline else None
    if not is_pipeline:
        if not looks_like_a_program(path.name, text):
            return None
        text = header_of_prompt(text)
    try:
        return Fields(read_yaml(text, limits.file_bytes)).text("name") or path.stem
    except YamlError:
        written = re.search(r"""^name:[ \t]*['"]?([\w.-]+)""", text, re.M)
        return written[1] if written else path.stem
