"""Which rows the writer learns from, which ones rank its rewrites, and which ones are held out.

The split depends only on what the rows hold, so neither their order nor a second run changes it. Rows that give the
program the same input, but for letter case and spacing, count as one, and only one of them is used.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from promptforge.base.words import counted
from promptforge.contract.errors import usage_error
from promptforge.jobs.data.rows import digest
from promptforge.jobs.evals.plan import Plan
from promptforge.jobs.evals.scores import LuaScore

FEWEST_ROWS = 30  # which holds out 12. With fewer than 6, no gain could ever pass the test

_HELD_OUT_SHARE = 0.4
_MOST_HELD_OUT = 200
_MOST_VALIDATION = 50  # every promising rewrite is run on all of these
_TELLING_LENGTHS = range(20, 2000)  # of a text by which a row can be recognised


class Split(NamedTuple):
    """The numbers of rows. Where they are scarce, the same ones serve for training and for validation."""

    training: list[int]
    validation: list[int]
    held_out: list[int]
    held_out_texts: list[str]  # their inputs, which a search among examples might put into another row's request

    @property
    def searched(self) -> int:
        return len({*self.training, *self.validation})


def split_rows(plan: Plan) -> Split:
    """Raises a usage error if there are too few rows that can run and have a label."""
    score = plan.scores[0]
    chosen: dict[int, tuple[int, int]] = {}  # by content: a digest of the row's cells, and its number
    for number, row in plan.rows(plan.data):
        if not row.fault and not (isinstance(score, LuaScore) and score.lacks_label(row)):
            content = digest(sorted((name, _plain(value)) for name, value in row.values.items()))
            copy = digest(list(row.columns.values())), number
            chosen[content] = min(copy, chosen.get(content, copy))
    if len(chosen) < FEWEST_ROWS:
        found = f"{plan.file.shape.data} has {counted(len(chosen), 'distinct row')} to score"
        hint = "a gain on so few rows could not be told from luck; a few hundred are better"
        raise usage_error(f"too few rows: tuning needs {FEWEST_ROWS}, and {found}", hint)
    numbers = [chosen[content][1] for content in sorted(chosen)]
    count = min(_MOST_HELD_OUT, round(len(numbers) * _HELD_OUT_SHARE))
    held_out, rest = numbers[:count], numbers[count:]
    training = rest[_MOST_VALIDATION:] if len(rest) >= 2 * _MOST_VALIDATION else rest[-_MOST_VALIDATION:]
    return Split(training, rest[:_MOST_VALIDATION], held_out, _telling_texts(plan, set(held_out)))


def _plain(value: Any) -> Any:
    return " ".join(value.casefold().split()) if isinstance(value, str) else value


def _telling_texts(plan: Plan, held_out: set[int]) -> list[str]:
    """The longest input of each held-out row, longest first, unless it is part of another row's too."""
    texts = {text for number, text in _longest_inputs(plan) if number in held_out and len(text) in _TELLING_LENGTHS}
    for number, other in _longest_inputs(plan):
        if number not in held_out:
            texts -= {text for text in texts if text in other}
    return sorted(texts, key=lambda text: (-len(text), text))


def _longest_inputs(plan: Plan) -> Iterator[tuple[int, str]]:
    for number, row in plan.rows(plan.data):
        yield number, max((value for value in row.values.values() if isinstance(value, str)), key=len, default="")
