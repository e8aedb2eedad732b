"""Files as MCP tools: which are served and by what models, their schemas, the spec for a call, and its result."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from mcp import types

from promptforge.checks.files import find_files
from promptforge.config.reader import with_project
from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.program import Parameter, Program, Signature
from promptforge.contract.spec import RunSpec
from promptforge.formats import load_program
from promptforge.models.binding import applies_to, bind_roles
from promptforge.runtime.outcome import Outcome

Schema = dict[str, Any]

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]+")  # model providers take less than MCP does
_LONGEST_NAME = 64


class ServedFile:
    def __init__(self, spec: RunSpec) -> None:
        self._spec, self.path = spec, spec.program.path
        signature = spec.program.signature
        parameters = dict(signature.parameters)
        self._input = None  # the name of the parameter for the declared input
        if signature.input:
            self._input = _input_name(signature)
            description = f"The text of {signature.input.path}: {signature.input.description}"
            parameters[self._input] = Parameter("string", is_required=True, description=description)
        self.tool = types.Tool(
            name=_NOT_IN_A_NAME.sub("_", spec.program.name)[:_LONGEST_NAME],
            description=_describe(signature),
            input_schema={
                "type": "object",
                "properties": {name: _property(own) for name, own in parameters.items()},
                "required": [name for name, own in parameters.items() if own.is_required],
                "additionalProperties": False,
            },
        )

    def spec_for(self, arguments: Mapping[str, Any]) -> RunSpec:
        """The runtime converts and checks the values."""
        named = dict(arguments)
        for name in self.tool.input_schema["required"]:
            if named.get(name) is None:
                raise usage_error(f"missing argument `{name}`")
        given = named.pop(self._input) if self._input else None
        if not isinstance(given, str | None):
            raise usage_error(f"argument `{self._input}` takes text")
        return msgspec.structs.replace(self._spec, arguments=named, input=None if given is None else given.encode())

    def result_of(self, outcome: Outcome) -> types.CallToolResult:
        if outcome.error:
            waiting = {"waiting": outcome.error.waiting, "run": outcome.run} if outcome.error.waiting else {}
            return failed(outcome.error, **waiting)
        outcome = outcome.masked()
        texts = [outcome.result or ""]
        if outcome.output is not None:
            texts.append(outcome.output.decode(errors="replace"))
        report = outcome.to_json() | ({"output": texts[1]} if texts[1:] else {})
        return types.CallToolResult(content=[_text(text) for text in texts], structured_content=report)


def by_name(specs: Iterable[RunSpec]) -> dict[str, ServedFile]:
    files: dict[str, ServedFile] = {}
    for file in map(ServedFile, specs):
        if (other := files.setdefault(file.tool.name, file)) is not file:
            message = f"{other.path} and {file.path} would both be the tool `{file.tool.name}`"
            raise usage_error(message, "change the `name` in one of them")
    return files


def failed(error: PromptError, **more: object) -> types.CallToolResult:
    notes = (("line", error.line), ("detail", error.detail), ("hint", error.hint))
    text = "\n".join([error.message, *(f"{label}: {note}" for label, note in notes if note)])
    report = {"ok": False, "error": error.to_json(), "data": None, **more}
    return types.CallToolResult(content=[_text(text)], structured_content=report, is_error=True)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)


def _describe(signature: Signature) -> str:
    description, output = signature.description.strip(), signature.output
    return f"{description}\n\nAlso returns {output.path}: {output.description}" if output else description


def _input_name(signature: Signature) -> str:
    name = "input"
    while name in signature.parameters:
        name += "_file"
    return name


def _property(parameter: Parameter) -> Schema:
    kind = "string" if parameter.type == "path" else parameter.type
    parts = {"type": kind, "description": parameter.description or None, "default": parameter.default}
    return {key: value for key, value in parts.items() if value is not None}


def load_programs(paths: Sequence[Path], config: Config, on_broken: Callable[[PromptError], None]) -> list[Program]:
    """A broken file in a folder disables only itself. One that is named is an error, as is an untrusted project."""
    programs = []
    for file in find_files(paths):
        limits = with_project(config, file.parent).limits
        try:
            programs.append(load_program(file, limits))
        except PromptError as error:
            if file in paths:
                raise
            on_broken(error)
    if not programs:
        raise usage_error("there is no prompt or pipeline to serve")
    return programs


def models_for(programs: Sequence[Program], choices: Sequence[str], config: Config) -> list[tuple[str, ...]]:
    """Each program's share of the `-m` choices, without any `ROLE=MODEL` that is meant for another."""
    all_roles = {name: role for program in programs for name, role in program.roles.items()}
    for choice in choices:
        if not any(applies_to(choice, program.roles) for program in programs):
            bind_roles(config, all_roles, [choice])  # refuses it
    shares = [tuple(choice for choice in choices if applies_to(choice, program.roles)) for program in programs]
    for program, share in zip(programs, shares, strict=True):  # a mistake shows now, and not in the first call
        bind_roles(with_project(config, Path(program.path).parent), program.roles, share)
    return shares
