"""A TOML file checked against a shape, with faults placed on their lines."""

import re
import tomllib
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import Any

from promptforge.base.validation import A_MAPPING, ShapeError, validated
from promptforge.contract.errors import PromptError, did_you_mean

Keys = tuple[str, ...]  # the way from the top of the file to a value

_BACKSLASH_IN_A_PATH = re.compile(r'"[^"]*\\[^"]*$')
_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_LOOK_ALIKES = {  # what comes with text that was copied from a page or a document
    "\u00a0": "this is a no-break space: type an ordinary one",
    "\u201c": "this is a curly quote: type a straight one",
    "\u2018": "this is a curly quote: type a straight one",
    "`": 'a backtick is Markdown: remove a fence, or quote a string with "',
}
_MAY_BE_SECRET = re.compile(
    r"(?i)key(?!words)|token(?!s)|secret|passw|auth|bearer|header|\benv\b|command|extra_body|records|[@?]|sk-|[a-z0-9]{20}"
)


class TomlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[str] = []
        try:
            text = path.read_text(encoding="utf-8-sig")
            self.lines = text.split("\n")
            self.data = tomllib.loads(text)
        except OSError as error:
            raise self._error(f"cannot read the configuration: {error.strerror}") from None
        except UnicodeDecodeError:
            raise self._error("the configuration is not UTF-8 text", hint="save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            position = _POSITION.search(str(error))
            line, column = map(int, position.groups()) if position and position[1] else (None, None)
            hint = _hint_at(self.lines[line - 1], column) if line and column else None
            raise self._error(f"invalid TOML: {_POSITION.sub('', str(error))}", line, column, hint) from None

    def validate(self, shape: type) -> None:
        """Raises a `PromptError` for the first key or value that does not fit the shape."""
        try:
            validated(self.data, shape)
        except ShapeError as error:
            raise self._shape_fault(error) from None

    def fault(self, keys: Keys, message: str, hint: str | None = None) -> PromptError:
        """An error placed on the line that defines `keys`."""
        # The parser keeps no positions, so find the shortest start of the file that defines the key.
        line = bisect_left(range(len(self.lines)), True, key=lambda count: self._defines(count, keys))
        return self._error(message, line, hint=hint)

    def _shape_fault(self, error: ShapeError) -> PromptError:
        keys = tuple(key for key in error.path if isinstance(key, str))
        name = dotted(keys)
        if error.unknown_key is not None:
            return self.fault(keys, f"unknown key `{name}`", self._unknown_key_hint(keys, error.choices))
        if error.missing_key and keys[-1] == "prices":
            return self.fault(keys, f"`{name}` needs both `input` and `output`")
        if error.expected == A_MAPPING:
            return self.fault(keys, f"`{name}` must be a table")
        value = _value_at(self.data, keys)
        hint = did_you_mean(value, error.choices) if isinstance(value, str) else None
        return self.fault(keys, f"`{name}` {error.message}", hint)

    def _unknown_key_hint(self, keys: Keys, known: tuple[str, ...]) -> str:
        if guess := did_you_mean(keys[-1], known):
            return guess
        table = _value_at(self.data, keys[:-1])
        if len(keys) == 3 and all(isinstance(value, dict) for value in table.values()):
            # TOML reads `[models.gpt-4.1]` as the table `1` inside the table `gpt-4`.
            return f'quote a name that has a dot: [{keys[0]}."{keys[1]}.{keys[2]}"]'
        return "the keys here are " + ", ".join(known)

    def _defines(self, line_count: int, keys: Keys) -> bool:
        found: Any = self.data
        for count in range(line_count, len(self.lines)):  # further lines, while a value is still open
            with suppress(tomllib.TOMLDecodeError):
                found = tomllib.loads("\n".join(self.lines[:count]))
                break
        return _value_at(found, keys) is not None

    def _error(
        self, message: str, line: int | None = None, column: int | None = None, hint: str | None = None
    ) -> PromptError:
        error = PromptError("Config", message, path=str(self.path), line=line, column=column, hint=hint)
        if line and not self._may_be_secret(line):
            error.source = "\n" * (line - 1) + self.lines[line - 1]  # the one line that is fit to show
        return error

    def _may_be_secret(self, line: int) -> bool:
        header = next((text for text in reversed(self.lines[:line]) if text.lstrip().startswith("[")), "")
        return bool(_MAY_BE_SECRET.search(f"{header} {self.lines[line - 1]}"))


def _value_at(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def dotted(keys: Keys) -> str:
    """The keys as TOML writes them, such as `models."gpt-4.1".context`."""
    return ".".join(key if re.fullmatch(r"[\w-]+", key) else f'"{key}"' for key in keys)


def _hint_at(line: str, column: int) -> str | None:
    if _BACKSLASH_IN_A_PATH.search(line[:column]):
        return "in double quotes a backslash starts an escape, so write a path with `/`, or in single quotes"
    return _LOOK_ALIKES.get(line[column - 1 : column])
