"""Model requests that have been sent are paid for, so a run that is stopping waits a while for their replies."""

import asyncio
from collections.abc import Callable

from promptforge.contract import events
from promptforge.contract.effects import TRAITS, Effect
from promptforge.contract.events import Emit, Event

PATIENCE_SECONDS = 30.0

_ENDINGS = (events.AttemptFailed, events.CallAnswered, events.CallCancelled)


class InFlight:
    """Follows a run's events. A request that is queued, or is waiting to be tried again, is not in flight."""

    def __init__(self, publish: Emit) -> None:
        self.effects: set[Effect] = set()
        self._publish = publish
        self._give_up: Callable[[Effect], object] | None = None

    def on_event(self, event: Event) -> None:
        if type(event) is events.AttemptStarted and TRAITS[event.effect.kind].is_reusable:
            self.effects.add(event.effect)
        elif type(event) in _ENDINGS:
            assert isinstance(event, events.CallEvent)
            self.effects.discard(event.effect)
            if self._give_up and type(event) is events.AttemptFailed:
                self._give_up(event.effect)

    def collect(self, give_up: Callable[[Effect], object]) -> asyncio.TimerHandle:
        """From now on `give_up` is called for a request that fails, and for those left when the time is up."""

        def give_up_all() -> None:
            for effect in list(self.effects):
                give_up(effect)

        self._give_up = give_up
        self._publish(events.Collecting(count=len(self.effects), seconds=PATIENCE_SECONDS))
        return asyncio.get_running_loop().call_later(PATIENCE_SECONDS, give_up_all)


class Interruption:
    """A gentler way than cancelling to stop some runs: each is cancelled once its replies in flight are on record."""

    def __init__(self, announce: Callable[[int, float], None] | None = None) -> None:
        """`announce` is told for how many replies all the runs will wait, and for how long."""
        self._announce = announce
        self.by: str | None = None  # what asked for it, once something has
        self._runs: dict[InFlight, Callable[[str], None]] = {}

    def begin(self, by: str) -> bool:
        """False if it has begun before or there is nothing to wait for. The caller then cancels the runs itself."""
        is_first, self.by = self.by is None, by
        count = sum(len(run.effects) for run in self._runs)
        if not (is_first and count):
            return False
        if self._announce:
            self._announce(count, PATIENCE_SECONDS)
        for interrupt in list(self._runs.values()):
            interrupt(by)
        return True

    def join(self, run: InFlight, interrupt: Callable[[str], None]) -> None:
        if self.by:
            raise asyncio.CancelledError(self.by)
        self._runs[run] = interrupt

    def leave(self, run: InFlight) -> None:
        self._runs.pop(run, None)
