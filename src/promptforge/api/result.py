"""What a run gives to Python: a `Result`, or a `PromptError` that names the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from promptforge.api.typed import OutputType
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import speaks_python
from promptforge.cost.usage import Totals
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.outcome import Outcome

if TYPE_CHECKING:
    import typing_extensions

    Data = typing_extensions.TypeVar("Data", default=Any)  # `typing` has defaults only from Python 3.13
else:
    Data = TypeVar("Data")


@dataclass(frozen=True, slots=True)
class Result(Generic[Data]):
    text: str
    output: str | None  # the declared output, if it was written
    logs: list[str]
    warnings: list[str]
    usage: Totals
    run: str
    files: dict[str, bytes] = field(repr=False)  # the store at the end
    data: Data = field(repr=False)  # an `output_type`, or else the text decoded if it is a JSON object or array
    verdict: Literal["pass", "fail"] | None = None  # "fail" if `fail_if` held

    def __str__(self) -> str:
        return self.text


def result_of(outcome: Outcome, output_type: OutputType | None = None) -> Result:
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
    result = Result(outcome.result, output, logs, warnings, outcome.usage, outcome.run, files, outcome.data, verdict)
    return _typed(result, output_type, outcome.secrets or Secrets()) if output_type else result


def _typed(result: Result, output_type: OutputType, secrets: Secrets) -> Result:
    try:
        return replace(result, data=output_type.validated(result.data))
    except ValueError as misfit:
        message = secrets.mask(f"the result does not fit {output_type.name}: {misfit}")
    error = PromptError("Result", message, hint="the run succeeded, and this error's `result` has what it gave")
    error.run, error.usage, error.result = result.run, result.usage, result
    raise error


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
