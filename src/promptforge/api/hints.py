"""Messages are written with the command line's options. Here they get Python's keywords in their place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from promptforge.contract.errors import PromptError
from promptforge.contract.spec import speaks_python

_KEYWORDS = "max-calls|max-cost|concurrency|input|files|output|save|reuse|record|replay|config|column|out|limit|fail-if"

# In this order: whole commands, options with their values, and then options alone.
_TRANSLATIONS = (
    (r"`promptforge resume (\S+) --answer (\w+)`", r'`promptforge.resume("\1", answer="\2")`'),
    (r"`promptforge run --reuse (\S+)`", r'`reuse="\1"`'),
    (r"`promptforge run FILE --record (\S+)`", r'`promptforge.run(FILE, record="\1")`'),
    (r"`promptforge runs` lists", "`promptforge.runs()` lists"),
    (r"run the command again", "call it again"),
    (r"-a (\S+)=VALUE", r'`args={"\1": VALUE}`'),
    (r"-m (\S+)=MODEL", r'`model={"\1": MODEL}`'),
    (r"-a\b", "`args=`"),
    (r"-m\b", "`model=`"),
    (r"--yes\b", "`yes=True`"),
    (r"--fresh\b", "`fresh=True`"),
    (r"--defer\b", "`defer=True`"),
    (r"--no-record\b", "`record=False`"),
    (r"--keep-earlier\b", "`keep_earlier=True`"),
)
_STANDS_ALONE = r"(?<![^\s(])"  # so not part of a path, or of a word in quotes
_IN_A_COMMAND = re.compile(r"(`promptforge [^`]*`|promptforge test .*)")  # a whole command keeps its options
_ABOUT_THE_CALL = ("Usage", "Record")  # other kinds have the language's own message, or the author's


def translated(text: str) -> str:
    for pattern, replacement in _TRANSLATIONS:
        if pattern.startswith("`"):
            text = re.sub(pattern, replacement, text)
    parts = _IN_A_COMMAND.split(text)
    parts[::2] = map(_with_keywords, parts[::2])
    return "".join(parts)


def _with_keywords(text: str) -> str:
    for pattern, replacement in _TRANSLATIONS:
        text = re.sub(_STANDS_ALONE + pattern, replacement, text)
    return re.sub(rf"{_STANDS_ALONE}--({_KEYWORDS})(?![\w-])", lambda found: f"`{found[1].replace('-', '_')}=`", text)


@contextmanager
def in_python_terms() -> Iterator[None]:
    """Translates a `PromptError` on its way out, and makes its traceback show what the command line would."""
    token = speaks_python.set(True)
    try:
        yield
    except PromptError as error:
        if not hasattr(error, "__notes__"):  # else it comes from a call inside a callback
            translate(error)
        raise
    finally:
        speaks_python.reset(token)


def translate(error: PromptError) -> None:
    """For an error that is handed to the caller as a value. `in_python_terms` does this for one that is raised."""
    error.hint = error.hint and translated(error.hint)
    if error.kind in _ABOUT_THE_CALL:
        error.message = translated(error.message)
        error.args = error.kind, error.message
    place = ":".join(str(part) for part in (error.path, error.line, error.column) if part)
    for label, note in (("at", place), ("detail", error.detail), ("hint", error.hint), ("run", error.run)):
        if note:
            error.add_note(f"{label}: {note}")
