"""Which rows the writer learns from, which ones rank its rewrites, and which ones are held out.

The split depends only on what the rows hold, so neither their order nor a second run changes it. Rows that give the
program the same input, but for letter case and spacing, count as one, and only one of them is used.
"""

from typing import Any, NamedTuple

from promptforge.base.words import counted
from promptforge.contract.errors import usage_error
from promptforge.jobs.data.rows import Row, digest
from promptforge.jobs.evals.plan import Plan
from promptforge.jobs.evals.scores import LuaScore

_FEWEST_ROWS = 30  # which holds out 12. With fewer than 6, no gain could ever pass the test
_HELD_OUT_SHARE = 0.4
_MOST_HELD_OUT = 200
_MOST_VALIDATION = 50  # every promising rewrite is run on all of these
_MOST_TRAINING = 250
_TELLING_LENGTHS = range(20, 2000)  # of a text by which a row can be recognised


class Split(NamedTuple):
    """The lists have numbers of rows. Where rows are scarce, the same ones serve for training and for validation."""

    training: list[int]
    validation: list[int]
    held_out: list[int]
    rows: dict[int, Row]  # all of those, in the data's order

    def held_out_texts(self) -> list[str]:
        """The longest input of each held-out row, longest first, unless it is part of another row's too."""
        others = [_longest_input(row) for number, row in self.rows.items() if number not in self.held_out]
        texts = {_longest_input(self.rows[number]) for number in self.held_out}
        telling = (text for text in texts if len(text) in _TELLING_LENGTHS and not any(text in own for own in others))
        return sorted(telling, key=lambda text: (-len(text), text))


def split_rows(plan: Plan) -> Split:
    """Raises a usage error if there are too few rows that can run and have a label."""
    numbers = _distinct_rows(plan)
    if len(numbers) < _FEWEST_ROWS:
        found = f"{plan.file.shape.data} has {counted(len(numbers), 'distinct row')} to score"
        hint = "a gain on so few rows could not be told from luck; a few hundred are better"
        raise usage_error(f"too few rows: tuning needs {_FEWEST_ROWS}, and {found}", hint)
    count = min(_MOST_HELD_OUT, round(len(numbers) * _HELD_OUT_SHARE))
    held_out, rest = numbers[:count], numbers[count : count + _MOST_VALIDATION + _MOST_TRAINING]
    training = rest[_MOST_VALIDATION:] if len(rest) >= 2 * _MOST_VALIDATION else rest[-_MOST_VALIDATION:]
    used = {*held_out, *rest}
    rows = {number: row for number, row in plan.rows(plan.data) if number in used}
    return Split(training, rest[:_MOST_VALIDATION], held_out, rows)


def _distinct_rows(plan: Plan) -> list[int]:
    """In the order of their digests, which is as good as random."""
    score = plan.scores[0]
    chosen: dict[int, tuple[int, int]] = {}  # by content: a digest of the row's cells, and its number
    for number, row in plan.rows(plan.data):
        if not row.fault and not (isinstance(score, LuaScore) and score.lacks_label(row)):
            content = digest(sorted((name, _plain(value)) for name, value in row.values.items()))
            copy = digest(list(row.columns.values())), number
            chosen[content] = min(copy, chosen.get(content, copy))
    return [chosen[content][1] for content in sorted(chosen)]


def _plain(value: Any) -> Any:
    return " ".join(value.casefold().split()) if isinstance(value, str) else value


def _longest_input(row: Row) -> str:
    """The content of a file counts too, if it is text."""
    texts = (value.decode(errors="replace") if isinstance(value, bytes) else value for value in row.values.values())
    return max((text for text in texts if isinstance(text, str)), key=len, default="")
