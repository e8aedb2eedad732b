"""What a run gives to Python: a `Result`, or a `PromptError` that names the run."""

from dataclasses import dataclass, field
from typing import Any, Literal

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
