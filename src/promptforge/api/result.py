"""What a run gives to Python: a `Result`, or a `PromptError` that names the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from promptforge.contract.errors import PromptError
from promptforge.contract.spec import speaks_python
from promptforge.cost.usage import Totals
from promptforge.runtime.outcome import Outcome


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    output: str | None  # the declared output, if it was written
    logs: list[str]
    warnings: list[str]
    usage: Totals
    run: str
    files: dict[str, bytes] = field(repr=False)  # the store at the end
    data: Any = field(default=None, repr=False)  # the text decoded, if it is a JSON object or array
    verdict: Literal["pass", "fail"] | None = None  # "fail" if `fail_if` held

    def __str__(self) -> str:
        return self.text


def result_of(outcome: Outcome) -> Result:
    outcome.error = outcome.error or (outcome.verdict.error if outcome.verdict else None)
    if outcome.error:
        outcome.files = {}  # the error's traceback refers to the outcome, and would keep its store alive
        if outcome.run:
            outcome.error.run, outcome.error.usage = outcome.run, outcome.usage
        raise outcome.error.with_traceback(None) from None
    assert outcome.result is not None and outcome.run
    output = None if outcome.output is None else outcome.output.decode(errors="replace")
    files = {name: bytes(data) for name, data in outcome.files.items()}
    verdict = outcome.verdict.word if outcome.verdict else None
    assert verdict != "error"
    logs, warnings = outcome.logs, outcome.warnings
    return Result(outcome.result, output, logs, warnings, outcome.usage, outcome.run, files, outcome.data, verdict)


@contextmanager
def in_python_terms() -> Iterator[None]:
    """Goes round each call. Messages then name options by their keywords, in the call's tasks and threads too."""
    token = speaks_python.set(True)
    try:
        yield
    except PromptError as error:
        if not hasattr(error, "__notes__"):  # else it comes from a call inside a callback
            add_notes(error)
        raise
    finally:
        speaks_python.reset(token)


def add_notes(error: PromptError) -> None:
    """Makes its traceback show what the command line would."""
    place = ":".join(str(part) for part in (error.path, error.line, error.column) if part)
    for label, note in (("at", place), ("detail", error.detail), ("hint", error.hint), ("run", error.run)):
        if note:
            error.add_note(f"{label}: {note}")
