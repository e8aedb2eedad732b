"""`promptforge runs`."""

import os
import sys
from itertools import islice
from pathlib import Path
from typing import Any

import click

from promptforge.base.text import printable, shortened, without_terminal_codes
from promptforge.base.words import cost_text, counted, duration
from promptforge.cli import options
from promptforge.cli.run_report import local_time, report_lines
from promptforge.cli.running import with_runtime
from promptforge.cli.show import print_json, print_note, print_table
from promptforge.contract.errors import usage_error
from promptforge.journal import removal
from promptforge.reports.recorded import read_run
from promptforge.reports.report import report_json, summary_json

_COLUMNS = ("RUN", "STARTED", "STATUS", "TIME", "CALLS", "COST", "NAME")
_LISTED = 20
_LONGEST_QUESTION = 500
_LINES_AT_ONCE = 1000


@click.group("runs", invoke_without_command=True)
@click.option(
    "-n", "--limit", type=click.IntRange(1, 2**62), metavar="N", help="How many to list (20), or to write (all)."
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
@click.option("--waiting", is_flag=True, help="List only the runs that are waiting for an answer.")
@click.option("--file", type=options.PATH, metavar="PATH", help="Only this file's runs, and none that an eval made.")
@click.option("--out", type=options.PATH, metavar="TABLE", help="With --file: write them as a new data set.")
def command(limit: int | None, as_json: bool, waiting: bool, file: Path | None, out: Path | None) -> None:
    """List the latest recorded runs, newest first.

    Wherever a RUN is asked for, the start or the end of its id is enough.
    """
    if click.get_current_context().invoked_subcommand:
        return
    if out:
        if not file or as_json or waiting:
            raise usage_error("--out needs --file, and takes neither --json nor --waiting")
        _write_data_set(file, out, limit)
        return
    if file:
        found = with_runtime(lambda runtime: runtime.journal.runs_of(str(file.absolute()), limit or _LISTED, waiting))
    else:
        found = with_runtime(lambda runtime: runtime.journal.latest(limit or _LISTED, waiting))
    runs = list(map(summary_json, found))
    if as_json:
        print_json(runs)
    elif not runs:
        click.echo("No run is waiting." if waiting else "No run has been recorded.", err=True)
    else:
        print_table(_COLUMNS, list(map(_row, runs)))
        for run in runs:
            if run.get("waiting"):
                question = shortened(" ".join(run["waiting"]["question"].split()), _LONGEST_QUESTION)
                click.echo(printable(f"{run['id']} asks: {question} (question {run['waiting']['id']})"))


def _write_data_set(file: Path, out: Path, limit: int | None) -> None:
    from promptforge.jobs.evals.from_runs import save_runs

    count = with_runtime(lambda runtime: save_runs(runtime, file, out, limit, print_note))
    print_note(f"Wrote {counted(count, 'run')} to {click.format_filename(out)}")


def _row(run: dict[str, Any]) -> tuple[str, ...]:
    usage = run["usage"] or {}
    seconds = "-" if run["seconds"] is None else duration(run["seconds"])
    cost = cost_text(usage.get("cost")) if usage.get("calls") or usage.get("cost") else "-"
    name = " ".join(run["name"].split())
    return run["id"], local_time(run["started"]), run["status"], seconds, str(usage.get("calls", "-")), cost, name


@command.command()
@click.argument("name", required=False, metavar="[RUN]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--html", type=options.PATH, metavar="FILE", help="Write a page with a timeline, which needs no network.")
@click.option("--all", "in_full", is_flag=True, help="Fold nothing on a terminal. A pipe always gets everything.")
def show(name: str | None, as_json: bool, html: Path | None, in_full: bool) -> None:
    """Show the sections, requests and replies of RUN, by default the latest."""
    run = with_runtime(lambda runtime: read_run(runtime, name))
    if html:
        from promptforge.view.page import run_page, save_page

        save_page(html, run_page(run))
        click.echo(printable(f"Page saved in {click.format_filename(html)}"), err=True)
    if as_json:
        print_json(report_json(run))
    elif not html:
        lines = report_lines(report_json(run), may_fold=sys.stdout.isatty() and not in_full)
        while some := list(islice(lines, _LINES_AT_ONCE)):
            text = run.secrets.mask(without_terminal_codes("\n".join(some)))  # a colour may have split a key
            click.echo(printable(text).encode(errors="replace"))


@command.command()
@click.argument("names", nargs=-1, required=True, metavar="RUN...")
def rm(names: tuple[str, ...]) -> None:
    """Remove runs, with the files in their folders. The copies of files that they replaced stay."""
    removed = with_runtime(lambda runtime: removal.remove_named(runtime.journal, names))
    _say_removed(removed)
    for folder in removed.replaced:
        place = click.format_filename(folder)
        click.echo(printable(f"Kept {place}, which may hold the only copy of a file that the run replaced."))


@command.command()
@click.option("--older-than", "days", type=click.FloatRange(0), metavar="DAYS", help="The age to remove from (30).")
@click.option("--keep", type=click.IntRange(0, 2**62), metavar="N", help="Keep the latest N; alone, remove the rest.")
@click.option("--outputs", is_flag=True, help="Also remove the runs that hold an output or a replaced file.")
def prune(days: float | None, keep: int | None, outputs: bool) -> None:
    """Remove old runs, with the files in their folders. Those that are waiting for an answer stay."""
    removed = with_runtime(lambda runtime: removal.prune(runtime.journal, days, keep, outputs))
    _say_removed(removed)
    for what, folders in ("an output", removed.outputs), ("a replaced file", removed.replaced):
        if folders:
            place = click.format_filename(os.path.commonpath(folders))
            kept = f"Kept {counted(len(folders), 'run')} with {what} in {place}, which may be its only copy."
            click.echo(printable(f"{kept} Add --outputs to remove those too."))


def _say_removed(removed: removal.Removed) -> None:
    click.echo(f"Removed {counted(removed.count_of_runs, 'run')}.")
