"""One run of a pipeline.

A single generator walks the steps in their fixed order and waits for each effect that it asks for, with one
exception: it sends a model call and walks on. Calls therefore overlap, while every effect's number depends
on the walk alone and never on which answer came first.
"""

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from promptforge.contract.chat import ChatReply, ChatRequest, Message
from promptforge.contract.effects import OVER_LIMIT, Answer, Effect, EffectError, Step
from promptforge.contract.errors import PromptError
from promptforge.contract.events import Emit, Progressed, Rejected, SectionEnded, SectionStarted, StepSkipped, Warned
from promptforge.contract.setup import Setup
from promptforge.pipeline.candidates import Chooser, Items
from promptforge.pipeline.model import Action, Pipeline
from promptforge.pipeline.needs import Need
from promptforge.pipeline.order import Turn, find_cycle, turns_of, vibe_order
from promptforge.pipeline.providers import Providers
from promptforge.pipeline.replies import reply_text, with_images
from promptforge.pipeline.shell import Command
from promptforge.pipeline.template import read_template
from promptforge.pipeline.values import as_lines, regex_search

FALLBACK_TAG = "role_mismatch"
_FALLBACK_WARNING = "pipeline has actions with roles not found in cluster. All available nodes will be used."

Walk = Generator[Need | None, Any, None]  # None waits for any model call


@dataclass(slots=True)
class _Outputs:
    """What a step's items have given so far."""

    action: Action
    merge: str
    texts: list[str]
    done: int = 0


