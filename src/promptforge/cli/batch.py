"""`promptforge batch`."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from promptforge.base.text import printable
from promptforge.base.words import counted
from promptforge.cli import options
from promptforge.cli.findings import print_findings
from promptforge.cli.progress import describe_collecting
from promptforge.cli.projects import config_for
from promptforge.cli.running import VERDICT_STATUS, run_until_signal
from promptforge.cli.show import print_error, print_note
from promptforge.cli.tally import Tally
from promptforge.contract.spec import ANY, BATCH
from promptforge.formats import load_program
from promptforge.jobs.batch import Batch, BatchSpec
from promptforge.jobs.options import JobOptions
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.verdict import Verdict, check_fail_if

_SHOWN_ROWS = 20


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
    job, out, fail_if, keep_earlier = JobOptions.of(given), given["out"], given["fail_if"], given["keeps_earlier"]
    config = config_for(given["config"], file.parent)
    program = load_program(file, config.limits)
    if fail_if is not None:
        check_fail_if(fail_if, program)
    print_findings(program, config)
    shared = job.shared_spec(program, config.limits, print_note)
    spec = BatchSpec(
        shared, data, out, job.column, keep_earlier, job.concurrency, job.temporal, job.task_queue, job.limit
    )
    batch = Batch(spec, config, print_note)
    if dry_run:
        _report_estimate(batch)
    if job.temporal:
        run_until_signal(batch.ask_workers())
    interruption = Interruption(lambda count, seconds: print_note(describe_collecting(count, seconds)))
    with batch, Tally(batch.row_count, batch.done_count, out) as tally:
        run_until_signal(batch.run(tally.count, interruption), interruption)
        verdicts = {} if fail_if is None else run_until_signal(batch.verdicts(fail_if))
    status = _report_verdicts(verdicts)
    sys.exit(1 if tally.failed else status)


def _report_verdicts(verdicts: dict[int, Verdict]) -> int:
    """Names the rows that did not pass, and gives the status that they call for."""
    held = [row for row, verdict in verdicts.items() if not verdict.error]
    if held:
        print_note(f"--fail-if holds for {_rows_text(held)}")
    if errors := {row: verdict.error for row, verdict in verdicts.items() if verdict.error}:
        print_note(f"--fail-if could not judge {_rows_text(list(errors))}")
        print_error(next(iter(errors.values())))
        return 1
    return VERDICT_STATUS if held else 0


def _rows_text(rows: list[int]) -> str:
    shown = ", ".join(map(str, rows[:_SHOWN_ROWS]))
    return f"{counted(len(rows), 'row')}: {shown}" + (", ..." if len(rows) > _SHOWN_ROWS else "")


def _report_estimate(batch: Batch) -> NoReturn:
    from promptforge.cli.dry_run import describe_estimate

    estimate, failures = run_until_signal(batch.estimate())
    click.echo(f"{counted(batch.row_count - batch.done_count, 'row')} to go. {printable(describe_estimate(estimate))}")
    if failures:
        number, error = next(iter(failures.items()))
        print_note(f"The dry run failed for {counted(len(failures), 'sampled row')}. The first is row {number}:")
        print_error(error)
    sys.exit(1 if failures else 0)
