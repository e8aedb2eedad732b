"""`promptforge test`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from promptforge.base.text import printable
from promptforge.cli import options
from promptforge.cli.progress import Progress
from promptforge.cli.projects import config_for
from promptforge.cli.running import Terminal, operator_for, print_stop, with_runtime
from promptforge.config.reader import config_for_reading
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import UPDATE, RunSpec
from promptforge.recordings.search import find_recordings
from promptforge.runtime.options import run_fields
from promptforge.runtime.recording import spec_to_record_again
from promptforge.runtime.runtime import Runtime


@click.command("test")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH]...")
@click.option("--update", is_flag=True, help="Run the files for real, and write their recordings again.")
@options.declared(UPDATE)
@options.no_input
def command(paths: tuple[Path, ...], update: bool, config: Path | None, no_input: bool, **given: Any) -> None:
    """Replay recordings against the current files, with no model, tool or command.

    A PATH is a recording, a prompt or pipeline with recordings in or under its folder, or a folder to search.
    The default is the current folder. The other options are for --update.
    """
    recordings = find_recordings(paths or [Path()])
    if update:
        with_options = partial(msgspec.structs.replace, **run_fields(given))
        passed = [_passed(path, _update(path, config, with_options, no_input)) for path in recordings]
    else:
        passed = with_runtime(partial(_replay_all, recordings))
    for path, is_good in zip(recordings, passed, strict=True):
        good_label = "updated" if update else "ok     "
        label = good_label if is_good else click.style("FAILED ", fg="red")
        click.echo(f"{label} {printable(click.format_filename(path))}")
    failed = passed.count(False)
    summary = f"{len(passed) - failed} {'updated' if update else 'passed'}"
    click.echo(f"{summary}, {failed} failed" if failed else summary)
    sys.exit(1 if failed else 0)


async def _replay_all(recordings: list[Path], runtime: Runtime) -> list[bool]:
    return [_passed(path, await _replay(runtime, path)) for path in recordings]


async def _replay(runtime: Runtime, path: Path) -> PromptError | None:
    try:
        return (await runtime.replay(path)).error
    except PromptError as error:
        return error


def _update(
    path: Path, config_path: Path | None, with_options: Callable[[RunSpec], RunSpec], no_input: bool
) -> PromptError | None:
    try:
        spec = with_options(spec_to_record_again(path, config_for_reading(config_path, path.parent).limits))
        config = config_for(config_path, spec.project_folder(), not no_input)
    except PromptError as error:
        return error
    progress = Progress(spec.program)
    terminal = Terminal(progress, operator_for(progress, no_input), spec.assume_yes)
    outcome = terminal.run(config, lambda runtime, hooks: runtime.run(spec, hooks))
    if outcome.error and outcome.error.kind == "Cancelled":
        raise outcome.error
    if spec.expects_failure and "recording" in outcome.saved:
        return None
    return outcome.error


def _passed(path: Path, error: PromptError | None) -> bool:
    """Prints the error, if there is one."""
    if error:
        click.echo(printable(f"{click.format_filename(path)}:"), err=True)
        print_stop(error)
    return error is None
