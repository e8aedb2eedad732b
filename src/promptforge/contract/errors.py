"""Failures and findings, with their place in the user's file."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from msgspec import Struct

from promptforge.base.json import encodable
from promptforge.contract.finding_codes import FindingCode

_MOST_CHOICES = 1000  # a guess is not worth a long search

FAILED_STATUS, USAGE_STATUS, VERDICT_STATUS, INTERRUPTED_STATUS = 1, 2, 3, 130  # with which a command exits


class Waiting(TypedDict):
    id: str  # an answer names it, and so cannot go to a later question
    question: str


class Spending(Protocol):
    """A run's sums over its model calls. One is None if any call did not report its part."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None


class PromptError(Exception):
    """A prompt or pipeline could not be loaded, started or finished.

    `message` is the language's own text. Whatever helps beyond it goes in `detail` and `hint`.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        parse_kind: str | None = None,
        name: str | None = None,
        path: str | None = None,
        line: int | None = None,
        column: int | None = None,
        detail: str | None = None,
        hint: str | None = None,
        cause: str | None = None,
        reason: str | None = None,
        file: str | None = None,
        source: str | None = None,
    ) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.parse_kind = parse_kind
        self.name = name
        self.path = path
        self.line = line
        self.column = column
        self.detail = detail
        self.hint = hint
        self.cause = cause  # the id of the effect whose failure this is, which a resumed run tries again
        self.reason = reason  # one of `reasons.py`, for a caller that has to tell failures apart
        self.file = file  # a key of `Program.sources`, if the fault is not in the program's first file
        self.source = source  # the text of `path`, where it is safe to show a line of it
        self.edits: tuple[Edit, ...] = ()  # as in `Finding`
        self.waiting: Waiting | None = None  # set if the run can go on once a person has answered
        self.run: str | None = None  # the Python API fills in these two, for a run that had started
        self.usage: Spending | None = None
        self.result: Any = None  # the Python API's `Result`, if only its `output_type` failed

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, Any]:
        fields = ("kind", "parse_kind", "message", "name", "line", "column", "detail", "hint")
        values = {field: getattr(self, field) for field in fields}
        if self.reason:
            values["reason"] = self.reason
        if self.file:
            values["file"] = self.file
        return {field: encodable(value) if isinstance(value, str) else value for field, value in values.items()}


class Edit(Struct, frozen=True):
    """Puts `text` in place of a part of a file. The end is exclusive, so an empty part means an insertion.

    Lines and columns count from 1, in characters, and a byte order mark is not counted. `text` has LF line ends.
    """

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class MissingGlobal(NamedTuple):
    """A global that the file does not define. One of these Plugins may, which only the configuration can tell."""

    name: str
    plugins: frozenset[str]


@dataclass(frozen=True, slots=True)
class Finding:
    """A certain fault (error) or a likely one (warning), seen without running the file. Places are as in `Edit`."""

    severity: Literal["error", "warning"]
    message: str
    line: int | None = None
    column: int | None = None
    hint: str | None = None
    file: str | None = None  # as in `PromptError`
    code: FindingCode = "parse-error"
    end_line: int | None = None  # `checks` gives an end to every finding that has a line
    end_column: int | None = None
    edits: tuple[Edit, ...] = ()  # a fix that is certain; make all of them or none
    missing_global: MissingGlobal | None = None

    @classmethod
    def of(cls, error: PromptError, code: FindingCode = "parse-error") -> "Finding":
        return cls("error", error.message, error.line, error.column, error.hint, error.file, code, edits=error.edits)


def place_text(file: str | None, line: int | None) -> str:
    """`line 3` in a program's first file, and `lib/x.md:3` in another."""
    if file:
        return f"{file}:{line}" if line else file
    return f"line {line}" if line else ""


def with_place(text: str, file: str | None, line: int | None) -> str:
    """A warning as a result lists it, such as `line 3: the reply was cut off`."""
    place = place_text(file, line)
    return f"{place}: {text}" if place else text


def usage_error(message: str, hint: str | None = None) -> PromptError:
    """The caller's mistake rather than the file's: exit status 2."""
    return PromptError("Usage", message, hint=hint)


def interrupted(by: str | None = None) -> PromptError:
    """`by` is what stopped the run, where that is known: Ctrl-C or a signal's name."""
    return PromptError("Cancelled", f"interrupted by {by}" if by else "cancelled")


def require_utf8(text: str, what: str) -> str:
    """Refuses a command-line word, or any other text, that has no UTF-8 form."""
    if encodable(text) != text:
        raise usage_error(f"{what} is not valid UTF-8")
    return text


def install_hint(extra: str) -> str:
    return f"install promptforge-py with its `{extra}` extra: pip install '.[{extra}]' in a clone"


def did_you_mean(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in islice(choices, _MOST_CHOICES)}
    nearest = get_close_matches(word[:200].lower(), by_lower_case, n=1, cutoff=likeness)
    return f"did you mean `{by_lower_case[nearest[0]]}`?" if nearest else None
