"""What every way of running a program shares: the events, the outcome and the life of a core."""

import asyncio
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from promptforge.config.settings import Config, ModelSpec
from promptforge.contract import events
from promptforge.contract.effects import Answer, Core, Effect, EffectError, Unanswered
from promptforge.contract.errors import PromptError, interrupted, with_place
from promptforge.contract.events import Emit, Event
from promptforge.contract.limits import Limits
from promptforge.contract.reasons import OF_THE_PROVIDER
from promptforge.contract.setup import Setup
from promptforge.contract.spec import RunSpec
from promptforge.redaction.secrets import Secrets, secrets_of
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.masking import QUOTING_EVENTS, mask_error, mask_result, masked_event
from promptforge.runtime.notices import Notices
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.prepare import new_run_id
from promptforge.runtime.resources import Resources
from promptforge.runtime.stepper import Stepper
from promptforge.runtime.verdict import check_fail_if, verdict_on

if TYPE_CHECKING:
    from promptforge.runtime.spans import Spans


def _new_spans() -> "Spans | None":
    """Whoever has set up a tracer has imported OpenTelemetry, so other runs never import it."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from promptforge.runtime.spans import new_spans

    return new_spans()


class Session(ABC):
    """One go at a run, from its spec to its outcome."""

    def __init__(self, resources: Resources, spec: RunSpec, hooks: Hooks, resumed_id: str | None = None) -> None:
        self.outcome = Outcome()
        self._resources, self._spec, self._hooks = resources, spec, hooks
        self._run_id, self._is_resumed = resumed_id or new_run_id(), resumed_id is not None
        self._subscribers: list[Emit] = [hooks.on_event] if hooks.on_event else []
        self._spans = _new_spans()
        self._notices = Notices(hooks.on_notice) if hooks.on_notice else None
        self._reasons: dict[str | None, str] = {}  # of the provider's failures, by effect id
        self._core_events: deque[Event] = deque()  # on their way from the core's thread to the loop's
        self._open_sections: dict[str, events.SectionStarted] = {}  # by chain

    async def run(self) -> Outcome:
        try:
            self.publish(events.RunStarted(text=self._spec.program.name, is_resumed=self._is_resumed))
            if self._spec.fail_if is not None:
                check_fail_if(self._spec.fail_if, self._spec.program)  # before any token is spent
            self.outcome.result = await self._run()
            self._collect_output()
            await self._judge(self.outcome.result)
        except PromptError as error:
            # Without its traceback, whose frames would keep this session and its store alive in a cycle.
            error.__context__ = None
            error.reason = error.reason or self._reasons.get(error.cause)
            self.outcome.error = self._located(error.with_traceback(None))
        except asyncio.CancelledError as cancellation:
            self.outcome.error = interrupted(str(cancellation))  # its message says who cancelled
            raise
        except Exception as error:
            self.outcome.error = PromptError("Internal", f"{type(error).__name__}: {error}")
            raise
        finally:
            try:
                self._mask_error()  # before it goes into the list of runs
                await self._finish()
            finally:
                self._mask_error()  # saving may have failed since
                if not self._hooks.wants_exact_result:
                    mask_result(self.outcome, self._secrets)
                self.publish(events.RunEnded(error=self.outcome.error))
                if self._hooks.on_outcome:
                    self._hooks.on_outcome(self.outcome)
        return self.outcome

    def publish(self, event: Event) -> None:
        event.run, event.time = self._run_id, event.time or time.time()
        if type(event) in QUOTING_EVENTS:
            event = masked_event(event, self._secrets)
            if type(event) is events.Logged:
                self.outcome.logs.append(event.text)
            elif type(event) is events.Warned:
                self.outcome.warnings.append(with_place(event.text, event.file, event.line))
        elif type(event) is events.Replied:
            self.outcome.usage.add(event.usage, event.text)
        for subscriber in self._subscribers:
            subscriber(event)
        # These two show what calls hold, so they mask it themselves.
        if self._notices:
            self._notices.observe(event, self._secrets)
        if self._spans:
            self._spans.observe(event, self._secrets)

    @abstractmethod
    async def _run(self) -> str:
        """The result. Raises `PromptError` if the run fails."""

    async def _finish(self) -> None:  # noqa: B027
        """Called once the outcome is known, whatever it is."""

    async def _judge(self, result: str) -> None:
        if self._spec.fail_if is not None:
            verdict = await verdict_on(result, self._spec.fail_if, self._spec.program, self._limits())
            self.outcome.verdict = verdict
            if verdict.warning:
                self._warn(verdict.warning)
            if verdict.error:
                mask_error(verdict.error, self._secrets)

    def _limits(self) -> Limits:
        return Limits()

    @cached_property
    def _secrets(self) -> Secrets:
        """Those of the environment, until `_learn_secrets` adds the configuration's."""
        return secrets_of(Config()).without_dummies_in(*self._spec.program.sources.values())

    def _learn_secrets(self, config: Config, models: Sequence[ModelSpec]) -> None:
        if self._spans:
            self._spans.learn_models(models)
        self._secrets = self._resources.secrets(config, models).without_dummies_in(*self._spec.program.sources.values())

    def _mask_error(self) -> None:
        if self.outcome.error:
            mask_error(self.outcome.error, self._secrets)

    def _warn(self, message: str, hint: str | None = None, line: int | None = None) -> None:
        self.publish(events.Warned(text=message, hint=hint, line=line))

    def _warn_before_starting(self) -> None:
        if self._spec.skipped_files:
            self._warn(self._spec.skipped_files)
        if self._spec.warns_of_findings:
            findings = self._spec.program.findings
            if any(own.missing_global for own in findings):
                from promptforge.checks.plugin_globals import without_plugin_globals

                findings = without_plugin_globals(findings, self._config_of_plugins())
            for own in findings:
                self.publish(events.Warned.of(own))

    def _config_of_plugins(self) -> Config:
        return self._resources.config_for(self._spec, self._hooks)

    async def _call(self, effect: Effect, perform: Callable[[Effect], Awaitable[Answer]]) -> Answer:
        """Performs an effect between the events of its start and its end. A failure is an answer too."""
        self.publish(events.CallStarted(effect=effect, chain=effect.chain))
        try:
            answer = await perform(effect)
        except Unanswered as unanswered:
            unanswered.question = effect
            self.publish(events.CallCancelled(effect=effect, chain=effect.chain))
            raise
        except EffectError as error:
            answer = error
            if error.reason in OF_THE_PROVIDER:
                self._reasons[effect.id] = error.reason
        except BaseException:
            self.publish(events.CallCancelled(effect=effect, chain=effect.chain))
            raise
        self.publish(events.CallAnswered(effect=effect, chain=effect.chain, answer=answer))
        return answer

    def _call_answered_already(self, effect: Effect, answer: Answer) -> Answer:
        self.publish(events.CallStarted(effect=effect, chain=effect.chain))
        self.publish(events.CallAnswered(effect=effect, chain=effect.chain, answer=answer, is_copy=True))
        return answer

    def _new_core(self, setup: Setup) -> Core:
        return self._spec.program.new_core(setup, self._queue_core_event)

    @contextmanager
    def _stepping(self, setup: Setup) -> Iterator[Stepper]:
        """A new core, to be driven through its stepper. Its store ends up in the outcome."""
        core = self._new_core(setup)
        stepper = Stepper(core, self._resources.workers, self._publish_core_events)
        self._resources.workers.run_count += 1
        try:
            yield stepper
        finally:
            self._resources.workers.run_count -= 1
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
        if declared := self._spec.program.signature.output:
            if declared.path in self.outcome.files:
                self.outcome.output = bytes(self.outcome.files[declared.path])
            else:
                self._warn_of_no_output(declared.path, declared.line)

    def _warn_of_no_output(self, path: str, line: int) -> None:
        self._warn(f"the declared output {path} was not written", line=line)

    def _located(self, error: PromptError) -> PromptError:
        """Gives a failure of the program its file, and a column where it has only a line."""
        program = self._spec.program
        if error.kind not in ("Usage", "Record") and error.path in (None, program.path):
            error.path, error.source = program.path_of(error.file), program.source_of(error.file)
            error.name = error.name or program.name_in(error.file)
            if error.line and not error.column:
                lines = error.source.split("\n", error.line)
                text = lines[error.line - 1] if error.line <= len(lines) else ""
                error.column = len(text) - len(text.lstrip(" \t")) + 1
        return error
