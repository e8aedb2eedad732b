"""What is kept of a variant while an eval runs: numbers, sums, and a bounded amount of text. `report.py` reads it."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from promptforge.base.json import as_text
from promptforge.base.text import shortened
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.cost.usage import Totals
from promptforge.jobs.evals.scores import Judge, LuaScore, Value
from promptforge.jobs.results import Line
from promptforge.jobs.runner import Task

Labels = dict[int, tuple[Value, Value]]  # by row: the judge's value and people's, for the same text

_MOST_PROBLEMS = 5  # different messages, of a variant's runs or of one of its scores
_MOST_FIELDS = 1000
_MOST_CONFUSIONS = 2000  # different pairs that are counted
_MOST_LABELS = 200  # with more, they are answers and no classes
_MOST_REASONS = 3
_LONGEST_TEXT = 500


@dataclass(slots=True)
class Problem:
    """A failure of runs, an error of a score or a missing label, which one or more rows met."""

    score: str | None  # None if the run itself failed
    message: str
    hint: str | None
    row: int  # the first
    is_left_out: bool = False  # else it is counted as the score's `failed_as`
    count: int = 1


@dataclass(slots=True)
class Confusion:
    expected: Any
    got: Any
    rows: set[int]


class Samples:
    """One score of one variant, for each row and repeat."""

    def __init__(self, name: str, rows: int, repeat: int) -> None:
        self.name, self._repeat = name, repeat
        self.values = array("d", [math.nan]) * (rows * repeat)  # NaN where there is none
        self.failures = array("L")  # the places in `values` at which the run or the score failed
        self.outages = array("L")  # those of them for which the provider is to blame
        self.is_boolean = True
        self.errors = 0
        self.is_broken = False  # it met an error for which a result cannot be blamed
        self.unlabelled = 0  # rows that are left out
        self.confusions: dict[tuple[str, str], Confusion] = {}
        self.reasons: list[tuple[Value, int, str]] = []  # a judge's for its lowest values, each with its row
        self._runs_by_label = Counter[str]()
        self._right_by_label = Counter[str]()

    def add(self, task: Task, line: Line, label: Any) -> None:
        """`label` is the class that the row belongs to, if the score has classes."""
        place, value = (task.number - 1) * self._repeat + task.sample, line["scores"][self.name]
        if label is not None and len(self._runs_by_label) <= _MOST_LABELS:
            text = brief(label)
            self._runs_by_label[text] += 1
            self._right_by_label[text] += bool(value)
        if value is None:
            self.failures.append(place)
            if not line["ok"] and line["error"].get("reason") in OF_THE_PROVIDER:
                self.outages.append(place)
            return
        self.values[place] = value
        self.is_boolean &= isinstance(value, bool)
        if not value and (compared := line.get("compared", {}).get(self.name)):
            self._add_confusion(compared["expected"], compared["got"], task.number)
        if reason := line.get("reasons", {}).get(self.name):
            self.reasons = sorted([*self.reasons, (value, task.number, brief(reason))])[:_MOST_REASONS]

    def _add_confusion(self, expected: Any, got: Any, row: int) -> None:
        key = brief(expected), brief(got)
        if key not in self.confusions and len(self.confusions) < _MOST_CONFUSIONS:
            sides = zip((expected, got), key, strict=True)
            expected, got = (text if len(text) > _LONGEST_TEXT else value for value, text in sides)
            self.confusions[key] = Confusion(expected, got, set())
        if key in self.confusions:
            self.confusions[key].rows.add(row)

    def recall(self) -> list[dict[str, Any]]:
        """For each label, the share of its runs that were right, lowest first."""
        if len(self._runs_by_label) > _MOST_LABELS:
            return []
        shares = sorted((self._right_by_label[label] / runs, label) for label, runs in self._runs_by_label.items())
        return [
            {"label": own, "recall": share, "rows": self._runs_by_label[own] // self._repeat} for share, own in shares
        ]

    def filled(self, failed_as: float, outage_as: float | None = None) -> "array[float]":
        """The values, with one for each failure."""
        values = array("d", self.values)
        for place in self.failures:
            values[place] = failed_as
        if outage_as is not None:
            for place in self.outages:
                values[place] = outage_as
        return values


def extremes(everyones: Iterable[Samples]) -> tuple[float, float]:
    """The worst and the best that a run could have scored, as far as these show.

    A failure counts as the worst, for all variants alike, so that it never raises a mean or wins a comparison.
    """
    everyones = list(everyones)
    seen = [value for samples in everyones for value in samples.values if not math.isnan(value)]
    is_boolean = all(samples.is_boolean for samples in everyones)
    return min([0.0, *seen]), 1.0 if is_boolean else max(seen)


class VariantFigures:
    def __init__(
        self, name: str, file: str, model: str | None, scores: Sequence[LuaScore | Judge], rows: int, repeat: int
    ) -> None:
        self.name, self.file, self.model, self._rows, self.repeat = name, file, model, rows, repeat
        self.scores = {score.name: Samples(score.name, rows, repeat) for score in scores}
        self.runs = self.failed = 0
        self.paid = Totals()
        self.fields: set[str] = set()  # of `data`, in any result
        self._usage = Totals()
        self._latencies = array("f")
        self._problems: dict[str | None, dict[str, Problem]] = {}

    @property
    def has_results(self) -> bool:
        return self.failed < self.runs

    @property
    def cost_per_run(self) -> float | None:
        return None if self._usage.cost is None else self._usage.cost / self.runs

    def add_run(self, task: Task, line: Line) -> None:
        self.runs += 1
        self._usage.add(line["usage"])
        self._latencies.extend(line.get("latencies", ()))
        if isinstance(line["data"], dict) and len(self.fields) < _MOST_FIELDS:
            self.fields.update(line["data"])
        if not line["ok"]:
            self.failed += 1
            self._add_problem(Problem(None, line["error"]["message"], line["error"].get("hint"), task.number))

    def add_error(self, score: str, task: Task, message: str, hint: str | None, is_the_variants: bool) -> None:
        self.scores[score].errors += 1
        self.scores[score].is_broken |= not is_the_variants
        self._add_problem(Problem(score, message, hint, task.number))

    def leave_out(self, score: LuaScore, task: Task) -> None:
        if task.sample == 0:
            self.scores[score.name].unlabelled += 1
            message = f"there is no label in {' or '.join(f'`{column}`' for column in score.label_columns)}"
            hint = "if an empty cell means that there should be no answer, write `(data.FIELD or '') == row.COLUMN`"
            self._add_problem(Problem(score.name, message, hint, task.number, is_left_out=True))

    def _add_problem(self, problem: Problem) -> None:
        known, problem.message = self._problems.setdefault(problem.score, {}), brief(problem.message)
        if earlier := known.get(problem.message):
            earlier.row, earlier.count = min(earlier.row, problem.row), earlier.count + 1
        elif len(known) < _MOST_PROBLEMS or problem.is_left_out:
            known[problem.message] = problem

    def to_json(self, scores: dict[str, Any]) -> dict[str, Any]:
        latencies = sorted(self._latencies)
        latency = {"median": _quantile(latencies, 0.5), "p95": _quantile(latencies, 0.95)} if latencies else None
        return {
            "name": self.name,
            "file": self.file,
            "model": self.model,
            "rows": self._rows,
            "failed": self.failed,
            "scores": scores,
            "usage": self._usage.to_json(),
            "cost_per_run": self.cost_per_run,
            "latency": latency,
            "paid": self.paid.to_json(),
            "problems": [problem for known in self._problems.values() for problem in known.values()],
        }


def brief(value: Any) -> str:
    """Any JSON value as text of a bounded length."""
    return shortened(as_text(value), _LONGEST_TEXT)


def _quantile(ordered: Sequence[float], share: float) -> float:
    return round(ordered[int(share * len(ordered))], 4)
