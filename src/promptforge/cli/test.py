"""`promptforge test`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from promptforge.base.text import printable
from promptforge.cli import options
from promptforge.cli.progress import Progress
from promptforge.cli.projects import config_for
from promptforge.cli.running import Terminal, operator_for, print_stop, with_runtime
from promptforge.config.reader import config_for_reading
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import UPDATE
from promptforge.recordings.search import find_recordings
from promptforge.runtime.options import run_fields
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.recording import spec_to_record_again
from promptforge.runtime.runtime import Runtime

_OK, _UPDATED, _FAILED = "ok", "updated", "FAILED"


@click.command("test")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH]...")
@click.option("--update", is_flag=True, help="Record again those that fail, or all of them if -m is given.")
@options.declared(UPDATE)
@options.no_input
def command(paths: tuple[Path, ...], update: bool, config: Path | None, no_input: bool, **given: Any) -> None:
    """Replay recordings against the current files, with no model, tool or command.

    A PATH is a recording, a prompt or pipeline with recordings in or under its folder, or a folder to search.
    The default is the current folder. The other options are for --update.
    """
    recordings = find_recordings(paths or [Path()])
    if update:
        statuses = [_update(path, config, run_fields(given), no_input) for path in recordings]
    else:
        statuses = with_runtime(partial(_replay_all, recordings))
    for path, status in zip(recordings, statuses, strict=True):
        label = click.style(f"{status:7}", fg="red") if status == _FAILED else f"{status:7}"
        click.echo(f"{label} {printable(click.format_filename(path))}")
    words = {_OK: "passed", _UPDATED: "updated", _FAILED: "failed"}
    always_shown = _UPDATED if update else _OK
    shown = [status for status in words if status in (always_shown, *statuses)]
    click.echo(", ".join(f"{statuses.count(status)} {words[status]}" for status in shown))
    sys.exit(1 if _FAILED in statuses else 0)


async def _replay_all(recordings: list[Path], runtime: Runtime) -> list[str]:
    return [await _replay(runtime, path) for path in recordings]


async def _replay(runtime: Runtime, path: Path) -> str:
    try:
        return _status(path, (await runtime.replay(path)).error)
    except PromptError as error:
        return _status(path, error)


def _update(path: Path, config_path: Path | None, changes: dict[str, Any], no_input: bool) -> str:
    try:
        spec = spec_to_record_again(path, config_for_reading(config_path, path.parent).limits)
        config = config_for(config_path, spec.project_folder(), not no_input)
        progress = Progress(spec.program)
        terminal = Terminal(progress, operator_for(progress, no_input), "assume_yes" in changes)
        outcome = terminal.run(config, lambda runtime, hooks: runtime.record_again(path, changes, hooks))
    except PromptError as error:
        outcome = Outcome(error=error)
    if outcome.error and outcome.error.kind == "Cancelled":
        raise outcome.error
    return _UPDATED if "recording" in outcome.saved else _status(path, outcome.error)


def _status(path: Path, error: PromptError | None) -> str:
    """Prints the error, if there is one."""
    if not error:
        return _OK
    click.echo(printable(f"{click.format_filename(path)}:"), err=True)
    print_stop(error)
    return _FAILED
