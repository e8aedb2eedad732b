"""An eval's figures and its verdict. Only scores and sums are kept while it runs, so no text stays in memory."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from promptforge.base.text import shortened
from promptforge.contract.errors import did_you_mean
from promptforge.cost.usage import Totals
from promptforge.jobs.evals.plan import Plan
from promptforge.jobs.evals.scores import LuaScore, Value
from promptforge.jobs.evals.statistics import mean_interval, paired_difference
from promptforge.jobs.results import Line
from promptforge.jobs.runner import FAILED_STATUS, VERDICT_STATUS
from promptforge.redaction.secrets import Secrets

_MOST_PROBLEMS = 5  # different messages, of a variant's runs or of one of its scores
_MOST_FIELDS = 1000
_LONGEST_MESSAGE = 500


@dataclass(slots=True)
class Problem:
    """A failure of runs, or an error of a score, that one or more rows met."""

    score: str | None  # None if the run itself failed
    message: str
    hint: str | None
    row: int  # the first
    count: int = 1


class Samples:
    """One score of one variant, for each row and repeat. It is 0 where there is no value."""

    def __init__(self, size: int) -> None:
        self.values = array("d", [0]) * size
        self.is_boolean = True
        self.errors = 0

    def set(self, index: int, value: Value) -> None:
        self.values[index] = value
        self.is_boolean &= isinstance(value, bool)


class VariantFigures:
    def __init__(self, file: str, model: str | None, scores: Sequence[str], rows: int, repeat: int) -> None:
        self.file, self.model, self._rows, self._repeat = file, model, rows, repeat
        self.scores = {name: Samples(rows * repeat) for name in scores}
        self.failed = 0
        self.paid = Totals()
        self.fields: set[str] = set()  # of `data`, in any result
        self._usage = Totals()
        self._latencies = array("f")
        self._problems: dict[str | None, dict[str, Problem]] = {}

    @property
    def has_results(self) -> bool:
        return self.failed < self._rows * self._repeat

    def add_run(self, line: Line) -> None:
        self._usage.add(line["usage"])
        self._latencies.extend(line.get("latencies", ()))
        if isinstance(line["data"], dict) and len(self.fields) < _MOST_FIELDS:
            self.fields.update(line["data"])

    def add_problem(self, row: int, score: str | None, message: str, hint: str | None) -> None:
        if score is None:
            self.failed += 1
        else:
            self.scores[score].errors += 1
        known, message = self._problems.setdefault(score, {}), shortened(message, _LONGEST_MESSAGE)
        if problem := known.get(message):
            problem.row, problem.count = min(problem.row, row), problem.count + 1
        elif len(known) < _MOST_PROBLEMS:
            known[message] = Problem(score, message, hint, row)

    def to_json(self, everyone: Sequence["VariantFigures"]) -> dict[str, Any]:
        """The first of `everyone` is what it is compared with."""
        cost, latencies = self._usage.cost, sorted(self._latencies)
        latency = {"median": _quantile(latencies, 0.5), "p95": _quantile(latencies, 0.95)} if latencies else None
        return {
            "file": self.file,
            "model": self.model,
            "rows": self._rows,
            "failed": self.failed,
            "scores": {name: self._score_json(name, everyone) for name in self.scores},
            "usage": self._usage.to_json(),
            "cost_per_run": None if cost is None else cost / (self._rows * self._repeat),
            "latency": latency,
            "paid": self.paid.to_json(),
            "problems": [problem for known in self._problems.values() for problem in known.values()],
        }

    def _score_json(self, name: str, everyone: Sequence["VariantFigures"]) -> dict[str, Any]:
        own, first = self.scores[name], everyone[0].scores[name]
        is_boolean = all(variant.scores[name].is_boolean for variant in everyone)
        figures: dict[str, Any] = mean_interval(own.values, self._repeat, is_boolean)._asdict()
        difference = None if own is first else paired_difference(own.values, first.values, self._repeat, is_boolean)
        return figures | {
            "is_boolean": is_boolean,
            "errors": own.errors,
            "difference": difference and difference._asdict(),
        }


class Report(Struct):
    """The fields are those of `eval --json`."""

    ok: bool  # nothing is unmet, and there is no error
    variants: list[dict[str, Any]]  # by file, and then by model
    repeat: int
    require: dict[str, float]
    unmet: list[str]  # a sentence for each variant and score that falls short of `require`
    errors: list[str]  # why the figures cannot be trusted
    paid: dict[str, Any]  # by this eval, with the judges' calls

    @property
    def exit_status(self) -> int:
        return FAILED_STATUS if self.errors else VERDICT_STATUS if self.unmet else 0


def label_of(variant: dict[str, Any]) -> str:
    return f"{variant['file']} on {variant['model']}" if variant["model"] else str(variant["file"])


def report_of(
    plan: Plan,
    everyone: Sequence[VariantFigures],
    repeat: int,
    broken: Sequence[str],
    judging: Totals,
    secrets: Secrets,
) -> Report:
    """`broken` names the scores that met an error for which a result cannot be blamed."""
    variants = secrets.mask_data(msgspec.to_builtins([figures.to_json(everyone) for figures in everyone]))
    require = plan.file.shape.require
    unmet = [
        f"{label_of(variant)} has {name} = {mean:.6g}, and {least:g} is required"
        for variant in variants
        for name, least in require.items()
        if (mean := variant["scores"][name]["mean"]) < least and not math.isclose(mean, least)
    ]
    errors = [f"the score `{name}` could not be worked out for every row" for name in broken]
    errors += secrets.mask_data(list(_absent_fields(plan, everyone)))
    if not unmet:
        pairs = zip(variants, everyone, strict=True)
        errors += [f"every run of {label_of(variant)} failed" for variant, own in pairs if not own.has_results]
    paid = Totals()
    for part in (*(figures.paid for figures in everyone), judging):
        paid.add(part.to_json())
    return Report(not unmet and not errors, variants, repeat, require, unmet, errors, paid.to_json())


def _absent_fields(plan: Plan, everyone: Sequence[VariantFigures]) -> Iterator[str]:
    """A misspelt field is nil in every row, so a comparison with it would be false without a word."""
    seen = sorted({field for figures in everyone for field in figures.fields})
    if not any(figures.has_results for figures in everyone):
        return
    for score in plan.scores:
        for field in score.needed_fields if isinstance(score, LuaScore) else ():
            if field not in seen:
                guess = did_you_mean(field, seen)
                yield f"the score `{score.name}` reads `data.{field}`, which no result has" + (
                    f"; {guess}" if guess else ""
                )


def _quantile(ordered: Sequence[float], share: float) -> float:
    return round(ordered[int(share * len(ordered))], 4)
