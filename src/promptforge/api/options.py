"""The keyword arguments of the API's calls, and their checks."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypedDict

from promptforge.api.typed import plain_arguments
from promptforge.contract.chat import Message
from promptforge.contract.errors import did_you_mean, require_utf8, usage_error
from promptforge.contract.events import Event
from promptforge.contract.spec import (
    ANY,
    BATCH,
    DRY_RUN,
    EVAL,
    JOBS,
    RESUME,
    RUN,
    TUNE,
    UPDATE,
    option_of,
    options_for,
    value_type,
)
from promptforge.models.in_process import FUNCTION


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _PydanticModel(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


StrPath = str | PathLike[str]
Content = str | bytes | PathLike[str]  # a string is the text itself, never a file's name
NamedArguments = Mapping[str, object] | _Dataclass | _PydanticModel
Arguments = str | NamedArguments | None
Reply = str | Mapping[str, object]  # the text, or `text` and `tool_calls`
Model = str | Callable[[list[Message]], Reply | Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Plugin:
    """Functions as tools. Only a `trusted` Plugin's output reaches the prompt outside the untrusted envelope."""

    functions: Sequence[Callable[..., Any]]
    trusted: bool = False
    ask: bool | Sequence[str] = False  # the tools that need the operator's approval, or True for all


# These classes are for type checkers alone. A test holds them equal to the declarations in `contract/spec.py`.


class CommonOptions(TypedDict, total=False):
    model: Model | Mapping[str, Model] | None
    embeddings: str | None
    config: StrPath | None
    plugins: Mapping[str, Plugin | Sequence[Callable[..., Any]]] | None
    max_calls: int | None
    max_cost: float | None
    yes: bool


class SharedOptions(CommonOptions, total=False):
    defer: bool


class _NewRunOptions(SharedOptions, total=False):
    input: Content | None
    files: Mapping[str, Content] | Iterable[StrPath] | None
    concurrency: int | None
    seed: int | None


class CallbackOptions(SharedOptions, total=False):
    on_event: Callable[[Event], object] | None
    ask: Callable[[str], str | Awaitable[str]] | Literal["later"] | None
    confirm: Callable[[str], bool | Awaitable[bool]] | None


class DryRunOptions(_NewRunOptions, CallbackOptions, total=False):
    fail_if: str | None


class Options(DryRunOptions, total=False):
    output: StrPath | None
    save: StrPath | None
    record: bool | StrPath
    expect_failure: bool
    replay: StrPath | None
    reuse: str | None
    run_id: str | None


class ResumeOptions(CallbackOptions, total=False):
    output: StrPath | None
    save: StrPath | None
    fail_if: str | None
    answer: str | bool | None
    question: str | None
    reason: str | None


class _JobOptions(_NewRunOptions, total=False):
    args: NamedArguments | None  # the same for all rows
    column: str | None
    limit: int | None
    fresh: bool
    record: bool
    temporal: str | None
    task_queue: str
    on_event: Callable[[Event], object] | None  # is given only `delay` events


class BatchOptions(_JobOptions, total=False):
    fail_if: str | None
    file_column: str | None
    keep_earlier: bool
    reuse: Literal["any"] | None
    on_row: Callable[[int, dict[str, Any]], object] | None  # is given the row's number and its line


class EvalOptions(_JobOptions, total=False):
    repeat: int
    out: StrPath | None
    html: StrPath | None
    markdown: StrPath | None
    against: str | None


class TuneOptions(CommonOptions, total=False):
    args: NamedArguments | None
    input: Content | None
    files: Mapping[str, Content] | Iterable[StrPath] | None
    concurrency: int | None
    seed: int | None
    column: str | None
    limit: int | None
    fresh: bool
    on_event: Callable[[Event], object] | None  # is given only `delay` events


_CALLBACKS = {"plugins", "on_event", "ask", "confirm"}
# The keywords that are no field of a spec. Most are functions, which no record can hold.
_OTHER_KEYWORDS = {
    RUN: _CALLBACKS | {"replay"},
    DRY_RUN: _CALLBACKS,
    RESUME: _CALLBACKS | {"answer", "question", "reason"},
    UPDATE: _CALLBACKS,
    BATCH: {"plugins", "on_event", "on_row"},
    EVAL: {"plugins", "on_event"},
    TUNE: {"plugins", "on_event"},
}


@cache
def keywords_of(command: frozenset[str]) -> set[str]:
    return {option.keyword for option in options_for(command).values()} | _OTHER_KEYWORDS[command]


