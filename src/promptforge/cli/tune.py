"""`promptforge tune`."""

import time
from pathlib import Path
from typing import Any, Self

import click
import msgspec

from promptforge.base.text import printable
from promptforge.base.words import cost_text, counted
from promptforge.cli import options
from promptforge.cli.findings import print_findings
from promptforge.cli.progress import REPORT_SECONDS, job_interruption, new_bars
from promptforge.cli.projects import config_for
from promptforge.cli.running import run_until_signal
from promptforge.cli.show import print_json, print_note, print_table
from promptforge.contract.spec import TUNE
from promptforge.jobs.evals.summary import paid_now
from promptforge.jobs.status import tuning_verdict
from promptforge.jobs.tuning.bound import USUAL_CALLS
from promptforge.jobs.tuning.tuning import Progress, Tuning, TuningReport
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.runtime import Runtime

_DIFF_COLOURS = {"+": "green", "-": "red"}


@click.command("tune")
@click.argument("file", type=options.PATH)
@options.as_json
@options.declared(
    TUNE,
    writer={"required": True},
    concurrency={"help": "How many rows, and model calls, at once."},
    max_calls={"help": f"The most model calls in all. With no --max-cost either, it is {USUAL_CALLS:,}."},
    assume_yes={"help": "Allow tools and commands that may act, and agree to all that asks first."},
)
def command(file: Path, as_json: bool, **given: Any) -> None:
    """Rewrite the prose of the eval FILE's first variant to raise its first score.

    The best rewrite is saved as NAME.tuned.md or NAME.tuned.yaml only if it beats the original on held-out rows by more
    than noise. After a stop, run the command again to go on.
    """
    config = config_for(given["config"], file.parent)
    interruption = job_interruption()
    tuning = Tuning(file, given, config, Hooks(interruption=interruption), print_note)
    print_note(tuning.announcement)
    for program in tuning.evaluation.plan.programs:
        print_findings(program, config)

    async def run() -> TuningReport:
        async with Runtime(config) as runtime:
            with _TuningProgress(tuning.bound.max_calls) as progress:
                return await tuning.run(runtime, progress.show)

    report = run_until_signal(run(), interruption)
    if as_json:
        print_json(report)
    else:
        _print_report(report)


class _TuningProgress:
    """On a terminal, a bar of the calls. Elsewhere, a line for each better version, and one now and then."""

    def __init__(self, max_calls: int | None) -> None:
        self._max_calls, self._reported = max_calls, time.monotonic()
        self._best: float | None = None
        self._bars = new_bars()

    def __enter__(self) -> Self:
        if self._bars:
            self._bars.add_task("model calls", total=self._max_calls, figures="")
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def show(self, progress: Progress) -> None:
        figures = counted(progress.rewrites, "rewrite")
        if progress.best is not None:
            figures += f", best score {progress.best:.3f}"
        if self._bars:
            self._bars.update(self._bars.task_ids[0], completed=progress.calls, figures=figures)
        elif progress.best != self._best or time.monotonic() - self._reported > REPORT_SECONDS:
            self._best, self._reported = progress.best, time.monotonic()
            print_note(f"{counted(progress.calls, 'call')}, {figures}")


def _print_report(report: TuningReport) -> None:
    held_out, costs = report.held_out, report.cost_per_1000_rows
    if report.written:
        for line in printable(report.diff).split("\n"):
            click.secho(line, fg=_DIFF_COLOURS.get(line[:1]))
        click.echo()
    headings = "", f"{report.score} on {counted(held_out['rows'], 'held-out row')}", "cost of 1,000 rows"
    versions = ("before", "after") if report.diff else ("before",)
    print_table(headings, [(when, f"{held_out[when]:.3f}", cost_text(costs[when])) for when in versions])
    click.echo(printable(f"\n{tuning_verdict(msgspec.structs.asdict(report))}\n{paid_now(report.paid)}"))
    for text in report.notes:
        print_note(text)
