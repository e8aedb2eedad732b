"""What is kept of each variant while an eval runs: its scores and a few sums. No text of a row stays in memory."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from promptforge.base.text import shortened
from promptforge.cost.usage import Totals
from promptforge.jobs.evals.scores import Value
from promptforge.jobs.evals.statistics import mean_interval, paired_difference
from promptforge.jobs.evals.trials import Trial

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


class Standing:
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

    def add_run(self, trial: Trial) -> None:
        self._usage.add(trial.usage.to_json())
        self._latencies.extend(trial.latencies)
        if isinstance(trial.line["data"], dict) and len(self.fields) < _MOST_FIELDS:
            self.fields.update(trial.line["data"])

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

    def to_json(self, everyone: Sequence["Standing"]) -> dict[str, Any]:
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

    def _score_json(self, name: str, everyone: Sequence["Standing"]) -> dict[str, Any]:
        own, first = self.scores[name], everyone[0].scores[name]
        is_boolean = all(standing.scores[name].is_boolean for standing in everyone)
        figures: dict[str, Any] = mean_interval(own.values, self._repeat, is_boolean)._asdict()
        difference = None if own is first else paired_difference(own.values, first.values, self._repeat, is_boolean)
        return figures | {
            "is_boolean": is_boolean,
            "errors": own.errors,
            "difference": difference and difference._asdict(),
        }


def _quantile(ordered: Sequence[float], share: float) -> float:
    return round(ordered[int(share * len(ordered))], 4)
