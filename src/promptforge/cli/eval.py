"""`promptforge eval`."""

import sys
from pathlib import Path
from typing import Any

import click

from promptforge.cli import options
from promptforge.cli.eval_report import EvalProgress, print_report
from promptforge.cli.findings import print_findings
from promptforge.cli.progress import describe_collecting
from promptforge.cli.projects import config_for
from promptforge.cli.running import VERDICT_STATUS, run_until_signal
from promptforge.cli.show import print_json, print_note
from promptforge.contract.spec import EVAL
from promptforge.jobs.evals.evaluation import EvalSpec, Evaluation
from promptforge.jobs.options import JobOptions
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.options import job_spec
from promptforge.view.eval_outputs import EvalOutputs


@click.command("eval")
@click.argument("file", type=options.PATH)
@options.as_json
@options.declared(EVAL, concurrency={"help": "How many rows, and model calls, at once."})
def command(file: Path, as_json: bool, **given: Any) -> None:
    """Score the prompts and models that the eval FILE names over its data, and compare them.

    It pays only for what has changed since the last time. -m takes the place of the file's `models`. The status is 1 if
    a score could not be worked out, and otherwise 3 if a variant falls short of `require`.
    """
    job = job_spec(given)
    config = config_for(given["config"], file.parent)
    evaluation = Evaluation(EvalSpec(file, JobOptions.of(given), job.repeat, job.is_fresh), config, print_note)
    outputs = EvalOutputs(evaluation, job.out, job.html)
    for program in evaluation.plan.programs:
        print_findings(program, config)
    interruption = Interruption(lambda count, seconds: print_note(describe_collecting(count, seconds)))
    with evaluation:
        with EvalProgress(evaluation) as progress:
            report = run_until_signal(evaluation.run(progress.count, interruption), interruption)
        if not as_json:
            print_report(report)
        outputs.save(report)
    if as_json:
        print_json(report)
    sys.exit(1 if report.errors else VERDICT_STATUS if report.unmet else 0)
