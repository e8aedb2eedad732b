"""What standard error shows of a run: logs and warnings, and on a terminal a live line and a summary."""

import asyncio
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from promptforge.base.text import printable
from promptforge.base.words import counted, dollars, spending
from promptforge.cli.show import can_redraw, located, print_note
from promptforge.contract import events
from promptforge.contract.program import Program
from promptforge.cost.usage import Totals
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.outcome import Outcome

REPORT_SECONDS = 30  # between the lines of a job that has no bars

_REDRAW_SECONDS = 0.1
_KEPT_TEXT = 300
_CLEAR_LINE = "\r\x1b[K"


def describe_usage(usage: Totals) -> str:
    if usage.is_empty:
        return "no model calls"
    saved = f" (caching saved {dollars(usage.cache_saving)})" if usage.cache_saving > 0 else ""
    unanswered = f" and {counted(usage.unanswered, 'billed attempt')} with no answer" if usage.unanswered else ""
    return f"{counted(usage.calls, 'model call')}{unanswered}, {spending(usage.to_json())}{saved}"


def describe_collecting(count: int, seconds: float) -> str:
    replies = "1 reply that is" if count == 1 else f"{count:,} replies that are"
    return f"Waiting up to {seconds:g} s for {replies} paid for already. Ctrl-C stops at once."


def job_interruption() -> Interruption:
    """One that says once what all the rows are waiting for."""
    return Interruption(lambda count, seconds: print_note(describe_collecting(count, seconds)))


def new_bars() -> Any:
    """The bars of a job, each with a label and `figures`. None where they cannot be redrawn."""
    if not can_redraw():
        return None
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    figures = progress.TextColumn("{task.fields[figures]}", markup=False)
    columns = label, progress.BarColumn(20), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), figures
    return progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5)


class Progress:
    def __init__(self, program: Program) -> None:
        self.is_live = can_redraw()
        self.program = program
        self._started = time.monotonic()
        self._usage = Totals()
        self._section = ""
        self._counts: dict[str, str] = {}  # of the fan-outs under way, by chain
        self._text, self._text_chain = "", ""
        self._drawn = ""
        self._hushed = False
        self._redraw: asyncio.TimerHandle | None = None

    def show(self, event: events.Event) -> None:
        if type(event) in (events.Logged, events.Deferred, events.Delayed):
            self.say(printable(event.text))
        elif type(event) is events.Warned:
            path, source = self.program.path_of(event.file), self.program.source_of(event.file)
            self.say(
                located(path, source, "warning", event.text, event.line, event.column, hint=event.hint, code=event.code)
            )
        elif type(event) is events.Collecting:
            self.say(describe_collecting(event.count, event.seconds))
        elif self.is_live:
            self._note(event)
        if self.is_live and not self._redraw:
            self._redraw = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._draw)

    def say(self, text: str) -> None:
        self.clear()
        click.echo(text, err=True)

    @contextmanager
    def hush(self) -> Iterator[None]:
        self.clear()
        self._hushed = True
        try:
            yield
        finally:
            self._hushed = False

    def clear(self) -> None:
        if self._drawn:
            self._drawn = ""
            click.echo(_CLEAR_LINE, err=True, nl=False, color=True)  # or NO_COLOR would drop this code too

    def summarise(self, outcome: Outcome) -> None:
        if self.is_live and outcome.run:
            ending = "Done in" if not outcome.error else "Stopped after"
            summary = f"{ending} {time.monotonic() - self._started:.1f} s: {describe_usage(outcome.usage)}"
            self.say(click.style(f"{summary} (run {outcome.run})", dim=True))

    def _note(self, event: events.Event) -> None:
        match event:
            case events.SectionStarted():
                self._section = event.text
            case events.Progressed() if event.done < event.total:
                self._counts[event.chain] = f"{event.text} {event.done:,}/{event.total:,}"
            case events.Progressed() | events.SectionEnded():
                self._counts.pop(event.chain, None)
            case events.TextArrived() if not self._text_chain:
                self._text, self._text_chain = event.text[-_KEPT_TEXT:], event.chain
            case events.TextArrived() if event.chain == self._text_chain:  # one reply at a time, to stay legible
                self._text = (self._text + event.text)[-_KEPT_TEXT:]
            case events.Charged():
                self._usage.add_charge(event.usage)
            case events.Replied():
                self._usage.add(event.usage)
                if event.chain == self._text_chain:
                    self._text_chain = ""

    def _draw(self) -> None:
        self._redraw = None
        line = self._status_line()
        if line != self._drawn and not self._hushed:
            self._drawn = line
            click.echo(_CLEAR_LINE + click.style(line, dim=True), err=True, nl=False, color=True)

    def _status_line(self) -> str:
        from rich.cells import cell_len, set_cell_size

        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        parts = [next(iter(self._counts.values()), self._section)]
        if not self._usage.is_empty:
            parts.append(describe_usage(self._usage))
        head = _one_line(" · ".join(parts))
        tail = _one_line(self._text)
        while tail and cell_len(f"{head} · {tail}") > width:
            tail = tail[1:]
        return set_cell_size(f"{head} · {tail}" if tail else head, width).rstrip()


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
