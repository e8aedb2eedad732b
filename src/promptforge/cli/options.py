"""Click's options, made from their declarations in `contract/spec.py`."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from promptforge.contract.errors import usage_error
from promptforge.contract.spec import option_of, options_for, value_type

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
STANDARD_INPUT = 0  # the value of `--input -`


class _Dollars(click.types.FloatParamType):
    name = "dollars"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not re.fullmatch(r"\$?(\d{1,12}(\.\d*)?|\.\d+)", str(value)):
            self.fail(f"`{value}` is not an amount of dollars, such as 5 or 0.25", param, ctx)
        return float(str(value).removeprefix("$"))


def declared(command: frozenset[str], **overrides: dict[str, Any]) -> Callable[[Command], Command]:
    """Adds all of a command's options, each named as its field. `overrides` has click's settings for some fields."""

    def add_to(function: Command) -> Command:
        for field, declaration in reversed(options_for(command).items()):
            if declaration.flag:
                function = option(field, **overrides.get(field, {}))(function)
        return function

    return add_to


def option(field: str, name: str = "", **overrides: Any) -> Callable[[Command], Command]:
    """Adds one option. The command gets its value as `name`, or else under the field's name."""
    declaration = option_of(field)
    flags = filter(None, (declaration.flag, declaration.long_flag))
    settings: dict[str, Any] = {"help": declaration.help} | _settings_for_value(field) | overrides
    settings.setdefault("metavar", declaration.metavar)
    return click.option(*flags, name or field, **settings)


def _settings_for_value(field: str) -> dict[str, Any]:
    declaration, kind = option_of(field), value_type(field)
    if field == "arguments":
        return {"multiple": True, "callback": lambda _, __, pairs: named_arguments(pairs)}
    if field == "input":
        return {"callback": _input_source}
    if field == "files":
        return {"multiple": True, "type": PATH}
    if field == "models":
        return {"multiple": True}
    if kind is bool and declaration.flag.startswith("--no-"):
        return {"is_flag": True, "callback": lambda _, __, is_given: not is_given}
    if kind is bool:
        return {"is_flag": True}
    if kind is int:
        return {"type": click.IntRange(declaration.least), "metavar": "N"}
    if kind is float:
        return {"type": _Dollars()}
    return {"type": PATH if kind is Path else str}


def _input_source(_: click.Context, __: click.Parameter, path: str | None) -> Path | int | None:
    if path is None:
        return None
    return STANDARD_INPUT if path == "-" else Path(path)


def named_arguments(pairs: Sequence[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise usage_error(f"-a takes NAME=VALUE, not `{pair}`")
        if name in named:
            raise usage_error(f"the argument `{name}` is given twice")
        named[name] = value
    return named


config = option("config", "config_path")
no_input = click.option("--no-input", is_flag=True, help="Run with no operator: never read an answer.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, whatever happens.")
