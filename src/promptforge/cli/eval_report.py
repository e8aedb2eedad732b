"""What a terminal shows of an eval: its progress, and then its figures."""

import time
from typing import Any, Self

import click

from promptforge.base.text import printable
from promptforge.base.words import counted, dollars, duration, spending
from promptforge.cli.show import can_redraw, print_note, print_table
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.report import Report, label_of
from promptforge.jobs.results import Line

Json = dict[str, Any]

_REPORT_SECONDS = 30


class EvalProgress:
    """On a terminal, a bar for each variant with the mean of the first score so far. Elsewhere, a line now and then."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._variants, self._total = evaluation.figures, evaluation.run_count
        self._score = evaluation.plan.scores[0].name
        self._counts, self._sums = [0] * len(self._variants), [0.0] * len(self._variants)
        self._reported = time.monotonic()
        self._bars = _new_bars() if can_redraw() else None

    def __enter__(self) -> Self:
        if self._bars:
            for own in self._variants:
                label = printable(label_of({"file": own.file, "model": own.model}))
                self._bars.add_task(label, total=self._total // len(self._variants), figures="")
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def count(self, variant: int, line: Line) -> None:
        self._counts[variant] += 1
        self._sums[variant] += line["scores"][self._score] or 0
        if self._bars:
            mean, failed = self._sums[variant] / self._counts[variant], self._variants[variant].failed
            figures = f"{printable(self._score)} {mean:.2f}, {failed:,} failed"
            self._bars.update(self._bars.task_ids[variant], advance=1, figures=figures)
        elif time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            print_note(f"{sum(self._counts):,} of {counted(self._total, 'run')} scored")


def _new_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    label, figures = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[figures]}"))
    columns = (label, BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), figures)
    return Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5)


def print_report(report: Report) -> None:
    """The tables go to standard output, and what went wrong to standard error."""
    variants = report.variants
    headings = ("score", "variant", "mean", "95% interval", "against the first" if variants[1:] else "")
    print_table(headings, [_score_row(name, variant) for name in variants[0]["scores"] for variant in variants])
    click.echo()
    usage_headings = ("variant", "rows", "failed", "tokens a run", "cost a run", "median call")
    print_table(usage_headings, [_usage_row(variant, report.repeat) for variant in variants])
    calls = report.paid["calls"]
    click.echo(
        f"\nPaid now: {counted(calls, 'model call')}, {spending(report.paid)}" if calls else "\nPaid now: nothing"
    )
    for variant in variants:
        for problem in variant["problems"]:
            print_note(_problem_text(variant, problem))
    for text in report.errors:
        print_note(f"error: {text}")
    for text in report.unmet:
        print_note(f"Not met: {text}")


def _score_row(name: str, variant: Json) -> tuple[str, ...]:
    score = variant["scores"][name]
    interval = "unknown" if score["low"] is None else f"{score['low']:.3f} to {score['high']:.3f}"
    mean = f"{score['mean']:.3f}" + (f" ({counted(score['errors'], 'error')})" if score["errors"] else "")
    return name, label_of(variant), mean, interval, _difference_text(score["difference"])


def _difference_text(difference: Json | None) -> str:
    if not difference:
        return ""
    verdict = "within noise" if difference["within_noise"] else "higher" if difference["mean"] > 0 else "lower"
    p = "p < 0.001" if difference["p"] < 0.001 else f"p = {difference['p']:.3f}"
    return f"{difference['mean']:+.3f}, {verdict} ({p})"


def _usage_row(variant: Json, repeat: int) -> tuple[str, ...]:
    usage, runs, cost = variant["usage"], variant["rows"] * repeat, variant["cost_per_run"]
    tokens = usage["input_tokens"], usage["output_tokens"]
    return (
        label_of(variant),
        f"{variant['rows']:,}" + (f" x {repeat}" if repeat > 1 else ""),
        f"{variant['failed']:,}",
        "unknown" if None in tokens else f"{tokens[0] / runs:,.0f} in, {tokens[1] / runs:,.0f} out",
        "unknown" if cost is None else dollars(cost),
        duration(variant["latency"]["median"]) if variant["latency"] else "unknown",
    )


def _problem_text(variant: Json, problem: Json) -> str:
    others = f" and {problem['count'] - 1:,} more" if problem["count"] > 1 else ""
    cause = problem["message"] if problem["score"] else f"the run failed: {problem['message']}"
    hint = f"\n  hint: {problem['hint']}" if problem["hint"] else ""
    return f"{label_of(variant)}, row {problem['row']}{others}, counted as 0: {cause}{hint}"
