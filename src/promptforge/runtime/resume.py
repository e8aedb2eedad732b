"""Goes on with a recorded run, repeating nothing that was answered."""

import asyncio
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from promptforge.base.json import to_json
from promptforge.base.version import VERSION
from promptforge.contract import events
from promptforge.contract.effects import Answer, Effect, EffectError, Step, Unanswered
from promptforge.contract.errors import PromptError
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.contract.plugins import BUILT_IN
from promptforge.contract.program import path_of_file
from promptforge.contract.reasons import KINDS_FROM_OUTSIDE, OF_THE_PROVIDER
from promptforge.contract.source import read_source
from promptforge.contract.spec import ANY, spelled, worded
from promptforge.journal import entries
from promptforge.journal.header import store_limits
from promptforge.journal.history import History
from promptforge.journal.outline import RecordedCall
from promptforge.journal.submissions import Submissions
from promptforge.journal.writer import RunWriter
from promptforge.runtime.answering import CheckedAnswer
from promptforge.runtime.catch_up import CatchUp, UnusedCalls
from promptforge.runtime.outcome import known_cost
from promptforge.runtime.outputs import check_destinations
from promptforge.runtime.prepare import limits_for
from promptforge.runtime.reuse import earlier_replies
from promptforge.runtime.routes import Routes, routes_for
from promptforge.runtime.session import NO_ANSWER, Session
from promptforge.runtime.stopped import StoppedRun
from promptforge.runtime.threads import Stepper
from promptforge.runtime.waiting import Stop, question_about
from promptforge.runtime.world import World

_SHOWN_VALUE = 200
_SHOWN_REQUEST = 2000


