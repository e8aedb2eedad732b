"""Writes JSON data as YAML in which each line of a text is a line of the file, so that diffs stay small.

PyYAML's emitter escapes a whole text, and refolds it, for one emoji or one trailing space. Here a text takes the
first of these forms that holds it exactly: plain, in double quotes on one line, a `|` block, or in double quotes
with a line of the file for each of its own.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from promptforge.base.yaml_reader import typed_value

_INDENT = "  "
_LONGEST_KEY = 120  # YAML gives up looking for the colon after 1,024 characters

_UNPRINTABLE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff"
_BOOLEANS_OF_YAML_1_1 = {"y", "n", "yes", "no", "on", "off"}
_PLAIN_CHARACTERS = re.compile(rf"[\w$][^\t\n{_UNPRINTABLE}]*")
_UNPRINTABLE_CHARACTER = re.compile(f"[{_UNPRINTABLE}]")
_NEEDS_ESCAPE = re.compile(rf'["\\\t\n{_UNPRINTABLE}]')
_SHORT_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def to_yaml(data: dict[str, Any]) -> str:
    """The data as one YAML document, with its keys in their own order."""
    return "".join(line + "\n" for line in _mapping_lines(data, ""))


def yaml_scalar(text: str) -> str:
    """The text on one line, for a key or a value outside brackets. It is quoted only if it must be."""
    return text if _can_be_plain(text) else f'"{_escaped(text)}"'


def spellings_of(text: str, key_indent: int) -> tuple[str, str]:
    """The text as the value of a key with that indent: in its most readable form, and in one that fits anywhere."""
    return _text(text, " " * key_indent + _INDENT), f'"{_escaped(text)}"'


def _collection_lines(value: Any, indent: str) -> Iterator[str]:
    return _mapping_lines(value, indent) if isinstance(value, dict) else _list_lines(value, indent)


def _mapping_lines(mapping: dict[str, Any], indent: str) -> Iterator[str]:
    inner = indent + _INDENT
    for key, value in mapping.items():
        name = yaml_scalar(key)
        if len(key) > _LONGEST_KEY:
            name = f"? {name}\n{indent}"
        if _has_items(value):
            yield f"{indent}{name}:"
            yield from _collection_lines(value, inner)
        else:
            yield f"{indent}{name}: {_leaf(value, inner)}"


def _list_lines(items: list[Any], indent: str) -> Iterator[str]:
    inner = indent + _INDENT
    for item in items:
        if _has_items(item):
            lines = _collection_lines(item, inner)
            first_line = next(lines).removeprefix(inner)
            yield f"{indent}- {first_line}"
            yield from lines
        else:
            yield f"{indent}- {_leaf(item, inner)}"


def _has_items(value: Any) -> bool:
    return isinstance(value, dict | list | tuple) and len(value) > 0


def _leaf(value: Any, indent: str) -> str:
    """A scalar or an empty collection. `indent` is for the lines after the first."""
    if isinstance(value, str):
        return _text(value, indent)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _float(value)
    if isinstance(value, int):
        return str(value)
    if isinstance(value, dict):
        return "{}"
    if isinstance(value, list | tuple):
        return "[]"
    raise TypeError(f"a {type(value).__name__} is not JSON data")


def _float(number: float) -> str:
    if math.isnan(number):
        return ".nan"
    if math.isinf(number):
        return ".inf" if number > 0 else "-.inf"
    spelling = repr(number)
    # To a tool that reads YAML 1.1, `1e-05` is text and `1.0e-05` is a number.
    return spelling if "." in spelling else spelling.replace("e", ".0e")


def _text(text: str, indent: str) -> str:
    if "\n" not in text:
        return yaml_scalar(text)
    return _block(text, indent) if _can_be_block(text) else _quoted_lines(text, indent)


def _can_be_plain(text: str) -> bool:
    if not _PLAIN_CHARACTERS.fullmatch(text):
        return False
    has_syntax = ": " in text or " #" in text or text.endswith((":", " "))
    return not has_syntax and text.lower() not in _BOOLEANS_OF_YAML_1_1 and isinstance(typed_value(text), str)


def _can_be_block(text: str) -> bool:
    # Editors and git hooks trim the ends of lines and files, which must not change a text.
    could_be_trimmed = " \n" in text or "\t\n" in text or text.endswith((" ", "\t", "\n\n"))
    return not could_be_trimmed and not text[0].isspace() and not _UNPRINTABLE_CHARACTER.search(text)


def _block(text: str, indent: str) -> str:
    header = "|" if text.endswith("\n") else "|-"
    lines = [indent + line if line else "" for line in text.removesuffix("\n").split("\n")]
    return "\n".join([header, *lines])


def _quoted_lines(text: str, indent: str) -> str:
    lines = [_escaped(line) for line in _LINE.findall(text)]
    # YAML would take a line's first space for indentation.
    lines = ["\\" + line if line.startswith(" ") else line for line in lines]
    return '"' + f"\\\n{indent}".join(lines) + '"'


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: _SHORT_ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}", text)
