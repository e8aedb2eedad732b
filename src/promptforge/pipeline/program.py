"""A pipeline as a `Program`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from promptforge.contract.effects import Core
from promptforge.contract.errors import Finding, require_utf8, usage_error
from promptforge.contract.events import Emit
from promptforge.contract.limits import Limits
from promptforge.contract.program import Arguments, Parameter, Program, ProseBlock, Role, Signature
from promptforge.contract.setup import Setup
from promptforge.pipeline import replies
from promptforge.pipeline.arguments import api_advice, check_options, help_text, parse_words
from promptforge.pipeline.core import PipelineCore
from promptforge.pipeline.model import Argument, Pipeline
from promptforge.pipeline.order import changes_the_world

_TYPES: dict[str, Any] = {"string": "string", "path": "path", "bool": "boolean", "number": "number"}


class PipelineProgram(Program):
    holds_conversations = False
    acts_in_its_folder = True
    takes_piped_answers = False

    def __init__(self, path: str, source: str, pipeline: Pipeline) -> None:
        self.path, self.source, self.name = path, source, pipeline.name
        self.roles = dict.fromkeys(pipeline.sizes, Role())
        self.plugins, self.slots = (), {}
        self.notifies = pipeline.notify
        self.runs_commands = any(action.run == "cmd" for action in pipeline.actions)
        self._pipeline = pipeline
        # The name by which the query is given among the arguments, none of which can start `query_`.
        self._query_name = "query_raw" if any(arg.name == "query" for arg in pipeline.args) else "query"

    @cached_property
    def signature(self) -> Signature:
        pipeline = self._pipeline
        parameters = {arg.name: _parameter(arg) for arg in pipeline.args}
        if not pipeline.takes_query:
            return Signature(pipeline.about, parameters)
        parameters[self._query_name] = Parameter("string", is_required=False, description="The text to work on")
        return Signature(pipeline.about, parameters, self._query_name, input_is_free_text=True)

    @property
    def findings(self) -> Sequence[Finding]:
        return self._pipeline.warnings

    @property
    def acting_step(self) -> str | None:
        return next((step.tag for step in self._pipeline.actions if changes_the_world(step, self._pipeline)), None)

    @cached_property
    def prose_blocks(self) -> Sequence[ProseBlock]:
        from promptforge.pipeline.editing.prose import prose_blocks

        return prose_blocks(self.source, self._pipeline)

    def source_with_prose(self, index: int, text: str, limits: Limits) -> str | None:
        from promptforge.pipeline.editing.prose import source_with_prose

        return source_with_prose(self.source, self._pipeline, index, text, limits)

    def fill(self, setup: Setup, arguments: Arguments, input: bytes | None, files: Mapping[str, bytes]) -> None:
        pipeline = self._pipeline
        query, named = (arguments, {}) if isinstance(arguments, str) else (None, dict(arguments or {}))
        if pipeline.takes_query and (by_name := named.pop(self._query_name, None)) is not None:
            query = str(by_name)
        setup.options = check_options(pipeline, named)
        setup.query = _query(query, input)
        if setup.query and not pipeline.takes_query:
            raise usage_error(f"{pipeline.name} takes no query")
        if files:
            hint = "pass a path as an argument, and read it with `text`"
            raise usage_error("a pipeline has no store to put files in", hint)
        # The default goes into the record too, so that rewording it cannot change a stored run's requests.
        if setup.system_text is None and self.roles:
            setup.system_text = replies.SYSTEM_TEXT

    def new_core(self, setup: Setup, emit: Emit) -> Core:
        return PipelineCore(self._pipeline, setup, emit)

    def line_of(self, name: str) -> int | None:
        return next((action.line for action in self._pipeline.actions if action.tag == name), None)

    def for_placeholders(self) -> Program:
        actions = [replace(action, reg=None) for action in self._pipeline.actions]
        return PipelineProgram(self.path, self.source, replace(self._pipeline, actions=actions))

    def read_words(self, words: Sequence[str], named: Mapping[str, str]) -> Arguments:
        arguments, query = parse_words(self._pipeline, words)
        if repeated := arguments.keys() & named.keys():
            raise usage_error(f"the argument `{min(repeated)}` is given twice")
        arguments.update(named)
        if query is not None:
            arguments[self._query_name] = query
        return arguments

    def own_options(self) -> dict[str, bool]:
        options = {f"--{arg.name}": arg.input != "bool" for arg in self._pipeline.args}
        return options | {f"-{arg.short}": arg.input != "bool" for arg in self._pipeline.args if arg.short}

    def help_text(self) -> str:
        return help_text(self._pipeline)

    def editor_fields(self) -> dict[str, Any]:
        args = [
            {"name": arg.name, "input": arg.input, "short": arg.short, "default": arg.default, "help": arg.help}
            for arg in self._pipeline.args
        ]
        args = [{key: value for key, value in arg.items() if value is not None} for arg in args]
        return {"args": args, "api": api_advice(self._pipeline) or None}


def _parameter(arg: Argument) -> Parameter:
    """A pipeline's default is text, whatever the argument's type, so the description carries it."""
    notes = [(arg.help or "").strip()]
    if arg.input == "path":
        notes.append("(a path)")
    if arg.default and arg.input != "bool":  # a flag that is left out is always false
        notes.append(f"(default: {arg.default})")
    return Parameter(_TYPES[arg.input], arg.default is None, description=" ".join(notes).strip())


def _query(word: str | None, input: bytes | None) -> str | None:
    if input is None:
        return word and require_utf8(word, "an argument")
    if word:
        raise usage_error("the query is given twice: as an argument and as the input")
    try:
        return input.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise usage_error(f"the input is not UTF-8 text (at byte {error.start})") from None
