"""Events for a program that shows a run to its own users: tool calls, questions and retries, with keys masked."""

from promptforge.contract import events
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.events import Emit, Event
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.waiting import question_text


class Notices:
    """Makes them from the events about calls."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._streamed: dict[Effect, int] = {}  # the characters of each attempt so far

    def observe(self, event: Event, secrets: Secrets) -> None:
        if isinstance(event, events.CallEvent) and (notice := self._notice_of(event, secrets)):
            notice.chain, notice.time, notice.run = event.chain, event.time, event.run
            self._emit(notice)

    def _notice_of(self, event: events.CallEvent, secrets: Secrets) -> Event | None:
        effect, request = event.effect, event.effect.request
        if effect.kind == "chat":
            return self._retry_of(event, secrets)
        if effect.kind == "question" and isinstance(event, events.CallStarted) and isinstance(request["text"], str):
            text = secrets.mask(question_text(effect))
            return events.Asked(text=text, effect=effect, is_approval=request["form"] == "confirm")
        if effect.kind != "tool":
            return None
        if isinstance(event, events.CallStarted):
            arguments = secrets.mask_data(request["arguments"])
            return events.ToolCalled(text=request["path"], effect=effect, arguments=arguments)
        if isinstance(event, events.CallAnswered):
            has_failed = isinstance(event.answer, EffectError)
            result = secrets.mask(event.answer.message if has_failed else event.answer["text"])
            status = "failed" if has_failed else "done"
            return events.ToolReturned(text=request["path"], effect=effect, status=status, result=result)
        if isinstance(event, events.CallCancelled):
            return events.ToolReturned(text=request["path"], effect=effect, status="stopped")
        return None

    def _retry_of(self, event: events.CallEvent, secrets: Secrets) -> Event | None:
        """An attempt that gave no text leaves nothing to take back."""
        effect = event.effect
        if isinstance(event, events.TextArrived):
            self._streamed[effect] = self._streamed.get(effect, 0) + len(event.text)
        elif isinstance(event, events.CallAnswered | events.CallCancelled):
            self._streamed.pop(effect, None)
        elif isinstance(event, events.AttemptFailed) and (count := self._streamed.pop(effect, 0)):
            return events.Retrying(text=secrets.mask(event.text), effect=effect, discard=count)
        return None
