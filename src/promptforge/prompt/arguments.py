"""Turns what a caller passed into a prompt's argument string and the files of its store."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from decimal import Decimal
from os import PathLike

from promptforge.base.value_json import write_value
from promptforge.contract.errors import did_you_mean, require_utf8, usage_error
from promptforge.contract.program import Arguments
from promptforge.contract.spec import spelled, worded
from promptforge.prompt.tree import Argument, Frontmatter

IMPLICIT_ARGUMENT = "prose"
_IMPLICIT = {IMPLICIT_ARGUMENT: Argument("string", optional=True, description="Freeform input for this prompt")}

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {"string": "text", "boolean": "true or false", "integer": "an integer", "number": "a number"}


def declared_arguments(front: Frontmatter) -> dict[str, Argument]:
    return _IMPLICIT if front.args is None else front.args


def argument_string(front: Frontmatter, given: Arguments) -> str:
    """A raw string as it is, or values by name as JSON, once they are converted and checked."""
    if isinstance(given, str):
        return require_utf8(given, "an argument")
    example = worded("-a {}=VALUE", '`args={{"{}": VALUE}}`')
    return _argument_json(front, _checked(declared_arguments(front), given or {}, f"give it by name, as in {example}"))


def _argument_json(front: Frontmatter, values: dict[str, object]) -> str:
    if front.args is None:
        return str(values.get(IMPLICIT_ARGUMENT, ""))
    return write_value(values)


def store_files(front: Frontmatter, input: bytes | None, given: Mapping[str, bytes]) -> dict[str, bytes]:
    """What the store starts with: the files given, and the input under its declared path."""
    files = dict(given)
    if input is not None:
        if not front.input:
            raise usage_error(
                "the prompt declares no `input:` file", f"pass files for the store with {spelled('files')}"
            )
        files[front.input.path] = input
    if front.input and front.input.path not in files:
        needed = f"the prompt needs its input {front.input.path} ({front.input.description})"
        raise usage_error(f"{needed}: pass it with {spelled('input')}")
    return {name: data.removeprefix(BOM_UTF8) for name, data in files.items()}


def child_arguments(front: Frontmatter, named: object) -> str:
    """The argument string of a prompt that another one runs."""
    if not isinstance(named, dict) and named:
        raise usage_error("the arguments are a list, and need names", "write them as {name = value}")
    given = named if isinstance(named, dict) else {}
    return _argument_json(front, _checked(declared_arguments(front), given, "pass it as {{{} = ...}}"))


def child_store(front: Frontmatter, input: str | None) -> dict[str, bytes]:
    """What the store of a prompt that another one runs starts with."""
    if front.input and input is None:
        raise usage_error(f"the prompt needs its input {front.input.path}", "pass {input = text} after the args")
    if input is not None and not front.input:
        raise usage_error("the prompt declares no `input:` file")
    return {front.input.path: input.encode()} if front.input and input is not None else {}


def help_text(front: Frontmatter) -> str:
    rows = [
        (f"-a {name}={argument.type.upper()}", _described(argument))
        for name, argument in declared_arguments(front).items()
    ]
    for option, file in (("--input", front.input), ("--output", front.output)):
        if file:
            rows.append((f"{option} PATH", f"{file.description} ({file.path})"))
    width = max((len(spelling) for spelling, _ in rows), default=0)
    lines = [f"  {spelling:{width}}  {text}".rstrip() for spelling, text in rows] or ["  It takes no arguments."]
    return "\n".join([f"{front.name}: {front.description}", *lines])


def _described(argument: Argument) -> str:
    note = "[required]" if argument.is_required else ""
    if argument.default is not None:
        default = str(argument.default).lower() if isinstance(argument.default, bool) else argument.default
        note = f"[default: {default}]"
    return f"{argument.description or ''} {note}".strip()


def _checked(declared: dict[str, Argument], given: Mapping[str, object], how_to_give: str) -> dict[str, object]:
    """`how_to_give` is the hint for a missing argument, with a place for its name."""
    values = {}
    for name, value in given.items():
        if name not in declared:
            hint = did_you_mean(str(name), declared) or f"the prompt declares: {', '.join(declared) or 'no arguments'}"
            raise usage_error(f"unknown argument `{name}`", hint)
        is_empty_cell = value == "" and declared[name].type != "string"
        if value is not None and not is_empty_cell:
            values[name] = converted(name, declared[name].type, value)
    for name, argument in declared.items():
        if argument.default is not None:
            values.setdefault(name, argument.default)
        elif name not in values and not argument.optional:
            if name in given:
                raise usage_error(f"argument `{name}` is empty", "give it a value, or declare it `optional`")
            raise usage_error(f"missing argument `{name}`", how_to_give.format(name))
    return values


def converted(name: str, kind: str, value: object) -> object:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    is_nan = isinstance(value, float) and math.isnan(value)  # which is how pandas holds an empty cell
    if kind == "string" and isinstance(value, str | int | float | PathLike) and not is_nan:
        return text.lower() if isinstance(value, bool) else require_utf8(str(value), "an argument")
    if kind == "boolean" and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    whole = text.removesuffix(".0") if kind == "integer" else text
    if kind in ("integer", "number") and _INTEGER.fullmatch(whole) and -(2**63) <= int(whole) < 2**63:
        return int(whole)
    if kind == "number" and _NUMBER.fullmatch(text) and math.isfinite(float(text)):
        if text.lstrip("+-").isdigit() and Decimal(text) != Decimal(float(text)):
            message = f"argument `{name}` is a whole number too large for Lua to hold: {text[:100]}"
            raise usage_error(message, "declare it as `type: string` to keep every digit")
        return float(text)
    hint = "write it with no thousands separator, and a point for decimals" if re.search(r"\d[, ]\d", text) else None
    raise usage_error(f"argument `{name}` takes {_EXPECTED[kind]}, not {repr(value)[:100]}", hint)
