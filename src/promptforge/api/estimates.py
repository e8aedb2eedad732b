"""What a run or a batch would send and cost, found without calling a model, a tool or a command."""

from dataclasses import dataclass, field
from typing import Any

from promptforge.api.result import add_notes
from promptforge.contract.errors import PromptError
from promptforge.runtime.outcome import Outcome


@dataclass(frozen=True, slots=True)
class Estimate:
    """The costs are in dollars, and are None if a model has no price."""

    calls: int
    input_tokens: int
    input_cost: float | None
    cost: float | None
    partial: bool  # a dry run stopped before its end, so these figures are too low


@dataclass(frozen=True, slots=True)
class DryRun:
    text: str | None  # the result that the placeholders led to, or None if they led to an error
    requests: list[dict[str, Any]] = field(repr=False)  # as `run --dry-run --json` lists them
    estimate: Estimate
    error: PromptError | None  # a failure after the first request, which a placeholder may have caused
    logs: list[str]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class BatchEstimate:
    rows_left: int  # those that have no success in `out` yet
    estimate: Estimate  # for all of those
    errors: dict[int, PromptError]  # of the sampled rows whose dry runs failed, by their numbers from 1
    warnings: list[str]


def dry_run_of(outcome: Outcome) -> DryRun:
    """Raises a failure that came before the first request, since a real run would meet it too."""
    from promptforge.runtime.dry_run import request_json

    if outcome.error and not outcome.requests:
        raise outcome.error
    if outcome.error:
        add_notes(outcome.error)
    assert outcome.estimate
    requests, estimate = list(map(request_json, outcome.requests)), Estimate(**outcome.estimate.to_json())
    return DryRun(outcome.result, requests, estimate, outcome.error, outcome.logs, outcome.warnings)
