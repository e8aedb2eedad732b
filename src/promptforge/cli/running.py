"""Runs things from a terminal: signals, standard output, the operator and the last words."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from functools import cache, partial
from typing import Any, NoReturn, TypeVar

import click

from promptforge.base.text import printable
from promptforge.cli.operator import LineOperator, standard_input, terminal
from promptforge.cli.progress import Progress
from promptforge.cli.show import exit_status, located, print_error, print_json, print_note, print_result
from promptforge.config.settings import Config
from promptforge.contract.effects import Operator
from promptforge.contract.errors import VERDICT_STATUS, PromptError, interrupted
from promptforge.contract.events import Emit
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.in_flight import Interruption
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.runtime import Runtime
from promptforge.runtime.verdict import Verdict
from promptforge.runtime.waiting import TOOL_FAILURE

T = TypeVar("T")

CTRL_C = "Ctrl-C"
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_MAY_PASS = ("Cancelled", "Limit", "Record")  # failures that trying again may get past, besides an effect's


def run_until_signal(work: Coroutine[Any, Any, T], interruption: Interruption | None = None) -> T:
    """Ctrl-C or a request to end cancels `work`, which gets to clean up. What it prints goes to standard error.

    A first Ctrl-C lets the runs that have joined `interruption` collect their replies.
    """
    stopped_by = CTRL_C

    def stop(task: asyncio.Future[T], number: signal.Signals) -> None:
        nonlocal stopped_by
        stopped_by = CTRL_C if number == signal.SIGINT else number.name
        if not (number == signal.SIGINT and interruption and interruption.begin(CTRL_C)):
            task.cancel(stopped_by)

    async def cancellable() -> T:
        task = asyncio.ensure_future(work)
        with _on_signals(partial(stop, task)):
            result = await task
        if interruption and interruption.by:
            raise interrupted(interruption.by)
        return result

    try:
        with redirect_stdout(sys.stderr):
            return asyncio.run(cancellable())
    except (asyncio.CancelledError, KeyboardInterrupt):
        raise interrupted(stopped_by) from None


@contextmanager
def _on_signals(stop: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Has the running loop call `stop` for each signal that asks us to end."""
    loop = asyncio.get_running_loop()
    with ExitStack() as handlers:
        for number in _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_IGN:  # as under nohup
                continue
            try:
                loop.add_signal_handler(number, stop, number)
            except NotImplementedError:  # on Windows
                before = signal.signal(number, lambda got, _: loop.call_soon_threadsafe(stop, signal.Signals(got)))
                handlers.callback(signal.signal, number, before)
        yield


def with_runtime(
    work: Callable[[Runtime], Awaitable[T]], runtime: Runtime | None = None, interruption: Interruption | None = None
) -> T:
    """Does `work` with a runtime, which is then closed."""

    async def use() -> T:
        async with runtime or Runtime() as own:
            return await work(own)

    return run_until_signal(use(), interruption)


def operator_for(progress: Progress, no_input: bool, stdin_is_input: bool = False) -> Operator | None:
    if no_input or (stdin_is_input and not sys.stderr.isatty()):
        return None
    gives_text = progress.program.takes_piped_answers or stdin_is_input or stdin_is_terminal()
    return LineOperator(cache(terminal) if stdin_is_input else standard_input, progress.hush, gives_text)


def stdin_is_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


class Terminal:
    """Shows one run, and asks its questions."""

    def __init__(self, progress: Progress, operator: Operator | None, assume_yes: bool, display: Emit | None = None):
        """`display` takes the events in place of `progress`, and may write to standard output during the run."""
        self.progress = progress
        self._operator, self._assume_yes, self._display = operator, assume_yes, display

    def run(self, config: Config | None, start: Callable[[Runtime, Hooks], Awaitable[Outcome]]) -> Outcome:
        """The outcome, after Ctrl-C too."""
        outcomes: list[Outcome] = []
        hooks = Hooks(
            self._operator,
            self._display or self.progress.show,
            self.progress.is_live,
            outcomes.append,
            interruption=Interruption(),
        )
        can_ask = self._operator and stdin_is_terminal() and sys.stderr.isatty()
        runtime = Runtime(config, confirm_download=self._confirm_download if can_ask else None)
        try:
            with nullcontext() if self._display else _children_printing_to_stderr():
                outcome = with_runtime(lambda own: start(own, hooks), runtime, hooks.interruption)
        except PromptError as error:
            if not outcomes:
                raise
            outcome = outcomes[0]
            outcome.error = outcome.error or error
        finally:
            self.progress.clear()
        for note in outcome.notes:
            self.progress.say(printable(note))
        return outcome

    async def _confirm_download(self, question: str) -> bool:
        return self._assume_yes or bool(self._operator and await self._operator.confirm("model", question))


@contextmanager
def _children_printing_to_stderr() -> Iterator[None]:
    """A program that a Python tool starts inherits descriptor 1, which is for the result alone."""
    if not (sys.__stdout__ and sys.__stderr__):  # one of them is closed
        yield
        return
    result = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(result, 1)
        os.close(result)


def report(outcome: Outcome, progress: Progress, as_json: bool) -> NoReturn:
    if as_json:
        print_json(outcome.to_json())
    elif outcome.error:
        print_stop(outcome.error)
        if outcome.error.waiting:
            progress.say(f"Run {outcome.run} is waiting for an answer.")
        elif outcome.is_recorded and (outcome.error.cause or outcome.error.kind in _MAY_PASS):
            progress.say(f"To go on from here: promptforge resume {outcome.run}")
        elif outcome.is_recorded and outcome.result is not None:
            progress.say(f"To save the run's files once that is put right: promptforge resume {outcome.run}")
        elif outcome.is_recorded and (outcome.usage.calls or outcome.reused):
            progress.say(f"To keep the replies so far, run the corrected file with --reuse {outcome.run}")
    else:
        print_result(outcome.result or "")
    progress.summarise(outcome)
    sys.exit(exit_status(outcome.error) or report_verdict(outcome.verdict))


def print_stop(error: PromptError) -> None:
    """Says why a run has stopped. One that waits for a person has not failed, so it is not shown as an error."""
    if not error.waiting:
        print_error(error)
        return
    why = error.message.removeprefix(TOOL_FAILURE)
    place = located(error.path, error.source, "waiting", "a person must answer this", error.line, error.column, why)
    # The question is added here because `located` rewords its notes, and an approval must be shown exactly.
    question = printable(error.waiting["question"].rstrip("\n")).replace("\n", "\n    ")
    click.echo(f"{place}\n  question: {question}\n  hint: {printable(error.hint or '')}", err=True)


def report_verdict(verdict: Verdict | None) -> int:
    """Says why a run that succeeded has a status other than 0, and gives that status."""
    if verdict and verdict.error:
        print_error(verdict.error)
        return 1
    if verdict and verdict.word == "fail":
        print_note("--fail-if holds for this result")
        return VERDICT_STATUS
    return 0
