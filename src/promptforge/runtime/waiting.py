"""Questions that nobody can answer now.

The core never hears of such a question's failure. It stays open while the other arms go on, and once none can, the
run ends as `waiting`. A resumed run asks it again.

The one exception is an operator who was there and has ended their input, as with Ctrl-D. Once nothing else can go on,
`input.ask` raises that failure in Lua, and the run waits only if Lua does not catch it.
"""

import asyncio
import time
from collections.abc import Collection
from typing import NamedTuple, NoReturn

from promptforge.contract.effects import Effect, EffectError, EndOfInput, Unanswered, program_order
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import worded

# How long, in all, a run stays for its timeouts while it has nothing else to do. Later ones fall due on a resume.
PATIENCE_SECONDS = 10.0

TOOL_FAILURE = "tool call failure: "  # how the language begins the message of a question that fails in a prompt


class Stop(NamedTuple):
    """Where a run has stopped to wait."""

    question: Effect
    timeouts: dict[str, float]


class OpenQuestions:
    """Those of one run, with the timeouts that may be racing them."""

    def __init__(self) -> None:
        self.timeouts: dict[str, float] = {}  # the Unix time at which each running timer ends, by its id
        self.stop: Stop | None = None
        self._open: dict[Effect, Unanswered] = {}  # by the core's effect, which for an approval is the tool call
        self.given_up: dict[str | None, Unanswered] = {}  # those that are to fail, by the effect's id
        self._patience = PATIENCE_SECONDS
        self._patient_until = 0.0

    def add(self, effect: Effect, unanswered: Unanswered) -> None:
        unanswered.__context__ = None
        self._open[effect] = unanswered.with_traceback(None)

    def withdraw(self, effect: Effect) -> None:
        self._open.pop(effect, None)

    async def sleep(self, timer: Effect) -> None:
        """Answers a timer, which may have been started before the run waited."""
        try:
            await asyncio.sleep(max(0, self._end_of(timer) - time.time()))
        finally:
            self.timeouts.pop(timer.id, None)

    def stop_if_blocked(self, running: Collection[Effect]) -> Effect | None:
        """Raises the run's failure if only a person, or a distant timeout, could move it on.

        Returns instead a question that has been given up, to be performed again for its failure.
        """
        if not self._open or any(effect.kind != "timer" for effect in running):
            return None
        if running:
            now, soonest = time.time(), min(map(self._end_of, running))
            self._patience -= max(0, soonest - max(now, self._patient_until))
            self._patient_until = max(soonest, self._patient_until)
            if self._patience >= 0 or soonest <= now:
                return None
        first = min(self._open, key=lambda effect: program_order(effect.chain, effect.number))
        unanswered = self._open[first]
        if first.may_be_caught and isinstance(unanswered, EndOfInput):
            self.given_up[first.id] = self._open.pop(first)
            return first
        assert unanswered.question
        self.stop = Stop(unanswered.question, dict(self.timeouts))
        raise _failure(first, unanswered)

    async def fail(self, effect: Effect) -> NoReturn:
        """Performs a question that has been given up."""
        raise EffectError(self.given_up[effect.id].message)

    def stop_for(self, error: PromptError) -> Stop | None:
        """Where the run has stopped to wait, if that is what this failure means."""
        if (uncaught := self.given_up.get(error.cause)) and uncaught.question:
            self.stop = Stop(uncaught.question, {})
        return self.stop

    def _end_of(self, timer: Effect) -> float:
        return self.timeouts.setdefault(timer.id, time.time() + timer.request["seconds"])


def question_text(question: Effect) -> str:
    request = question.request
    if request["form"] == "confirm":
        return f"{request['tag']}: {request['text']}"
    return request["text"] or "The prompt is waiting for your input."


def _failure(effect: Effect, unanswered: Unanswered) -> PromptError:
    """In the words that the language has for a question that fails."""
    is_of_a_step = effect.kind == "question" and effect.request["form"] == "confirm"
    kind, prefix = ("Step", "") if is_of_a_step else ("Tool", TOOL_FAILURE)
    return PromptError(kind, prefix + unanswered.message, file=effect.file, line=effect.line, hint=unanswered.hint)


def mark_as_waiting(error: PromptError, question: Effect, run_id: str) -> None:
    """For a run that has a record, and so can go on."""
    text = question_text(question)
    error.waiting, error.detail = {"question": text}, text
    is_approval = question.request["form"] == "confirm"
    example = "yes" if is_approval else "TEXT"
    how = worded(
        f"`promptforge resume {run_id} --answer {example}`", f'`promptforge.resume("{run_id}", answer="{example}")`'
    )
    if is_approval:
        error.hint = f"answer yes or no with {how}" + (f"; or {error.hint}" if error.hint else "")
    else:
        error.hint = f"answer with {how}"
