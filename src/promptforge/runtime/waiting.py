"""Questions that nobody can answer now.

The core never hears of such a question's failure. It stays open while the other arms go on, and once none can, the
run ends as `waiting`. A resumed run asks it again.

The one exception is an operator who was there and has ended their input, as with Ctrl-D. Once nothing else can go on,
`input.ask` raises that failure in Lua, and the run waits only if Lua does not catch it.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from hashlib import blake2b
from typing import NamedTuple, NoReturn

from promptforge.base.json import encodable, to_json
from promptforge.contract.effects import Effect, EffectError, EndOfInput, Unanswered, program_order
from promptforge.contract.errors import PromptError, Waiting
from promptforge.contract.spec import worded
from promptforge.journal.journal import RunSummary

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
        self.earlier_answers: Counter[str] = Counter()  # how many the record has, by the effect's id
        self.reasons: dict[str, str] = {}  # that the operator gave for refusals, by the approval's id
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

    def mark_if_waiting(self, error: PromptError, run_id: str) -> None:
        """If this failure means that the run has stopped to wait, makes it say so. For a run that has a record."""
        if (uncaught := self.given_up.get(error.cause)) and uncaught.question:
            self.stop = Stop(uncaught.question, {})
        if not self.stop:
            return
        question = self.stop.question
        text = question_text(question)
        question_id = _question_id(run_id, question.id, text, self.earlier_answers[question.id])
        error.waiting, error.detail = {"id": question_id, "question": text}, text
        if question.request["form"] == "confirm":
            otherwise = f"; or {error.hint}" if error.hint else ""
            error.hint = f"answer yes or no with {answer_command(run_id, question_id, 'yes')}{otherwise}"
        else:
            error.hint = f"answer with {answer_command(run_id, question_id, 'TEXT')}"

    def _end_of(self, timer: Effect) -> float:
        return self.timeouts.setdefault(timer.id, time.time() + timer.request["seconds"])


def question_about(call: Effect, number: int, request: dict[str, str]) -> Effect:
    """One that the runtime asks for a tool call, out of the core's sight. Number 0 is the call's approval."""
    return Effect(call.id, number, "question", request, call.section, call.line, file=call.file)


def question_text(question: Effect) -> str:
    return question_of(question.request)


def question_of(request: dict[str, str]) -> str:
    if request["form"] != "line" and "tag" in request:
        return f"{request['tag']}: {request['text']}"
    return request["text"] or "The prompt is waiting for your input."


def _failure(effect: Effect, unanswered: Unanswered) -> PromptError:
    """In the words that the language has for a question that fails."""
    is_of_a_step = effect.kind == "question" and effect.request["form"] == "confirm"
    kind, prefix = ("Step", "") if is_of_a_step else ("Tool", TOOL_FAILURE)
    return PromptError(kind, prefix + unanswered.message, file=effect.file, line=effect.line, hint=unanswered.hint)


def waiting_of(run: RunSummary) -> Waiting | None:
    """The question that a recorded run waits at. Formats 1 and 2 kept no id, so theirs is worked out."""
    if run.status != "waiting" or not (stored := run.ending.get("waiting")):
        return None
    text = stored["question"]
    return {"id": stored.get("id") or _question_id(run.id, run.ending["awaited"], text, 0), "question": text}


def _question_id(run_id: str, effect_id: str, text: str, earlier_answers: int) -> str:
    """The same each time that an open question is asked. One that was answered and is asked again is new."""
    return blake2b(to_json([run_id, effect_id, encodable(text), earlier_answers]), digest_size=6).hexdigest()


def answer_command(run_id: str, question_id: str, answer: str) -> str:
    return worded(
        f"`promptforge resume {run_id} --answer {answer} --question {question_id}`",
        f'`promptforge.resume("{run_id}", answer="{answer}", question="{question_id}")`',
    )
