"""What standard error shows of a batch: a bar on a terminal, a line now and then elsewhere, and the totals."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from promptforge.base.words import counted
from promptforge.cli.plain_words import in_plain_words
from promptforge.cli.progress import describe_usage
from promptforge.cli.show import can_redraw, print_note
from promptforge.contract.reasons import OVER_BUDGET
from promptforge.cost.usage import Totals
from promptforge.jobs.results import Line
from promptforge.jobs.rows import Row

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_SECONDS = 0.1
_REPORT_SECONDS = 30
_SHOWN_FAILURES = 20
_SHOWN_CHARACTERS = 500


class Tally:
    def __init__(self, rows: int, earlier: int, out: Path) -> None:
        self.succeeded = self.failed = 0
        self._rows, self._earlier, self._out = rows, earlier, out
        self._usage = Totals()
        self._started = self._shown = time.monotonic()
        self._bar = _new_bar() if can_redraw() else None

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.add_task("", total=self._rows, completed=self._earlier)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        self._report()

    def count(self, number: int, row: Row, line: Line) -> None:
        self._usage.add(line["usage"])
        if not line["ok"] and line["error"].get("reason") == OVER_BUDGET:
            return  # it is still to go, and the batch says why
        if line["ok"]:
            self.succeeded += 1
        else:
            self.failed += 1
            self._show_failure(number, row, line["error"])
        if time.monotonic() - self._shown > (_REDRAW_SECONDS if self._bar else _REPORT_SECONDS):
            self._shown = time.monotonic()
            if self._bar:
                self._draw(self._bar)
            else:
                self._report()

    def _show_failure(self, number: int, row: Row, error: dict[str, str]) -> None:
        if self.failed > _SHOWN_FAILURES:
            return
        notes = "".join(f"\n  {name}: {error[name][:_SHOWN_CHARACTERS]}" for name in ("detail", "hint") if error[name])
        place = row.file or f"line {row.line}"
        message = in_plain_words(error["message"])[:_SHOWN_CHARACTERS]
        print_note(f"row {number} ({place}) failed: {message}{notes}")
        if self.failed == _SHOWN_FAILURES:
            print_note(f"Any further failures are only in {self._out}.")

    def _draw(self, bar: "Progress") -> None:
        done = self._earlier + self.succeeded + self.failed
        bar.update(bar.task_ids[0], completed=done, description=f"{self.failed:,} failed, {self._pace()}")

    def _report(self) -> None:
        left = self._rows - self._earlier - self.succeeded - self.failed
        counts = {"failed": self.failed, "done earlier": self._earlier, "to go": left}
        others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        summary = f"{counted(self._rows, 'row')}: {self.succeeded:,} succeeded{others}"
        print(f"{summary} in {time.monotonic() - self._started:.1f} s; {self._pace()}", file=sys.stderr)

    def _pace(self) -> str:
        rate = (self.succeeded + self.failed) / max(time.monotonic() - self._started, 1e-3)
        return f"{rate:,.1f} rows/s, {describe_usage(self._usage)}"


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}")
    return Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5)
