"""Finding keys in a text: those that we know, however they are printed, and others by their shape.

A program may print a key escaped for JSON or an address, in base64, or in hex. Nearly every text holds no key. So each
spelling has a `clue`, a plain text that is quick to search for, and its pattern is neither built nor run until the clue
turns up.
"""

import re
from binascii import b2a_base64
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from string import ascii_lowercase, ascii_uppercase

from msgspec import Struct

from promptforge.base.json import encodable

Span = tuple[int, int]  # where a key starts and ends in a text

_SHORTEST_ENCODED = 6  # the base64 of a shorter key would turn up by chance in a picture

_LETTERS_AND_DIGITS = "[A-Za-z0-9]+"
_LINE_BREAK = r"(?:\r?\n *|(?:\\{1,2}r)?\\{1,2}n)?"  # `base64` and `xxd -p` wrap their lines
_BETWEEN_HEX_BYTES = rf"{_LINE_BREAK}[ :%]?"
_JSON_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_URL_SAFE_BASE64 = {"+": "-", "/": "_"}
_TO_LOWER_CASE = bytes.maketrans(ascii_uppercase.encode(), ascii_lowercase.encode())

# An escape such as `\n` or `%20` ends in a letter or a digit, and yet a word starts after it.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\[[0-9]m)|(?<=[\[;][0-9]{2}m))"
_WORD_END = "(?![A-Za-z0-9])"
_LABEL = r"""(?i:(?:key|token|secret|pass(?:word|wd|phrase)?)[\\"']{0,4} ?[:=] ?[\\"']{0,4}|bearer |://[^\s:/@]*:)"""

# Keys that we were never told of, but whose issuers give them a shape that nothing else has.
_SHORTEST_SHAPED = 20
_TOKEN = "[A-Za-z0-9_-]"
_PLAIN = "[A-Za-z0-9]"
_MIXED = rf"(?=[a-z_-]{{0,99}}[A-Z0-9]){_TOKEN}"  # a name such as `sk-proj-settings-for-the-team` is no key

# How a key starts, and a pattern for the rest of it.
_SHAPES = {
    "sk-": rf"(?:ant|proj|svcacct|admin|or-v1)-{_MIXED}{{20,}}|{_PLAIN}{{32,}}",  # Anthropic, OpenAI and the like
    "sk_live_": f"{_PLAIN}{{20,}}",  # Stripe
    "rk_live_": f"{_PLAIN}{{20,}}",
    "gh": f"[pousr]_{_PLAIN}{{30,}}",  # GitHub
    "github_pat_": f"{_MIXED}{{30,}}",
    "glpat-": f"{_MIXED}{{20,}}",  # GitLab
    "gsk_": f"{_PLAIN}{{40,}}",  # Groq
    "AKIA": f"[A-Z0-9]{{16}}(?!{_PLAIN})",  # AWS
    "ASIA": f"(?=[A-Z]{{0,15}}[0-9])[A-Z0-9]{{16}}(?!{_PLAIN})",
    "AIza": f"{_TOKEN}{{35}}(?!{_PLAIN})",  # Google
    "xox": "[a-z]-[0-9][A-Za-z0-9-]{15,}",  # Slack
    "xai-": f"{_PLAIN}{{40,}}",
    "hf_": f"{_PLAIN}{{34,}}",  # Hugging Face
    "npm_": f"{_PLAIN}{{36,}}",
}
_STAND_IN = "EXAMPLE|(?i:x{8}|your[_-])"  # as manuals write a key

# A private key in PEM form, perhaps cut short. Its lines may be indented, numbered, in a diff, or in a JSON string.
_PEM_CLUE = "PRIVATE KEY"
_PEM_BREAK = r"""(?:[\s"',#>]|\\++[nrt"]|(?:(?<=\n)|(?<=\\n))[-+]|[0-9]{1,6}(?=[\t:|]|\\t)[:|]?)++"""
_PEM_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*+"
_PEM_START = rf"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:{_PEM_BREAK}{_PEM_HEADER})*+"
_PEM_CHARACTER = r"(?:[A-Za-z0-9+/=]|\\/)"
_PEM_FULL_LINE = rf"(?:{_PEM_BREAK})?({_PEM_CHARACTER}{{16,}}+)"
_PEM_LAST_LINE = rf"{_PEM_BREAK}({_PEM_CHARACTER}++)(?={_PEM_BREAK}(?:-{{4}}|=))"

_LONG_RUN = b"x" * _SHORTEST_SHAPED
_TOKEN_BYTES_AS_X = bytes(ord("x" if chr(byte).isalnum() or chr(byte) in "_-" else " ") for byte in range(256))


