"""Events for a program that shows a run to its own users: tool calls, questions and retries, with keys masked."""

from collections import deque

from promptforge.contract import events
from promptforge.contract.effects import Effect, EffectError
from promptforge.contract.events import Emit, Event
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.waiting import question_text

_IN_THE_WAY = "it follows text that is taken back, and will be given again"


class Notices:
    """Makes them from the events about calls."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._shown = _ShownText()

    def observe(self, event: Event, secrets: Secrets) -> None:
        self._send(self._shown.notices_of(event, secrets), event)
        if isinstance(event, events.CallEvent) and (notice := self._notice_of(event, secrets)):
            notice.chain = event.chain
            self._send([notice], event)

    def _send(self, notices: list[Event], cause: Event) -> None:
        for notice in notices:
            notice.time, notice.run = cause.time, cause.run
            self._emit(notice)

    def _notice_of(self, event: events.CallEvent, secrets: Secrets) -> Event | None:
        effect, request = event.effect, event.effect.request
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


class _ShownText:
    """Takes back the text of a reply that failed, was rejected or was given up.

    A reader can only drop characters from the end, and may keep one text for the run, for each chain or for each call.
    So whatever other calls have added since is taken back too, and then given again. That suits all three.
    """

    def __init__(self) -> None:
        self._pieces: deque[tuple[Effect, str]] = deque()  # from the first that may still be taken back
        self._open: set[Effect] = set()  # the calls whose text may be
        self._answered: dict[str, list[Effect]] = {}  # those of them that the core has yet to judge, by chain
        self._void: dict[Effect, str] = {}  # those that are to be taken back, with the reason

    def notices_of(self, event: Event, secrets: Secrets) -> list[Event]:
        match event:
            case events.TextArrived() if event.text:
                self._open.add(event.effect)
                self._pieces.append((event.effect, event.text))
            case events.AttemptFailed() | events.Rejected() if event.effect in self._open:
                self._void[event.effect] = secrets.mask(event.text)
            case events.CallCancelled() if event.effect in self._open:
                self._void[event.effect] = "the call was stopped"
            case events.CallAnswered() if event.effect in self._open:
                self._answered.setdefault(event.chain, []).append(event.effect)
            case events.CallStarted() | events.SectionEnded():  # the chain has gone on, so its replies stand
                self._open.difference_update(self._answered.pop(event.chain, ()))
                while self._pieces and self._pieces[0][0] not in self._open:
                    self._pieces.popleft()
        # Calls are stopped many at a time, so those wait for the next event and share one pass.
        return self._take_back() if self._void and not isinstance(event, events.CallCancelled) else []

    def _take_back(self) -> list[Event]:
        reasons, self._void = self._void, {}
        self._open -= reasons.keys()
        first = next(index for index, (effect, _) in enumerate(self._pieces) if effect in reasons)
        dropped = [self._pieces.pop() for _ in range(len(self._pieces) - first)]
        texts: dict[Effect, str] = {}
        for effect, piece in reversed(dropped):
            texts[effect] = texts.get(effect, "") + piece
        kept = [(effect, text) for effect, text in texts.items() if effect not in reasons]
        self._pieces += kept
        retries = [
            events.Retrying(text=reasons.get(effect, _IN_THE_WAY), chain=effect.chain, effect=effect, discard=len(text))
            for effect, text in texts.items()
        ]
        return [*retries, *(events.TextArrived(text=text, chain=effect.chain, effect=effect) for effect, text in kept)]