class PipelineCore:
    def __init__(self, pipeline: Pipeline, setup: Setup, emit: Emit) -> None:
        self._pipeline, self._setup, self._emit = pipeline, setup, emit
        self._values: dict[str, str] = {}
        self._walk = self._run()
        self._chain = ""  # the step being walked; empty before the first
        self._numbers: Counter[str] = Counter()
        self._awaited: tuple[Effect, Need] | None = None
        self._latest: str | None = None  # the id of the awaited effect that was answered last
        self._calls: dict[Effect, tuple[_Outputs, int]] = {}
        self._open_steps: set[str] = set()
        self._step = Step()
        self._halted: PromptError | None = None
        self._put_off: PromptError | None = None  # a reply's failure, until the running command has ended

    def start(self) -> Step:
        return self._advance(lambda: self._resume(None))

    def deliver(self, effect: Effect, answer: Answer) -> Step:
        return self._advance(lambda: self._take(effect, answer))

    def halt(self, reason: PromptError) -> None:
        self._halted = reason

    def overdue(self) -> PromptError | None:
        return None

    def files(self) -> dict[str, bytes]:
        return {}

    def used_files(self) -> set[str]:
        return set()

    def close(self) -> None:
        self._walk.close()

    def _advance(self, move: Callable[[], None]) -> Step:
        self._step = Step()
        try:
            move()
        except PromptError as error:
            error.name, error.path = self._pipeline.name, self._pipeline.path
            tag = error.cause.rpartition("#")[0] if error.cause else self._chain
            if tag in self._open_steps:
                failed = SectionEnded(text=tag, chain=tag, id=tag, status="failed")
                failed.error, failed.line = error.message, error.line
                self._emit(failed)
            raise
        return self._step

    def _take(self, effect: Effect, answer: Answer) -> None:
        if effect in self._calls:
            self._take_reply(effect, answer)
        elif self._awaited and self._awaited[0] is effect:
            if self._put_off:
                raise self._put_off
            if isinstance(answer, EffectError) and not self._awaited[1].may_fail:
                raise _failure("Step", effect, answer)
            self._awaited, self._latest = None, effect.id
            self._resume(answer)

    def _take_reply(self, effect: Effect, reply: ChatReply | EffectError) -> None:
        outputs, index = self._calls.pop(effect)
        try:
            self._keep(outputs, index, self._reply_text(effect, reply), effect.id)
        except PromptError as error:
            if not (self._awaited and self._awaited[0].acts):
                raise
            self._put_off = self._put_off or error  # failing now would cut a command off half way
        if not self._awaited:
            self._resume(None)

    def _reply_text(self, effect: Effect, reply: ChatReply | EffectError) -> str:
        if isinstance(reply, EffectError):
            raise _failure("Completion", effect, reply)
        try:
            return reply_text(reply, self._setup.edition, lambda text: self._emit(Warned(text=text, line=effect.line)))
        except EffectError as error:
            self._emit(Rejected(text=error.message, chain=effect.chain, effect=effect))
            raise _failure("Completion", effect, error) from None

    def _resume(self, answer: Answer) -> None:
        try:
            need = self._walk.send(answer)
        except StopIteration:
            return
        if need:
            self._awaited = self._issue(need), need

    def _issue(self, need: Need) -> Effect:
        self._numbers[self._chain] += 1
        number = self._numbers[self._chain]
        self._step.effects.append(
            Effect(self._chain, number, need.kind, need.request, self._chain, need.line, need.acts)
        )
        return self._step.effects[-1]

    def _run(self) -> Walk:
        if cycle := find_cycle(self._pipeline.actions):
            raise PromptError("Step", cycle.message, line=cycle.line, column=cycle.column, hint=cycle.hint)
        if self._setup.roles_fell_back:
            self._emit(Warned(text=_FALLBACK_WARNING))
            yield from self._confirm(FALLBACK_TAG, _FALLBACK_WARNING, self._pipeline.title.line)
        self._values.update((yield from Providers(self._pipeline, self._setup, self._emit).first_values()))
        chooser = Chooser(self._pipeline, self._values, self._setup.limits, self._setup.edition)
        executed = set()
        for turn in turns_of(self._pipeline, self._setup.edition):
            yield from self._await_turn(turn)
            action = turn.action
            self._chain = action.tag
            if (yield from chooser.is_skipped(action)):
                self._values[action.tag] = ""
                self._emit(StepSkipped(text=action.tag, chain=action.tag))
                continue
            self._open_steps.add(action.tag)
            self._emit(SectionStarted(text=action.tag, chain=action.tag, id=action.tag, action=action.template.text))
            yield from self._execute(action, (yield from chooser.items(action)))
            executed.add(action.tag)
        while self._calls:
            yield None
        tags = [action.tag for action in vibe_order(self._pipeline.actions) if action.tag in executed]
        self._step.result = as_lines(self._values[tags[-1]]) if tags else ""

    def _await_turn(self, turn: Turn) -> Walk:
        while self._calls and (turn.waits_for_all or not turn.reads.isdisjoint(self._open_steps)):
            yield None

    def _execute(self, action: Action, items: Items) -> Walk:
        template = read_template(action)
        command = Command(template) if action.run == "cmd" else None
        outputs = _Outputs(action, items.merge, [""] * items.count)
        for index, values in enumerate(items.values):
            if self._halted:
                raise self._halted
            if action.ask:
                shown = command.shown(values) if command else template.fill(values)
                yield from self._confirm(action.tag, shown, action.line)
            if command:
                output = yield _command_need(action, command, values)
                self._keep(outputs, index, output, self._latest)
            elif action.run == "value":
                self._keep(outputs, index, template.fill(values), None)
            else:
                while len(self._calls) >= self._setup.limits.concurrency:
                    yield None
                need = Need("chat", self._chat_request(action, template.fill(values)), action.line)
                self._calls[self._issue(need)] = outputs, index

    def _confirm(self, tag: str, text: str, line: int) -> Walk:
        if not (yield Need("question", {"form": "confirm", "tag": tag, "text": text}, line)):
            subject = f"Action '{self._chain}'" if self._chain else "Using other nodes"
            raise PromptError("Step", f"{subject} was not confirmed.", line=line, cause=self._latest)

    def _chat_request(self, action: Action, item: str) -> ChatRequest:
        system = self._setup.system_text
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        messages.append({"role": "user", "content": with_images(item) if action.run == "vision" else item})
        return {"role": action.run, "messages": messages}

    def _keep(self, outputs: _Outputs, index: int, output: str, effect_id: str | None) -> None:
        action, total = outputs.action, len(outputs.texts)
        outputs.texts[index] = output = as_lines(output)
        if action.reg and not regex_search(action.reg.text)(output):
            message = f"{action.label} output failed check: \n{output}"
            detail = f"it has no match for `{action.reg.text}`"
            raise PromptError("Step", message, line=action.reg.line, detail=detail, cause=effect_id)
        outputs.done += 1
        if effect_id and total > 1:
            self._emit(Progressed(text=action.tag, chain=action.tag, done=outputs.done, total=total))
        if outputs.done == total:
            self._values[action.tag] = outputs.merge.join(outputs.texts)
            self._open_steps.remove(action.tag)
            value = self._values[action.tag] if action.run == "value" else None
            self._emit(SectionEnded(text=action.tag, chain=action.tag, id=action.tag, output=value))


def _command_need(action: Action, command: Command, values: dict[str, str]) -> Need:
    variables = command.variables(values)
    if any("\0" in text for text in variables.values()):
        name = next(name for name, text in values.items() if "\0" in text)
        message = f"{action.label}: the value of '{name}' holds a NUL character, which no shell can pass on."
        raise PromptError("Step", message, line=action.line, hint="pass it through `base64:encode` or a `file`")
    return Need("command", {"script": command.script, "values": variables}, action.line, acts=True)


def _failure(kind: str, effect: Effect, error: EffectError) -> PromptError:
    kind = "Limit" if error.reason == OVER_LIMIT else kind
    return PromptError(kind, error.message, line=effect.line, detail=error.detail, hint=error.hint, cause=effect.id)
