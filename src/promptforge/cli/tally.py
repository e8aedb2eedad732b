"""What standard error shows of a batch: a bar on a terminal, a line now and then elsewhere, and the totals."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from promptforge.base.plain_words import in_plain_words
from promptforge.cli.progress import REPORT_SECONDS, describe_usage, new_bars
from promptforge.cli.show import print_note
from promptforge.jobs.batch import BatchSummary
from promptforge.jobs.data.rows import Row
from promptforge.jobs.results import Line
from promptforge.jobs.runner import Task
from promptforge.jobs.status import counts_text, row_status

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_SECONDS = 0.1
_SHOWN_FAILURES = 20
_SHOWN_CHARACTERS = 500


class BatchProgress:
    def __init__(self, summary: BatchSummary, out: Path) -> None:
        self._summary, self._out = summary, out
        self._failures = 0
        self._started = self._shown = time.monotonic()
        self._bar = new_bars()

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.add_task("", total=self._summary.rows, completed=self._summary.earlier, figures="")
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        self._report()

    async def show_row(self, task: Task, line: Line) -> None:
        if row_status(line) in ("failed", "waiting"):  # the batch itself tells of the budget
            self._failures += 1
            self._show_failure(task.number, task.row, line["error"])
        if time.monotonic() - self._shown > (_REDRAW_SECONDS if self._bar else REPORT_SECONDS):
            self._shown = time.monotonic()
            if self._bar:
                self._draw(self._bar)
            else:
                self._report()

    def _show_failure(self, number: int, row: Row, error: dict[str, str]) -> None:
        if self._failures > _SHOWN_FAILURES:
            return
        notes = "".join(f"\n  {name}: {error[name][:_SHOWN_CHARACTERS]}" for name in ("detail", "hint") if error[name])
        place = row.file or f"line {row.line}"
        message = in_plain_words(error["message"])[:_SHOWN_CHARACTERS]
        print_note(f"row {number} ({place}) failed: {message}{notes}")
        if self._failures == _SHOWN_FAILURES:
            print_note(f"Any further failures are only in {self._out}.")

    def _draw(self, bar: "Progress") -> None:
        summary = self._summary
        figures = f"{summary.failed:,} failed, {self._pace()}"
        bar.update(bar.task_ids[0], completed=summary.rows - summary.left, figures=figures)

    def _report(self) -> None:
        text = counts_text(self._summary.to_json())
        print(f"{text} in {time.monotonic() - self._started:.1f} s; {self._pace()}", file=sys.stderr)

    def _pace(self) -> str:
        rate = (self._summary.succeeded + self._summary.failed) / max(time.monotonic() - self._started, 1e-3)
        return f"{rate:,.1f} rows/s, {describe_usage(self._summary.usage)}"
