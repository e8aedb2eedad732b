"""`promptforge batch`."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from promptforge.base.text import printable
from promptforge.base.words import counted
from promptforge.cli import options
from promptforge.cli.findings import print_findings
from promptforge.cli.progress import job_interruption
from promptforge.cli.projects import config_for
from promptforge.cli.running import run_until_signal, with_runtime
from promptforge.cli.show import print_error, print_note
from promptforge.cli.tally import BatchProgress
from promptforge.config.settings import Config
from promptforge.contract.spec import ANY, BATCH
from promptforge.formats import load_program
from promptforge.jobs.batch import Batch, BatchSummary
from promptforge.jobs.status import verdict_lines
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.options import job_spec, run_spec
from promptforge.runtime.runtime import Runtime


@click.command("batch")
@click.argument("file", type=options.PATH)
@click.argument("data", type=options.PATH)
@options.declared(
    BATCH,
    out={"required": True},
    concurrency={"help": "How many rows, and model calls, at once."},
    reuse={"type": click.Choice([ANY]), "metavar": ANY, "help": "Take any recorded reply to an identical request."},
)
@click.option("--dry-run", is_flag=True, help="Estimate the cost of the rows that are left, and run none.")
def command(file: Path, data: Path, dry_run: bool, **given: Any) -> None:
    """Run FILE once for each row of DATA: a .csv, .tsv, .xlsx or .jsonl file, or a folder of files.

    Run the same command again to do the rows that have no success yet. The status is 1 if any row failed,
    and otherwise 3 if --fail-if holds for any.
    """
    config = config_for(given["config"], file.parent)
    program = load_program(file, config.limits)
    print_findings(program, config)
    interruption = job_interruption()
    shared, job = run_spec(program, given, config.limits), job_spec(given)
    batch = Batch(shared, data, job, config, Hooks(interruption=interruption), print_note)
    if dry_run:
        _report_estimate(batch, config)

    async def run() -> None:
        async with Runtime(config) as runtime, batch.opened(runtime):
            with BatchProgress(batch.summary, given["out"]) as progress:
                await batch.run(progress.show_row)

    run_until_signal(run(), interruption)
    _report_verdicts(batch.summary)
    sys.exit(batch.summary.exit_status)


def _report_verdicts(summary: BatchSummary) -> None:
    for line in verdict_lines(summary.to_json()["verdicts"]):
        print_note(line)
    if error := next((verdict.error for verdict in summary.verdicts.values() if verdict.error), None):
        print_error(error)


def _report_estimate(batch: Batch, config: Config) -> NoReturn:
    from promptforge.cli.dry_run import describe_estimate

    estimate, failures = with_runtime(batch.estimate, Runtime(config))
    click.echo(f"{counted(batch.summary.left, 'row')} to go. {printable(describe_estimate(estimate))}")
    if failures:
        number, error = next(iter(failures.items()))
        print_note(f"The dry run failed for {counted(len(failures), 'sampled row')}. The first is row {number}:")
        print_error(error)
    sys.exit(1 if failures else 0)
