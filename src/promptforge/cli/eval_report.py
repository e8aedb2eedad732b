"""What a terminal shows of an eval: its progress, and then its figures."""

import time
from typing import Self

import click

from promptforge.base.text import printable
from promptforge.base.words import counted
from promptforge.cli.progress import REPORT_SECONDS, new_bars
from promptforge.cli.show import print_note, print_table
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.report import Report
from promptforge.jobs.evals.summary import caveats, conclusions, failings, tables_of
from promptforge.jobs.results import Line


class EvalProgress:
    """On a terminal, a bar for each variant with the mean of the first score so far. Elsewhere, a line now and then."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._variants, self._total = [own.figures for own in evaluation.entrants], evaluation.run_count
        self._score = evaluation.plan.scores[0].name
        self._counts, self._sums = [0] * len(self._variants), [0.0] * len(self._variants)
        self._scored = [0] * len(self._variants)
        self._reported = time.monotonic()
        self._bars = new_bars()

    def __enter__(self) -> Self:
        if self._bars:
            for own in self._variants:
                self._bars.add_task(printable(own.name), total=self._total // len(self._variants), figures="")
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def count(self, variant: int, line: Line) -> None:
        self._counts[variant] += 1
        self._scored[variant] += self._score not in line.get("unlabelled", ())
        self._sums[variant] += line["scores"][self._score] or 0
        if self._bars:
            mean, failed = self._sums[variant] / max(1, self._scored[variant]), self._variants[variant].failed
            figures = f"{printable(self._score)} {mean:.2f}, {failed:,} failed"
            self._bars.update(self._bars.task_ids[variant], advance=1, figures=figures)
        elif time.monotonic() - self._reported > REPORT_SECONDS:
            self._reported = time.monotonic()
            print_note(f"{sum(self._counts):,} of {counted(self._total, 'run')} scored")


def print_report(report: Report) -> None:
    """The figures go to standard output, and what went wrong to standard error."""
    for table in tables_of(report):
        if table.title:
            click.echo(printable(table.title))
        print_table(table.headings, table.rows)
        click.echo()
    click.echo(printable("\n".join(conclusions(report))))
    for text in (*caveats(report), *failings(report)):
        print_note(text)