def field_values(command: frozenset[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """Checks a call's keywords, and gives the values of the declared ones by their fields."""
    for keyword in options.keys() - keywords_of(command):
        raise _unexpected(keyword, command)
    if (ask := options.get("ask")) and ask != "later" and not callable(ask):
        raise TypeError(f'`ask` takes a function or "later", not {ask!r}')
    _check_type("`answer` takes a string or a bool", options.get("answer"), str | bool | None)
    for keyword in ("question", "reason"):
        _check_type(f"`{keyword}` takes a string", options.get(keyword), str | None)
    given = {
        field: _converted(field, options[option.keyword])
        for field, option in options_for(command).items()
        if options.get(option.keyword) is not None
    }
    _check_together(command, given, options.get("replay"))
    return given


def _unexpected(keyword: str, command: frozenset[str]) -> TypeError:
    hint = did_you_mean(keyword, keywords_of(command))
    if keyword in keywords_of(RUN):
        hint = "`run` takes it, but this call does not"
    elif command in (RUN, DRY_RUN):
        hint = hint or "the file's own arguments go in a dict, second"
    return TypeError(f"unexpected keyword argument `{keyword}`" + (f": {hint}" if hint else ""))


def _converted(field: str, value: Any) -> object:
    option, kind = option_of(field), value_type(field)
    if field == "arguments":
        value = plain_arguments(value)
        _check_type(
            "the arguments must be a string or a mapping, a dataclass or a Pydantic model", value, str | Mapping
        )
    elif field == "input":
        _check_type("the input must be text, bytes or a Path", value, str | bytes | PathLike)
    elif field == "files":
        paths = [value] if isinstance(value, str | PathLike) else value
        return value if isinstance(value, Mapping) else tuple(map(Path, paths))
    elif field == "models":
        return _model_choices(value)
    elif field == "recording" and isinstance(value, bool):  # the keyword is also that of `is_recorded`
        return None
    elif kind is bool:
        return bool(value)
    elif kind is Path:
        return Path(value) if value else None
    elif kind is int:
        check_count(option.keyword, value, option.least)
    elif kind is float:
        if type(value) is bool or not isinstance(value, int | float) or not 0 <= value < math.inf:
            raise usage_error(f"`{option.keyword}` takes a number of dollars, 0 or more, not {value!r}")
    elif not isinstance(value, str):
        raise usage_error(f"`{option.keyword}` takes a string, not {value!r}")
    return value


def _check_type(rule: str, value: object, kinds: Any) -> None:
    if not isinstance(value, kinds):
        raise TypeError(f"{rule}, not {type(value).__name__}")


def _check_together(command: frozenset[str], given: Mapping[str, Any], replay: object) -> None:
    if (run_id := given.get("key")) is not None:
        if not run_id.strip():
            raise usage_error(f"`run_id` takes a string that is not empty, not {run_id!r}")
        if given.get("is_recorded") is False:
            raise usage_error("`run_id` names a run's record, so it cannot go with `record=False`")
        require_utf8(run_id, "`run_id`")
    for field in ("recording", "reuse"):
        if replay and given.get(field):
            raise usage_error(f"`replay` and `{option_of(field).keyword}` cannot be used together")
    if command == BATCH and given.get("reuse", ANY) != ANY:
        raise usage_error(f'a batch takes only `reuse="{ANY}"`, not {given["reuse"]!r}')
    if command <= JOBS | TUNE:
        _check_type("the arguments for all rows must be a mapping", given.get("arguments", {}), Mapping)


def models_by_role(given: Model | Mapping[str, Model] | None) -> dict[str | None, Model]:
    """The role is None for a model that serves them all."""
    if not given:
        return {}
    models: dict[str | None, Model] = dict(given.items()) if isinstance(given, Mapping) else {None: given}
    for model in models.values():
        if not isinstance(model, str) and not callable(model):
            raise TypeError(f"a model is a name or a function, not {type(model).__name__}")
    return models


def _model_choices(given: Model | Mapping[str, Model]) -> tuple[str, ...]:
    choices = []
    for role, model in models_by_role(given).items():
        name = model if isinstance(model, str) else f"{FUNCTION}:{function_name(model, role)}"
        choices.append(name if role is None else f"{role}={name}")
    return tuple(choices)


def function_name(function: object, role: str | None) -> str:
    """The role tells two lambdas apart."""
    name = str(getattr(function, "__name__", type(function).__name__)).strip("<>")
    return f"{name}.{role}" if role else name


def check_count(name: str, value: object, least: int) -> None:
    """None passes, since it means that the option was not given."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or not least <= value < 2**63):
        raise usage_error(f"`{name}` takes a whole number, {least} or more, not {value!r}")


def check_pruning(older_than: object, keep: object) -> None:
    """A slip here would remove runs that were meant to stay, so nothing is guessed."""
    if older_than is not None and not isinstance(older_than, timedelta):
        raise TypeError(f"`older_than` takes a timedelta, not {type(older_than).__name__}")
    if older_than is not None and older_than < timedelta():
        raise usage_error("`older_than` cannot be negative")
    check_count("keep", keep, 0)
