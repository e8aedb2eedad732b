"""Keys that we were never told of, but whose issuers give them a shape that nothing else has."""

import re
from collections.abc import Iterator

from promptforge.config.spellings import WORD_START, Span

_SHORTEST = 20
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

_LONG_RUN = b"x" * _SHORTEST
_TOKEN_BYTES_AS_X = bytes(ord("x" if chr(byte).isalnum() or chr(byte) in "_-" else " ") for byte in range(256))


def shaped_keys(text: str) -> Iterator[Span]:
    """A private key comes line by line, so that masking it leaves the text with as many lines as it had."""
    if len(text) < _SHORTEST:
        return
    if _PEM_CLUE in text:
        yield from _private_key_lines(text)
    if _LONG_RUN in text.encode("ascii", "ignore").translate(_TOKEN_BYTES_AS_X):  # prose has none, and is done here
        for start, rest in _SHAPES.items():
            if start in text:
                yield from _tokens(text, start, rest)


def _tokens(text: str, start: str, rest: str) -> Iterator[Span]:
    for found in re.finditer(f"{start}(?:{rest})", text):
        if re.compile(WORD_START).match(text, found.start()) and not re.search(_STAND_IN, found[0]):
            yield found.span()


def _private_key_lines(text: str) -> Iterator[Span]:
    full_line, any_line = re.compile(_PEM_FULL_LINE), re.compile(f"{_PEM_FULL_LINE}|{_PEM_LAST_LINE}")
    for start in re.finditer(_PEM_START, text):
        line = full_line.match(text, start.end())
        while line:
            yield line.span(line.lastindex or 0)
            line = any_line.match(text, line.end())
