"""Ends the search in time to score the held-out rows within the bounds on calls and on cost.

Replies that come from the records count as if they were paid for again. So a second run of the same command stops
where the first did, and a tuning that was killed and went on has spent no more in all than its bound.
"""

from promptforge.base.words import counted, dollars
from promptforge.contract.errors import PromptError
from promptforge.contract.reasons import OVER_BUDGET
from promptforge.contract.spec import spelled
from promptforge.cost.usage import Totals
from promptforge.jobs.results import Line

USUAL_CALLS = 2000

_MARGIN = 1.2  # rows differ in what they take


class OutOfBounds(Exception):
    """The next step of the search would leave too little for the held-out rows."""


class Bound:
    def __init__(self, max_calls: int | None, max_cost: float | None, held_out_rows: int) -> None:
        self.max_calls = USUAL_CALLS if max_calls is None and max_cost is None else max_calls
        self.max_cost, self._held_out_rows = max_cost, held_out_rows
        self.paid = Totals()
        self.calls, self.cost = 0, 0.0  # with the replies that were reused
        self._row_calls, self._row_cost = 1.0, 0.0  # of a row of the dearest version so far
        self._writer_cost = 0.0

    def __str__(self) -> str:
        calls = [] if self.max_calls is None else [counted(self.max_calls, "model call")]
        return " and ".join(calls + ([] if self.max_cost is None else [dollars(self.max_cost)]))

    def count(self, line: Line) -> None:
        """Adds a run of a version, of a judge or of the writer."""
        self.calls += line["usage"]["calls"]
        self.cost += line["usage"]["cost"] or 0
        if "paid" in line:
            self.paid.add(line["paid"])

    @property
    def is_passed(self) -> bool:
        """Rows may take more calls than any before them. The job's budget does the same for cost."""
        return self.max_calls is not None and self.paid.calls > self.max_calls

    def note_rows(self, rows: int, calls: int, cost: float) -> None:
        self._row_calls, self._row_cost = max(self._row_calls, calls / rows), max(self._row_cost, cost / rows)

    def note_rewrite(self, cost: float | None) -> None:
        self._writer_cost = max(self._writer_cost, cost or 0)

    def require_room(self, rows: int, rewrites: int = 0) -> None:
        """Raises `OutOfBounds` unless these fit, and after them the held-out rows for two versions."""
        calls, cost = self._needed(rows, rewrites)
        if self.max_calls is not None and calls > self.max_calls:
            raise OutOfBounds
        if self.max_cost is not None and cost > self.max_cost:
            raise OutOfBounds

    def too_low(self, rows: int) -> PromptError:
        """For a bound that has no room for these rows and one rewrite."""
        calls, cost = self._needed(rows, 1)
        if self.max_calls is not None and calls > self.max_calls:
            needed, option = counted(round(calls), "call"), spelled("max_calls")
        else:
            needed, option = dollars(cost), spelled("max_cost")
        message = f"the bound of {self} is too low to try one rewrite and prove it, which takes about {needed}"
        return PromptError("Limit", message, hint=f"pass a larger {option}", reason=OVER_BUDGET)

    def passed(self) -> PromptError:
        message = f"the tuning has stopped: it has reached its bound of {self}"
        return PromptError("Limit", message, hint=f"pass a larger {spelled('max_calls')}", reason=OVER_BUDGET)

    def _needed(self, rows: int, rewrites: int) -> tuple[float, float]:
        rows_to_come = (rows + 2 * self._held_out_rows) * _MARGIN
        calls = self.calls + rows_to_come * self._row_calls + rewrites
        return calls, self.cost + rows_to_come * self._row_cost + rewrites * self._writer_cost * _MARGIN
