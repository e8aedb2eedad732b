"""Brings a new core to where a recorded run stood, and keeps the recorded calls that it did not come to."""

from typing import Any

from promptforge.base.version import VERSION
from promptforge.contract.effects import TRAITS, Answer, Core, Effect, Step
from promptforge.contract.fingerprint import Fingerprinter
from promptforge.journal.history import History
from promptforge.journal.outline import RecordedCall

_ByChain = dict[str, list[RecordedCall]]
_Act = tuple[str, str, str]  # its kind, its tool or operation, and its section


class CatchUp:
    """Delivers the recorded answers in their order, each only to an effect with its id and its request.

    Some find no such effect: because an earlier answer was taken out to be tried again, or because the core is of
    another version. They are `unused`.
    """

    def __init__(self, history: History) -> None:
        self.unused: list[RecordedCall] = []
        self.has_diverged = False  # the core asked for something else, and no retry explains that
        self._history = history
        self._waiting: dict[str, Effect] = {}  # these two are by id
        self._withdrawn: dict[str, Effect] = {}
        self._fingerprinter = Fingerprinter()

    def play(self, core: Core) -> Step:
        """The result, or the effects that still want an answer."""
        step = self._note(core.start())
        is_past_a_retry = False
        for call in self._history.answered:
            if step.result is not None:
                break
            if call.is_moved or TRAITS[call.kind].fills_a_cache:
                continue
            effect = self._effect_for(call)
            if effect and not call.is_retried:
                del self._waiting[call.id]
                step = self._note(self._deliver(core, effect, call))
            elif not effect and call.kind != "timer" and not self.was_withdrawn(call):
                if not is_past_a_retry and not call.is_about_a_call:
                    self.has_diverged = True
                if not call.is_retried:
                    self.unused.append(call)
            is_past_a_retry = is_past_a_retry or call.is_retried
        return step if step.result is not None else Step(list(self._waiting.values()))

    def deliver_now(self, core: Core, effect: Effect, answer: Answer) -> Step:
        """As `play`, after one more answer to an effect that it gave."""
        del self._waiting[effect.id]
        step = self._note(core.deliver(effect, answer))
        return step if step.result is not None else Step(list(self._waiting.values()))

    def was_withdrawn(self, call: RecordedCall) -> bool:
        """Whether the core asked for this very call, and then stopped wanting it."""
        effect = self._withdrawn.get(call.id)
        return effect is not None and self._is_same(effect, call)

    def _effect_for(self, call: RecordedCall) -> Effect | None:
        effect = self._waiting.get(call.id)
        return effect if effect and self._is_same(effect, call) else None

    def _is_same(self, effect: Effect, call: RecordedCall) -> bool:
        return self._fingerprinter.digest_of(effect) == self._history.digest(call)

    def _deliver(self, core: Core, effect: Effect, call: RecordedCall) -> Step:
        return core.deliver(effect, call.answer)

    def _note(self, step: Step) -> Step:
        for effect in step.effects:
            self._waiting[effect.id] = effect
        for effect in step.withdrawn:
            self._waiting.pop(effect.id, None)
            self._withdrawn[effect.id] = effect
        return step


