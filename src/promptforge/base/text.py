"""Text rules that both file formats share."""

import math
import re
from decimal import Decimal

# Unicode White_Space. `str.strip` also takes U+001C..U+001F, which pipelines use as data.
WHITESPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)

_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\x7f-\x9f]')
_SPACE_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_SHORT_ESCAPES = {**_SPACE_ESCAPES, '"': '\\"', "\\": "\\\\", "\0": "\\0"}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def trim(text: str) -> str:
    return text.strip(WHITESPACE)


def unfenced(text: str, fence: str = "```") -> str:
    """The text less a code fence around all of it, if it has one."""
    trimmed = trim(text)
    body = trimmed.partition("\n")[2]
    if not trimmed.startswith(fence) or not body.endswith(fence):
        return text
    return body.removesuffix(fence).rstrip(WHITESPACE)


def with_span_replaced(source: str, start: int, end: int, text: str) -> str:
    """The offsets are those of a parser, which sees no byte order mark and LF for CRLF. The rest keeps both."""

    def in_source(offset: int) -> int:
        offset += source.startswith("\ufeff")
        for line_end in re.finditer("\r\n", source):
            if line_end.start() >= offset:
                break
            offset += 1
        return offset

    before, after = source[: in_source(start)], source[in_source(end) :]
    has_crlf = before.rpartition("\n")[0].endswith("\r")
    return before + (text.replace("\n", "\r\n") if has_crlf else text) + after


def quoted(text: str) -> str:
    """The text in double quotes, as error messages show it."""
    return '"' + _NEEDS_ESCAPE.sub(lambda m: _SHORT_ESCAPES.get(m[0]) or f"\\u{{{ord(m[0]):x}}}", text) + '"'


def escape_controls(text: str) -> str:
    """The text with its line breaks and other control characters escaped, for an excerpt inside a message."""
    return _CONTROLS.sub(lambda m: _SPACE_ESCAPES.get(m[0]) or f"\\u{{{ord(m[0]):04x}}}", text)


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that it cannot drive a terminal."""
    return _TERMINAL_CONTROLS.sub(lambda m: f"\\x{ord(m[0]):02x}", text.replace("\r\n", "\n"))


def without_terminal_codes(text: str) -> str:
    """The text without the codes for colours, cursor movements, titles and links that a command may print."""
    return _TERMINAL_CODES.sub("", text)


def shortened(text: str, length: int) -> str:
    """The text, or its first `length` characters and an ellipsis."""
    return text if len(text) <= length else text[:length] + "…"


def for_double_quotes(text: str) -> str:
    """The text escaped so that a shell reads it literally between double quotes."""
    for special in '\\"$`':
        text = text.replace(special, "\\" + special)
    return text


def plain_number(number: float) -> str:
    """The shortest decimal that reads back as `number`, with no exponent and no `.0`."""
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return repr(number)
    return format(Decimal(repr(number)), "f").removesuffix(".0")
