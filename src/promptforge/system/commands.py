"""The `command` effect."""

import errno
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from promptforge.base.text import for_double_quotes
from promptforge.contract.effects import OVER_LIMIT, EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.system.processes import Finished, TooMuchOutput, Watchdog, run_program

# The values arrive as a nameless file: the environment would cap their size, and `ps` would show arguments.
# This stays on the script's first line, so that the shell's messages count lines as the author does.
_LOAD_VALUES = ". /dev/stdin; exec </dev/null; "
_LOAD_SCRIPT = '. "$1"; shift; eval "$promptforge_script"'
_BASH_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\r": r"\r"})
_SHOWN_CHARACTERS = 4000
_LONG_VALUE = 16 * 1024  # below this, a complaint about argument length is not about our values


def require_shell() -> str:
    """The program that runs commands. Only Windows may be without one."""
    if sys.platform == "win32":
        from promptforge.system.windows import find_shell

        if shell := find_shell():
            return shell
        hint = "install Git for Windows, which has one: winget install Git.Git"
        raise PromptError("RequirementsUnmet", "this pipeline's commands need `sh`, which is not installed", hint=hint)
    return "sh"


async def run_command(
    script: str,
    values: dict[str, str],
    limits: Limits,
    folder: Path,
    on_stderr: Callable[[str], None] | None = None,
    watchdog: Watchdog | None = None,
) -> str:
    """Runs `script` in `folder`, with `values` as shell variables, and returns its output. The shell sets $PWD.

    `on_stderr` gets the end of the command's standard error, if it printed any.
    """
    run_shell = _run_git_shell if sys.platform == "win32" else _run_shell
    try:
        finished = await run_shell(script, values, limits.command_output_bytes, folder, watchdog)
    except TooMuchOutput:
        refusal = limits.exceeded("command_output_bytes", "the command's output")
        raise EffectError(refusal.message, hint=refusal.hint, reason=OVER_LIMIT) from None
    except OSError as error:
        raise EffectError(f"Shell command failed: {error}") from None
    if on_stderr and finished.errors:
        on_stderr(finished.errors)
    size = sum(len(value.encode()) for value in values.values())
    # Whatever the status: in `program {value} | cat` the shell reports only cat's.
    if size > _LONG_VALUE and os.strerror(errno.E2BIG) in finished.errors:
        raise EffectError(
            f"Shell command failed: {size} bytes of values are too large to be a program's arguments",
            detail=_ending(finished.errors),
            hint="send the value to its standard input instead: printf %s {name} | program",
        )
    if finished.status:
        raise _failure(finished)
    return finished.output.decode(errors="replace")


async def _run_shell(
    script: str, values: dict[str, str], max_output: int, folder: Path, watchdog: Watchdog | None
) -> Finished:
    script = os.fsdecode(script.encode())  # the shell gets UTF-8, whatever the locale
    if not values:
        return await run_program(["sh", "-c", "--", script], max_output, None, folder, watchdog)
    with tempfile.TemporaryFile() as file:
        # One pair of quotes a value: bash takes quadratic time over the many that `shlex.quote` makes.
        file.writelines(f'{name}="{for_double_quotes(value)}"\n'.encode() for name, value in values.items())
        file.seek(0)
        return await run_program(["sh", "-c", _LOAD_VALUES + script], max_output, file, folder, watchdog)


async def _run_git_shell(
    script: str, values: dict[str, str], max_output: int, folder: Path, watchdog: Watchdog | None
) -> Finished:
    """The script goes in the file too, because this shell halves the backslashes on its command line.

    It also drops each carriage return that it reads, so those are escaped. Windows deletes the file however we end.
    """
    variables = values | {"promptforge_script": script}
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(f"{name}=$'{value.translate(_BASH_ESCAPES)}'\n".encode() for name, value in variables.items())
        file.flush()
        words = [require_shell(), "-c", _LOAD_SCRIPT, "sh", Path(file.name).as_posix()]
        return await run_program(words, max_output, None, folder, watchdog)


def _failure(finished: Finished) -> EffectError:
    how = f"status {finished.status}" if finished.status > 0 else f"signal {-finished.status}"
    errors, output = _ending(finished.errors), _ending(finished.output.decode(errors="replace"))
    message = f"Command failed with {how}" + (f": {errors or output}" if errors or output else "")
    return EffectError(message, detail=f"its output was: {output}" if errors and output else None)


def _ending(text: str) -> str:
    text = text.strip()
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    # The word that was cut goes too: half a key would no longer be found and masked.
    return "..." + re.sub(r"^\S{1,200}", "", text[-_SHOWN_CHARACTERS:])
