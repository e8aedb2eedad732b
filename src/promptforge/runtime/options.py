"""Makes specs from the options that a front end was given.

`given` holds values by the names of their fields. None stands for an option that was not given, and a name that is no
field is ignored. Until they are read, `input` may also be text, a path or a file descriptor, and `files` a list of
paths, or a mapping whose values are text or paths.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from promptforge.base.json import to_json
from promptforge.contract.errors import usage_error
from promptforge.contract.limits import Limits
from promptforge.contract.program import Arguments, Program
from promptforge.contract.spec import JobSpec, RunSpec, options_of
from promptforge.formats import store_path_fault
from promptforge.runtime.files import GatheredFiles, gather_files, read_input

Given = Mapping[str, Any]

_DEFAULTS = dict(zip(reversed(RunSpec.__struct_fields__), reversed(RunSpec.__struct_defaults__), strict=False))


def run_spec(program: Program, given: Given, limits: Limits) -> RunSpec:
    """It leaves `config` out, since the front end has chosen its runtime by that."""
    fields = run_fields(with_files_read(given, limits))
    fields.pop("config", None)
    fields["arguments"] = _with_json_texts(fields.get("arguments"), program)
    return RunSpec(program, **fields)


def job_spec(given: Given) -> JobSpec:
    return JobSpec(**{field: given[field] for field in options_of(JobSpec) if given.get(field) is not None})


def run_fields(given: Given) -> dict[str, Any]:
    """Those of a `RunSpec` that were given a value, which are the changes for a resume or a new recording."""
    return {field: value for field, value in given.items() if value not in (None, _DEFAULTS.get(field, value))}


def with_files_read(given: Given, limits: Limits) -> dict[str, Any]:
    """`run_spec` does this itself. Do it first to read only once for several programs."""
    read = dict(given)
    if (source := given.get("input")) is not None:
        read["input"] = read_input(source, limits) if type(source) is int else _bytes_of(source, "the input", limits)
    read["files"], skipped = _store_files(given.get("files") or {}, limits)
    read["skipped_files"] = skipped or given.get("skipped_files")
    return read


def _store_files(files: Mapping[str, object] | Iterable[Path], limits: Limits) -> GatheredFiles:
    if not isinstance(files, Mapping):
        return gather_files(files, limits)
    for name in files:
        if fault := store_path_fault(name):
            raise usage_error(f"{name} cannot be in the store: {fault}")
    return GatheredFiles({name: _bytes_of(content, name, limits) for name, content in files.items()}, None)


def _bytes_of(content: object, what: str, limits: Limits) -> bytes:
    """A string is the text itself, never a file's name."""
    if isinstance(content, PathLike):
        return read_input(Path(content), limits)
    if not isinstance(content, str | bytes):
        raise TypeError(f"{what} must be text, bytes or a Path, not {type(content).__name__}")
    try:
        return content.encode() if isinstance(content, str) else content
    except UnicodeEncodeError:
        raise usage_error(f"{what} is not valid UTF-8") from None


def _with_json_texts(arguments: Arguments, program: Program) -> Arguments:
    """A list or a dict that is given for a string argument goes as its JSON."""
    if not isinstance(arguments, Mapping):
        return arguments
    parameters, values = program.signature.parameters, dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, list | tuple | dict) and name in parameters and parameters[name].type == "string":
            try:
                values[name] = to_json(value).decode()
            except (TypeError, ValueError, RecursionError) as error:
                raise usage_error(f"argument `{name}` has no JSON form: {error}") from None
    return values
