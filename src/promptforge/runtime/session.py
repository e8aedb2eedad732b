"""One go at a run: its events, its outcome, the life of its core, and where its answers come from.

A session asks its `sources` in turn for the answer to each effect. The ways of running differ in the sources that they
give it, which are always in this order:

| Source               | In           | Answers with                                        |
|----------------------|--------------|-----------------------------------------------------|
| This run's record    | `resume.py`  | What an earlier session was told, and a given answer |
| A recording          | `reuse.py`   | Its replies, while it is being recorded again       |
| Earlier replies      | `reuse.py`   | What other runs have paid for                       |
| Placeholders         | `dry_run.py` | Made-up answers                                     |
| The world            | `world.py`   | A model, a tool, a command or a person              |

Answers whose order is on record go straight to the core instead, in that order (`catch_up.py`, `replay.py`).
"""

from __future__ import annotations

import asyncio
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from promptforge.config.settings import Config, ModelSpec
from promptforge.contract import events
from promptforge.contract.effects import TRAITS, Answer, Effect, EffectError, Unanswered
from promptforge.contract.errors import PromptError, interrupted, with_place
from promptforge.contract.events import Emit, Event
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.setup import Setup
from promptforge.contract.spec import RunSpec
from promptforge.journal import entries
from promptforge.journal.folders import RunFolder
from promptforge.journal.writer import RunWriter
from promptforge.redaction.secrets import Secrets, secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.masking import QUOTING_EVENTS, mask_error, masked_event, secrets_in_answer
from promptforge.runtime.notices import Notices
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.outputs import save_outputs
from promptforge.runtime.prepare import new_run_id
from promptforge.runtime.resources import Resources
from promptforge.runtime.threads import Stepper
from promptforge.runtime.transcript import Transcript
from promptforge.runtime.verdict import check_fail_if, verdict_on
from promptforge.runtime.waiting import OpenQuestions

if TYPE_CHECKING:
    from promptforge.journal.history import History
    from promptforge.journal.journal import RunSummary
    from promptforge.runtime.spans import Spans

NO_ANSWER = object()  # from a source that leaves an effect to the next
Source = Callable[[Effect], Awaitable[Answer]]
Work = Callable[["Session"], Awaitable[str | None]]  # gives the result, or None for an ending that is not judged


