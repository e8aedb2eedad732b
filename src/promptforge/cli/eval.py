"""`promptforge eval`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from promptforge.cli import options
from promptforge.cli.eval_report import EvalProgress, print_report
from promptforge.cli.findings import print_findings
from promptforge.cli.progress import job_interruption
from promptforge.cli.projects import config_for
from promptforge.cli.running import run_until_signal
from promptforge.cli.show import print_json, print_note
from promptforge.contract.spec import EVAL
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.evals.report import Report
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.runtime import Runtime
from promptforge.view.eval_outputs import check_outputs, save_outputs


@click.command("eval")
@click.argument("file", type=options.PATH)
@options.as_json
@options.declared(EVAL, concurrency={"help": "How many rows, and model calls, at once."})
def command(file: Path, as_json: bool, **given: Any) -> None:
    """Score the prompts and models that the eval FILE names over its data, and compare them.

    It pays only for what has changed since the last time. -m MODEL replaces the variants' models. The status is 1 if
    the figures cannot be trusted, and otherwise 3 if a variant falls short of `require` or a score fell --against REV.
    """
    config = config_for(given["config"], file.parent)
    interruption = job_interruption()
    evaluation = Evaluation(file, given, config, Hooks(interruption=interruption), print_note)
    check_outputs(evaluation)
    for program in evaluation.plan.programs:
        print_findings(program, config)
    terminal = sys.stdout  # while rows run, all that is printed goes to standard error

    async def run() -> Report:
        async with Runtime(config) as runtime, evaluation.opened(runtime):
            with EvalProgress(evaluation) as progress:
                report = await evaluation.run(progress.count)
            if not as_json:
                with redirect_stdout(terminal):
                    print_report(report)
            save_outputs(evaluation, report, runtime)
        return report

    report = run_until_signal(run(), interruption)
    if as_json:
        print_json(report)
    sys.exit(report.exit_status)