class Resumption:
    """One go at a stopped run. It is the first source of that session's answers."""

    _writer: RunWriter
    _world: World
    _unused: UnusedCalls
    _history: History

    def __init__(self, session: Session, run: StoppedRun) -> None:
        self._session, self._stopped = session, run
        self._has_new_answer = False
        self._earlier_ids: set[str] = set()  # of the effects whose answers are from before this session
        self._allowed: set[Effect] = set()  # to repeat what may have acted
        self._answers_ahead: dict[str, tuple[object, Answer]] = {}  # a request and its answer, by the question's id
        given = session.hooks.answer
        self._answer = None if given is None else CheckedAnswer(run, given)  # until it is used

    async def run(self) -> str:
        session, outcome, journal = self._session, self._session.outcome, self._session.resources.journal
        self._check_folder()
        check_destinations(session.spec)
        _ = session.config  # a fault in it must leave the run as it is
        hint_for_new_text = self._warn_of_an_edit()
        summary, self._writer = await journal.claim(session.run_id)
        session.record_with(self._writer, summary)
        if self._answer:
            self._answer.check_still_wanted(summary)
        session.questions.timeouts |= summary.ending.get("timeouts", {})
        history = self._stopped.history
        if self._writer.row_count != history.row_count:  # another process had it in the meantime
            history = await journal.history(summary)
        await self._prepare(history)
        self._earlier_ids = {call.id for call in history.answered}
        session.recall(history)
        first_warnings, cause = list(outcome.warnings), summary.ending.get("cause")
        self._retry_caught_failures(history, cause)
        while True:
            if cause:
                self._retry(history, cause)
            try:
                return await self._go_on(history)
            except PromptError as error:
                # A failure from before may only come to light now, as with several tasks that failed together.
                if (cause := error.cause) not in self._earlier_ids:
                    if cause is None and error.kind not in KINDS_FROM_OUTSIDE and not error.waiting:
                        outcome.is_stuck = summary.status == "failed" and not self._has_new_answer
                        error.hint = hint_for_new_text or error.hint
                    raise
            # The next core says the rest again.
            outcome.logs, outcome.warnings = [], list(dict.fromkeys([*first_warnings, *session.lasting_warnings]))
            await self._writer.commit()
            history = await journal.history(summary, with_files=False)

    def _check_folder(self) -> None:
        folder, program = self._session.spec.folder, self._session.spec.program
        placeless = {*BUILT_IN, *self._session.hooks.plugins}  # a service's functions move with it at each deploy
        has_own_plugins = any(plugin.id not in placeless for plugin in program.plugins)
        if (program.acts_in_its_folder or has_own_plugins) and not (folder and folder.is_dir()):
            hint = "its commands and tools must go on where they began, so put that folder back"
            raise PromptError("Resume", f"the run's working folder {folder} no longer exists", hint=hint)

    def _warn_of_an_edit(self) -> str | None:
        """Gives the way to run the new text, if there is any."""
        spec, run_id, hint = self._session.spec, self._session.run_id, None
        _, *used_files = spec.program.sources
        for file in (None, *used_files):
            try:
                source = read_source(
                    Path(path_of_file(spec.absolute_program_path(), file)), self._stopped.history.limits
                )
            except PromptError:
                continue
            if source != spec.program.source_of(file):
                keywords = f'`reuse="{run_id}"`' + (" and another `run_id`" if spec.key else "")
                how = worded(f"`promptforge run --reuse {run_id}`", keywords)
                hint = f"to run the new text with this run's replies, use {how}"
                self._session.warn(f"{file or 'the file'} has changed, and the run goes on with its old text", hint)
        return hint

    async def _prepare(self, history: History) -> None:
        session = self._session
        self._writer.go_on_from(history)
        if await Submissions(session.resources.journal.database).is_deferred(session.run_id):
            session.spec = msgspec.structs.replace(session.spec, is_deferred=True)
        session.outcome.count_calls(history.calls)
        # The concurrency decides the order of effects, so it stays.
        limits = replace(limits_for(session.spec, session.config, ()), concurrency=history.limits.concurrency)
        session.setup = replace(history.setup, limits=limits)
        session.recorded_secrets |= history.secrets
        routes = routes_for(session.spec, session.config)
        self._world = World(session, routes)
        session.sources.append(self._answer_from_record)
        if reuse := history.header.reused_run or (ANY if session.spec.reuse == ANY else None):
            try:
                if earlier := await earlier_replies(session, reuse):
                    session.sources.append(earlier.source_for(routes, history))
            except PromptError as error:
                session.warn(f"no more replies are reused: {error.message}")
        session.sources.append(self._world.answer)
        await self._world.open(spent_earlier=known_cost(history.calls))
        self._warn_of_other_models(history, routes)
        self._writer.add(entries.Resumed(self._writer.now(), VERSION, routes.binding, store_limits(limits)))
        session.outcome.run = session.run_id

    def _warn_of_other_models(self, history: History, routes: Routes) -> None:
        for role, before in sorted(history.binding.items()):
            name = routes.binding[role].name if role in routes.binding else "no model"
            if name != before.name:
                self._session.warn(f"role `{role}` goes on with {name}, in place of {before.name}")
            elif not routes.still_has(role, before):
                self._session.warn(f"role `{role}` goes on with {name}, whose settings have changed")

    def _retry(self, history: History, cause: str) -> None:
        """Takes out the answer that ended the run, and the later failures of the same outage."""
        ids, message = {cause}, None
        for call in history.standing():
            if call.id == cause:
                message = call.answer.message if call.failed else None
            elif call.failed and call.answer.message == message and not call.acts and call.id in self._earlier_ids:
                ids.add(call.id)
        self._take_out(history, ids)

    def _retry_caught_failures(self, history: History, cause: str | None) -> None:
        """A provider's failure that the prompt caught is tried again, unless the run has acted on it since."""
        last_act = max((call.position for call in history.calls if call.acts), default=-1)
        failures = [call for call in history.standing() if call.failed and call.position > last_act]
        if ids := {call.id for call in failures if call.answer.reason in OF_THE_PROVIDER} - {cause}:
            self._take_out(history, ids)

    def _take_out(self, history: History, ids: set[str]) -> None:
        self._earlier_ids -= ids
        entry = entries.Retried(sorted(ids))
        self._writer.add(entry)
        history.add(entry)

    async def _go_on(self, history: History) -> str:
        self._writer.add(entries.Restarted())
        self._session.questions.earlier_answers = Counter(call.id for call in history.answered if not call.failed)
        catch_up = CatchUp(history)
        with self._session.stepping() as stepper:
            step = await stepper.run(partial(catch_up.play, stepper.core))
            step = await self._end_overdue_timeouts(stepper, catch_up, step)
            self._history, self._unused = history, UnusedCalls(history, catch_up)
            if count := self._unused.unexplained:
                hint = f"the record was begun by version {history.header.writer}, and this is {VERSION}"
                self._session.warn(f"the run no longer asks for {count:,} of its recorded answers where it did", hint)
            self._session.subscribers.append(self._note_new_answer)
            try:
                await self._ask_about_repeats(step)
                return await self._world.drive(stepper, step)
            finally:
                self._session.subscribers.remove(self._note_new_answer)
                if self._answer:
                    self._session.warn("the answer was not used, since the run no longer waits for that question")

    async def _ask_about_repeats(self, step: Step) -> None:
        """Before any timer starts. Certain repeats go first, so that they are not taken for likely ones."""
        try:
            for exactly in (True, False):
                for effect in step.effects:
                    if not self._unused.open_question_of(effect):
                        await self._get_leave_to_repeat(effect, exactly)
        except PromptError as error:
            self._session.questions.mark_if_waiting(error, self._session.run_id)
            raise

    async def _end_overdue_timeouts(self, stepper: Stepper, catch_up: CatchUp, step: Step) -> Step:
        """Those that fell due while the run waited come before any answer, which was too late for them."""
        ends, now = self._session.questions.timeouts, time.time()
        while overdue := [effect for effect in step.effects if ends.get(effect.id, now) < now]:
            timer = min(overdue, key=lambda effect: ends[effect.id])
            del ends[timer.id]
            self._session.copy(timer, None)
            await self._world.commit()
            step = await stepper.run(partial(catch_up.deliver_now, stepper.core, timer, None))
        return step

    async def _answer_from_record(self, effect: Effect) -> Answer:
        request, answer = self._answers_ahead.pop(effect.id, (None, None))
        if request == effect.request:
            return answer
        if call := self._unused.take_answer(effect):
            self._writer.add(entries.Moved(call.position))
            return self._session.copy(effect, call.answer)
        if self._answer and self._answer.is_for(effect):
            return await self._use_answer(effect, self._answer)
        if asked := self._unused.open_question_of(effect):
            await self._ask_ahead_of(effect, question_about(effect, *asked))
        else:
            await self._get_leave_to_repeat(effect)
        self._earlier_ids.discard(effect.id)
        return NO_ANSWER

    async def _ask_ahead_of(self, call: Effect, question: Effect) -> None:
        """A tool that stopped at its own question is called again only once that has an answer, which allows it."""
        self._answers_ahead[question.id] = question.request, await self._session.answer(question)
        if earlier := self._unused.repeated_by(call, exactly=True):
            self._unused.mark_as_repeated(earlier, call)

    async def _use_answer(self, question: Effect, answer: CheckedAnswer) -> Answer:
        session, self._answer = self._session, None
        self._earlier_ids.discard(question.id)
        session.record_secrets_in([answer.value, answer.reason])
        if answer.reason and "#" in question.chain:  # the approval of a tool call
            session.questions.reasons[question.id] = answer.reason
        elif answer.reason:  # no model hears of a step's refusal
            session.warn(f"the operator refused: {answer.reason}", line=question.line)
        return await session.call(question, lambda _: asyncio.sleep(0, answer.value))

    def _note_new_answer(self, event: events.Event) -> None:
        if type(event) is events.CallAnswered and not event.is_copy and event.effect.kind != "timer":
            self._has_new_answer |= not isinstance(event.answer, EffectError)

    async def _get_leave_to_repeat(self, effect: Effect, exactly: bool = False) -> None:
        if self._session.spec.assume_yes or effect in self._allowed:
            return
        if not (earlier := self._unused.repeated_by(effect, exactly)):
            return
        self._unused.mark_as_repeated(earlier, effect)
        problem = f"{_described(effect)} {_what_happened(earlier)}"
        request = {
            "form": "confirm",
            "tag": effect.section,
            "text": f"{problem}. It would run again:\n{_shown(effect)}",
        }
        question = Effect(f"{effect.id}#again", 0, "question", request, effect.section, effect.line, file=effect.file)
        if not await self._may_repeat(effect, question):
            hint = f"{'pass' if self._session.spec.key else 'resume with'} {spelled('assume_yes')} to run it again"
            raise PromptError("Resume", problem, file=effect.file, line=effect.line, hint=hint)
        self._allowed.add(effect)

    async def _may_repeat(self, effect: Effect, question: Effect) -> bool:
        """With nobody to ask, the run is left waiting. A yes lasts until the effect has been started again."""
        session, history = self._session, self._history
        latest = next((call for call in reversed(history.calls) if call.id in (effect.id, question.id)), None)
        if latest and latest.answer is True and history.digest(latest) == Fingerprinter().digest_of(question):
            return True
        if self._answer and self._answer.is_for(question):
            return await self._use_answer(question, self._answer) is True
        try:
            return await session.call(question, self._world.perform) is True
        except Unanswered:
            session.questions.stop = Stop(question, dict(session.questions.timeouts))
            return False


def _what_happened(earlier: RecordedCall) -> str:
    if earlier.is_answered:
        return "may have run already: the record has one from the same place, with another request"
    return "had started when the run stopped, and may have acted"


def _described(effect: Effect) -> str:
    if effect.kind == "tool":
        return f"the call to {effect.request['path']}"
    return "the command" if effect.kind == "command" else f"the operation `{effect.request['op']}`"


def _shown(effect: Effect) -> str:
    request = effect.request
    if effect.kind == "command":
        values = [f"{name}={value[:_SHOWN_VALUE]!r}" for name, value in request["values"].items()]
        return "\n".join([*values, request["script"]])
    return to_json(request.get("arguments", request)).decode()[:_SHOWN_REQUEST]