class Session:
    setup: Setup

    def __init__(self, resources: Resources, spec: RunSpec, hooks: Hooks, resumed_id: str | None = None) -> None:
        self.resources, self.spec, self.hooks = resources, spec, hooks
        self.run_id, self._is_resumed = resumed_id or new_run_id(), resumed_id is not None
        self.outcome = Outcome()
        self.sources: list[Source] = []
        self.subscribers: list[Emit] = [hooks.on_event] if hooks.on_event else []
        self.afterwards = AsyncExitStack()  # unwound once the outputs are saved and the record is complete
        self.folder = RunFolder(resources.journal, self.run_id)
        self.questions = OpenQuestions()
        self.transcript = Transcript() if spec.recording else None
        self.writer: RunWriter | None = None
        self.has_run_core = False
        self.has_complete_record = False
        self.recorded_secrets: set[str] = set()
        self.lasting_warnings: list[str] = []
        self._as_claimed: RunSummary | None = None
        self._spans = _new_spans()
        self._delays = events.Delays()
        self._notices = Notices(hooks.on_notice) if hooks.on_notice else None
        self._reasons: dict[str | None, str] = {}  # of the provider's failures, by effect id
        self._core_events: deque[Event] = deque()  # on their way from the core's thread to the loop's
        self._open_sections: dict[str, events.SectionStarted] = {}  # by chain

    async def run(self, work: Work) -> Outcome:
        """A `PromptError` from `work` is the run's failure."""
        outcome = self.outcome
        try:
            self.publish(events.RunStarted(text=self.spec.program.name, is_resumed=self._is_resumed))
            if self.spec.fail_if is not None:
                check_fail_if(self.spec.fail_if, self.spec.program)  # before any token is spent
            result = await work(self)
            outcome.result = result or ""
            if result is not None:
                self._collect_output()
                await self._judge(result)
        except PromptError as error:
            # Without its traceback, whose frames would keep this session and its store alive in a cycle.
            error.__context__ = None
            error.reason = error.reason or self._reasons.get(error.cause)
            outcome.error = self._located(error.with_traceback(None))
        except asyncio.CancelledError as cancellation:
            outcome.error = interrupted(str(cancellation))  # its message says who cancelled
            raise
        except Exception as error:
            outcome.error = PromptError("Internal", f"{type(error).__name__}: {error}")
            raise
        finally:
            try:
                await self._finish()
            finally:
                self.publish(events.RunEnded(error=outcome.error))
                if self.hooks.on_outcome:
                    self.hooks.on_outcome(outcome)
        return outcome

    async def answer(self, effect: Effect) -> Answer:
        if self.hooks.wait_for_reader:
            await self.hooks.wait_for_reader()
        self.outcome.note_schema_of(effect.request)
        for source in self.sources:
            if (answer := await source(effect)) is not NO_ANSWER:
                return answer
        raise PromptError("Internal", f"internal invariant violated: nothing answers a {effect.kind}")

    async def call(self, effect: Effect, perform: Source, is_copy: bool = False) -> Answer:
        """Performs an effect between the events of its start and its end. A failure is an answer too."""
        self.publish(events.CallStarted(effect=effect, chain=effect.chain))
        self.outcome.has_looked_outside |= TRAITS[effect.kind].looks_outside
        try:
            answer = await perform(effect)
        except Unanswered as unanswered:
            unanswered.question = unanswered.question or effect  # a tool call passes on that of its own question
            self.publish(events.CallCancelled(effect=effect, chain=effect.chain, is_open=True))
            raise
        except EffectError as error:
            answer = error
            if error.reason in OF_THE_PROVIDER:
                self._reasons[effect.id] = error.reason
        except BaseException:
            self.publish(events.CallCancelled(effect=effect, chain=effect.chain))
            raise
        self.publish(events.CallAnswered(effect=effect, chain=effect.chain, answer=answer, is_copy=is_copy))
        return answer

    def copy(self, effect: Effect, answer: Answer) -> Answer:
        """Gives an effect an answer that was at hand."""
        self.publish(events.CallStarted(effect=effect, chain=effect.chain))
        self.publish(events.CallAnswered(effect=effect, chain=effect.chain, answer=answer, is_copy=True))
        return answer

    def publish(self, event: Event) -> None:
        event.run, event.time = self.run_id, event.time or time.time()
        if type(event) is events.Delayed and not self._delays.is_news(event):
            return
        if type(event) in QUOTING_EVENTS:
            event = masked_event(event, self.secrets)
            if type(event) is events.Logged:
                self.outcome.logs.append(event.text)
            elif type(event) is events.Warned:
                self.outcome.warnings.append(with_place(event.text, event.file, event.line))
        elif type(event) is events.Charged:
            self.outcome.usage.add_charge(event.usage, event.text)
        for subscriber in self.subscribers:
            subscriber(event)
        # These two show what calls hold, so they mask it themselves.
        if self._notices:
            self._notices.observe(event, self.secrets)
        if self._spans:
            self._spans.observe(event, self.secrets)

    def warn(self, message: str, hint: str | None = None, line: int | None = None) -> None:
        self.publish(events.Warned(text=message, hint=hint, line=line))

    def warn_of_unread(self, message: str) -> None:
        """A resumed run does not read a document again, so this warning stays in the record."""
        if message not in self.lasting_warnings:
            self.lasting_warnings.append(message)
            self.publish(events.Warned(text=message, is_lasting=True))

    def recall(self, history: History) -> None:
        """Takes from the record what a new core does not give again."""
        self.outcome.note_schemas_of(history)
        for warning in history.warnings:
            if warning.is_lasting:
                self.lasting_warnings.append(warning.text)
                self.warn(warning.text)

    def warn_before_starting(self, config: Callable[[], Config]) -> None:
        """`config` gives the Plugins, which may define a global that the file lacks."""
        if self.spec.skipped_files:
            self.warn(self.spec.skipped_files)
        if self.spec.warns_of_findings:
            findings = self.spec.program.findings
            if any(finding.missing_global for finding in findings):
                from promptforge.checks.plugin_globals import without_plugin_globals

                findings = without_plugin_globals(findings, config())
            for finding in findings:
                self.publish(events.Warned.of(finding))

    @cached_property
    def config(self) -> Config:
        return self.resources.config_for(self.spec, self.hooks)

    @cached_property
    def secrets(self) -> Secrets:
        """Those of the environment, until `learn_secrets` adds the configuration's."""
        return secrets_of(Config()).without_dummies_in(*self.spec.program.sources.values())

    def learn_secrets(self, models: Sequence[ModelSpec]) -> None:
        if self._spans:
            self._spans.learn_models(models)
        secrets = self.resources.secrets(self.config, models).without_dummies_in(*self.spec.program.sources.values())
        self.secrets = secrets.including(self.recorded_secrets)

    def record_secrets_in(self, answer: Answer) -> None:
        """The record names the keys that it holds, since a later `runs show` may have another environment."""
        if self.writer and self.secrets:
            for secret in set(secrets_in_answer(answer, self.secrets)) - self.recorded_secrets:
                self.recorded_secrets.add(secret)
                self.writer.add(entries.Secret(secret))

    def record_with(self, writer: RunWriter, as_claimed: RunSummary | None = None) -> None:
        """`as_claimed` is how a resumed run had stopped."""
        self.writer, self._as_claimed, self.outcome.is_recorded = writer, as_claimed, True
        self.subscribers.insert(0, writer.on_event)

    @contextmanager
    def stepping(self) -> Iterator[Stepper]:
        """A new core, to be driven through its stepper. Its store ends up in the outcome."""
        self.has_run_core = True
        core = self.spec.program.new_core(self.setup, self._queue_core_event)
        if self.transcript:
            core = self.transcript.watch(core, self.setup)
        workers = self.resources.workers
        stepper = Stepper(core, workers, self._publish_core_events)
        workers.run_count += 1
        try:
            yield stepper
        finally:
            workers.run_count -= 1
            if not stepper.abandoned:
                core.close()
            self._publish_core_events()
            self._end_open_sections()
            self.outcome.files = core.files()

    def _queue_core_event(self, event: Event) -> None:
        event.time = time.time()
        self._core_events.append(event)

    def _publish_core_events(self) -> None:
        for _ in range(len(self._core_events)):
            event = self._core_events.popleft()
            if type(event) is events.SectionStarted:
                self._open_sections[event.chain] = event
            elif type(event) is events.SectionEnded:
                self._open_sections.pop(event.chain, None)
            self.publish(event)

    def _end_open_sections(self) -> None:
        while self._open_sections:
            _, started = self._open_sections.popitem()
            self.publish(events.SectionEnded(text=started.text, chain=started.chain, id=started.id, status="stopped"))

    def _collect_output(self) -> None:
        if declared := self.spec.program.signature.output:
            if declared.path in self.outcome.files:
                self.outcome.output = bytes(self.outcome.files[declared.path])
            elif self.has_run_core:  # else this is among the stored warnings
                self.warn(f"the declared output {declared.path} was not written", line=declared.line)

    async def _judge(self, result: str) -> None:
        if self.spec.fail_if is not None:
            verdict = await verdict_on(result, self.spec.fail_if, self.spec.program, self.setup.limits)
            self.outcome.verdict = verdict
            if verdict.warning:
                self.warn(verdict.warning)
            if verdict.error:
                mask_error(verdict.error, self.secrets)

    def _located(self, error: PromptError) -> PromptError:
        """Gives a failure of the program its file, and a column where it has only a line."""
        program = self.spec.program
        if error.kind not in ("Usage", "Record") and error.path in (None, program.path):
            error.path, error.source = program.path_of(error.file), program.source_of(error.file)
            error.name = error.name or program.name_in(error.file)
            if error.line and not error.column:
                lines = error.source.split("\n", error.line)
                text = lines[error.line - 1] if error.line <= len(lines) else ""
                error.column = len(text) - len(text.lstrip(" \t")) + 1
        return error

    async def _finish(self) -> None:
        self.sources = []  # they refer back to this session
        self.outcome.secrets = self.secrets
        async with self.afterwards:
            try:
                if self.outcome.run:
                    await save_outputs(self)
            finally:  # a cancellation while saving must not leave the run marked as running
                self.folder.close()
                if self.outcome.error:
                    mask_error(self.outcome.error, self.secrets)
                if self.writer:
                    await self._finish_record(self.writer)

    async def _finish_record(self, writer: RunWriter) -> None:
        outcome, error, before = self.outcome, self.outcome.error, self._as_claimed
        if self.has_run_core:
            writer.add_ending(outcome.result, self.setup.files, outcome.files)
        if outcome.saved and outcome.result is not None:
            writer.add(entries.Saved(outcome.saved))
        status, summary = outcome.status, dict[str, object](usage=outcome.usage.to_json())
        if outcome.verdict and outcome.verdict.word != "pass":
            summary["verdict"] = outcome.verdict.word
        if error:
            summary |= {"error": error.to_json(), "cause": error.cause}
        if error and error.waiting and (stop := self.questions.stop):
            summary |= {"waiting": error.waiting, "awaited": stop.question.id, "timeouts": stop.timeouts}
        # A resume that could not start, as for lack of a Plugin or with an answer that came too late, changes nothing.
        if before and not self.has_run_core and (before.status == "waiting" or self.hooks.answer):
            status, summary = before.status, before.ending
        try:
            await writer.finish(status, summary)
            self.has_complete_record = True
        except PromptError as failure:  # the outcome stands, whether or not the record says so
            if not error or error.message != failure.message:
                self.warn(failure.message, failure.hint)


def _new_spans() -> Spans | None:
    """Whoever has set up a tracer has imported OpenTelemetry, so other runs never import it."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from promptforge.runtime.spans import new_spans

    return new_spans()