class Spelling(Struct, frozen=True, dict=True):
    """The pattern's group `key` is what gets masked."""

    clue: str
    write_pattern: Callable[[], str]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.write_pattern())

    def spans_in(self, text: str) -> Iterator[Span]:
        return (found.span("key") for found in self._pattern.finditer(text))


@lru_cache(maxsize=256)
def written(key: str, as_a_word: bool) -> Spelling:
    """The key as it is, or with any of its punctuation escaped."""
    start, end = (_WORD_START, _WORD_END) if as_a_word else ("", "")
    return Spelling(_longest_run(key), lambda: f"{start}(?P<key>{''.join(map(_escapable, key))}){end}")


@lru_cache(maxsize=256)
def labelled(word: str) -> Spelling:
    """A key that is an ordinary word, where the text calls it a key: `API_KEY=tulip`, or `Bearer tulip`."""
    return Spelling(word, lambda: f"{_LABEL}(?P<key>{re.escape(word)}){_WORD_END}")


@lru_cache(maxsize=256)
def encoded(key: str) -> tuple[Spelling, ...]:
    """The key in hex and in base64. Their clues are to be looked for in a `squeezed` text."""
    if len(key) < _SHORTEST_ENCODED:
        return ()
    data = encodable(key).encode()
    in_hex = Spelling(data.hex(), lambda: f"(?i)%?(?P<key>{_BETWEEN_HEX_BYTES.join(data.hex(' ').split())})")
    return in_hex, *(_in_base64(data, bytes_before) for bytes_before in range(3))


def squeezed(text: str) -> str:
    """The text in lower case, without what may stand between the characters of hex or base64."""
    data = text.encode("ascii", "ignore")
    if b"\\" in data:  # one byte is found far faster than two
        data = data.replace(b"\\n", b"").replace(b"\\r", b"")
    return data.translate(_TO_LOWER_CASE, b" \r\n\\:%").decode()


def _in_base64(data: bytes, bytes_before: int) -> Spelling:
    """Base64 takes three bytes at a time, so a key has three forms, by how many bytes of its first group precede it.

    The first and the last character may depend on the key's neighbours too, and are then left out.
    """
    first, end = (0, 2, 3)[bytes_before], (bytes_before + len(data)) * 8 // 6
    text = b2a_base64(bytes(bytes_before) + data).decode()[first:end]

    def either_alphabet(character: str) -> str:
        other = _URL_SAFE_BASE64.get(character)
        return f"(?:{_escapable(character)}|{other})" if other else character

    return Spelling(_longest_run(text).lower(), lambda: f"(?P<key>{_LINE_BREAK.join(map(either_alphabet, text))})")


def _longest_run(text: str) -> str:
    """No escaping changes letters and digits."""
    runs: list[str] = re.findall(_LETTERS_AND_DIGITS, text)
    return max(runs, key=len, default="")


def _escapable(character: str) -> str:
    """A pattern for the character, also as an address or JSON has it, and as JSON inside JSON has it."""
    if character.isascii() and character.isalnum():
        return character
    text = encodable(character)
    in_address = "".join(f"%(?:25)?{byte:02x}" for byte in text.encode())
    by_number = "".join(rf"\\{{1,4}}u{unit}" for unit in text.encode("utf-16-be").hex(" ", 2).split())
    forms = [f"(?i:{in_address}|{by_number})", rf"\\{{0,3}}{re.escape(character)}"]
    if character in _JSON_ESCAPES:
        forms.append(rf"\\{{1,4}}{_JSON_ESCAPES[character]}")
    if character == " ":
        forms.append(r"\+")
    return f"(?:{'|'.join(forms)})"


def shaped_keys(text: str) -> Iterator[Span]:
    """A private key comes line by line, so that masking it leaves the text with as many lines as it had."""
    if len(text) < _SHORTEST_SHAPED:
        return
    if _PEM_CLUE in text:
        yield from _private_key_lines(text)
    if _LONG_RUN in text.encode("ascii", "ignore").translate(_TOKEN_BYTES_AS_X):  # prose has none, and is done here
        for start, rest in _SHAPES.items():
            if start in text:
                yield from _tokens(text, start, rest)


def _tokens(text: str, start: str, rest: str) -> Iterator[Span]:
    for found in re.finditer(f"{start}(?:{rest})", text):
        if re.compile(_WORD_START).match(text, found.start()) and not re.search(_STAND_IN, found[0]):
            yield found.span()


def _private_key_lines(text: str) -> Iterator[Span]:
    full_line, any_line = re.compile(_PEM_FULL_LINE), re.compile(f"{_PEM_FULL_LINE}|{_PEM_LAST_LINE}")
    for start in re.finditer(_PEM_START, text):
        line = full_line.match(text, start.end())
        while line:
            yield line.span(line.lastindex or 0)
            line = any_line.match(text, line.end())