class UnusedCalls:
    """A resumed run may still ask for them, in another order or in other words.

    An answer is used if it is certainly to the same request. A call that acted, or may have, is never made again
    unasked by an effect that could be the same one.
    """

    def __init__(self, history: History, catch_up: CatchUp) -> None:
        self._history = history
        self._fingerprinter = Fingerprinter()
        self._chains_may_differ = _may_be_another_core(history, catch_up)
        self._answers: dict[bytes, _ByChain] = {}  # by digest
        self._acts: dict[_Act, _ByChain] = {}
        unfinished = [call for call in history.unfinished_acts() if not catch_up.was_withdrawn(call)]
        answered_ids = {call.id for call in history.standing()}
        for call in catch_up.unused:
            if call.is_about_a_call and call.chain in answered_ids:
                continue  # an approval is spent once its call has been made
            self._answers.setdefault(history.digest(call), {}).setdefault(call.chain, []).append(call)
        for call in [*unfinished, *catch_up.unused]:
            if call.acts:
                self._acts.setdefault(self._act_of(call), {}).setdefault(call.chain, []).append(call)
        self._open_questions = _open_questions_of_tools(history)
        lost = [call for call in catch_up.unused if call.kind != "question"]
        self.unexplained = len(lost) if catch_up.has_diverged else 0

    def take_answer(self, effect: Effect) -> RecordedCall | None:
        """A recorded call with the same request, which then counts as used."""
        call = self._answer_for(effect)
        if call:
            _remove(self._answers, self._history.digest(call), call)
            if call.acts:
                _remove(self._acts, self._act_of(call), call)
        return call

    def open_question_of(self, effect: Effect) -> tuple[int, dict[str, Any]] | None:
        """The number and the request of the tool's own question at which this very call stopped."""
        if effect.id not in self._open_questions:
            return None
        call, question = self._open_questions[effect.id]
        is_same = self._history.digest(call) == self._fingerprinter.digest_of(effect)
        return (question.number, self._history.head(question)) if is_same else None

    def repeated_by(self, effect: Effect, exactly: bool = False) -> RecordedCall | None:
        """A recorded act that performing this effect could repeat. `exactly` wants the same id and request."""
        if not effect.acts or not self._acts or self._answer_for(effect):
            return None
        by_chain = self._acts.get(_act_of(effect.kind, effect.request, effect.section), {})
        suspects = self._candidates(by_chain, effect)
        digest = self._fingerprinter.digest_of(effect)
        same = [call for call in suspects if call.id == effect.id and self._history.digest(call) == digest]
        return next(iter(same if exactly else same or suspects), None)

    def mark_as_repeated(self, call: RecordedCall, effect: Effect) -> None:
        """Stops suspecting other effects of repeating `call`, if `effect` is certainly the one that does."""
        if not self._chains_may_differ or self._history.digest(call) == self._fingerprinter.digest_of(effect):
            _remove(self._acts, self._act_of(call), call)

    def _answer_for(self, effect: Effect) -> RecordedCall | None:
        if not self._answers:
            return None
        calls = self._candidates(self._answers.get(self._fingerprinter.digest_of(effect), {}), effect)
        if effect.kind == "question":  # a yes was to one question, and not to any other in the same words
            calls = [call for call in calls if call.id == effect.id and not call.failed]
        return next(iter(calls), None)

    def _candidates(self, by_chain: _ByChain, effect: Effect) -> list[RecordedCall]:
        if effect.chain in by_chain:
            return by_chain[effect.chain]
        return next(iter(by_chain.values()), []) if self._chains_may_differ else []

    def _act_of(self, call: RecordedCall) -> _Act:
        return _act_of(call.kind, self._history.head(call), call.section)


def _open_questions_of_tools(history: History) -> dict[str, tuple[RecordedCall, RecordedCall]]:
    """The tool calls whose latest attempt ended at an open question, each with that question, by the call's id."""
    attempts: dict[str, RecordedCall] = {}
    questions: dict[str, RecordedCall] = {}
    for call in history.calls:
        if call.kind == "tool":
            attempts[call.id] = call
            questions.pop(call.id, None)
        elif call.kind == "question" and call.number and call.chain in attempts:
            questions[call.chain] = call
    pairs = [(attempts[call_id], question) for call_id, question in questions.items()]
    return {call.id: (call, question) for call, question in pairs if not call.is_answered and not question.is_answered}


def _remove(index: dict[Any, _ByChain], key: object, call: RecordedCall) -> None:
    by_chain = index.get(key, {})
    if call in by_chain.get(call.chain, ()):
        by_chain[call.chain].remove(call)
        if not by_chain[call.chain]:
            del by_chain[call.chain]


def _act_of(kind: str, request: dict[str, Any], section: str) -> _Act:
    return kind, request["path"] if kind == "tool" else request.get("op", ""), section


def _may_be_another_core(history: History, catch_up: CatchUp) -> bool:
    """After a retry it is normal that calls are left over, and each belongs to its own chain.

    Otherwise only a core of another version leaves any, and it may number its chains differently.
    """
    writers = {history.header.writer, *(resumption.writer for resumption in history.resumptions)}
    return catch_up.has_diverged or writers != {VERSION} or not any(call.is_retried for call in history.answered)
