"""`promptforge resume`."""

from contextlib import chdir
from pathlib import Path
from typing import Any

import click

from promptforge.cli import options
from promptforge.cli.progress import Progress
from promptforge.cli.projects import config_for
from promptforge.cli.running import Terminal, operator_for, report, with_runtime
from promptforge.config.reader import load_config
from promptforge.contract.spec import RESUME
from promptforge.runtime.hooks import given_answer
from promptforge.runtime.options import run_fields
from promptforge.runtime.runtime import Runtime


@click.command("resume")
@click.argument("name", required=False, metavar="[RUN]")
@click.option("--answer", metavar="TEXT", help="Answer the question that RUN waits at; yes or no for an approval.")
@click.option("--question", metavar="ID", help="The question that the answer is for. It is refused at any other.")
@click.option("--reason", metavar="TEXT", help="Tell the model why the answer is no.")
@options.declared(RESUME)
@options.as_json
@options.no_input
def command(
    name: str | None,
    answer: str | None,
    question: str | None,
    reason: str | None,
    as_json: bool,
    no_input: bool,
    **given: Any,
) -> None:
    """Go on with RUN, by default the latest, repeating nothing that was answered.

    The run keeps its text, arguments, folder, models and destinations, unless an option here says otherwise.
    After --answer, it waits again at its next question.
    """
    reply = given_answer(answer, question, reason)
    given["config"] = given["config"] and given["config"].expanduser()
    config = load_config(given["config"]) if given["config"] else None  # it may say where the records are
    run = with_runtime(lambda runtime: runtime.find(name), Runtime(config))
    # The paths start from this folder, and not from the run's.
    changes = {
        field: value.absolute() if isinstance(value, Path) else value for field, value in run_fields(given).items()
    }
    if not run.is_done and not no_input:
        config_for(changes.get("config") or run.spec.config, run.spec.project_folder())  # to ask about its project
    progress = Progress(run.spec.program)
    progress.say(f"Run {run.id} is complete already." if run.is_done else f"Resuming run {run.id}")
    terminal = Terminal(progress, operator_for(progress, no_input or answer is not None), given["assume_yes"])
    folder = run.spec.folder
    with chdir(folder if folder and folder.is_dir() else "."):  # Python tools work in the process's folder
        outcome = terminal.run(config, lambda runtime, hooks: runtime.resume(run, changes, hooks.replace(answer=reply)))
    report(outcome, progress, as_json)
