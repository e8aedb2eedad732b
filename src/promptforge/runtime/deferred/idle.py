"""Notices when every deferred run is waiting, so that a wave is as full as it will get."""

import asyncio
from collections.abc import Set
from time import monotonic

from promptforge.contract import events
from promptforge.contract.effects import TRAITS, Effect
from promptforge.runtime.threads import Stepper

_TICK_SECONDS = 0.05
_STILL_TICKS = 2  # in a row, since a busy machine may let one pass between two rows of a batch
_LONGEST_SECONDS = 60  # a tool may be slow, or may itself be waiting for a deferred run


class Activity:
    """What one run is doing."""

    def __init__(self, idle: "IdleWatch") -> None:
        self.stepper: Stepper | None = None
        self._idle = idle
        self._waits: set[Effect] = set()
        self._work: set[Effect] = set()

    @property
    def is_waiting(self) -> bool:
        """A run with no call at all is starting or ending, and in a batch another row will follow it."""
        return bool(self._waits and not self._work and self.stepper and not self.stepper.is_busy)

    def waits_only_for(self, effects: Set[Effect]) -> bool:
        return self.is_waiting and self._waits <= effects

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.CallStarted | events.CallAnswered | events.CallCancelled):
            effects = self._waits if TRAITS[event.effect.kind].only_waits else self._work
            if type(event) is events.CallStarted:
                effects.add(event.effect)
            else:
                effects.discard(event.effect)
            if event.effect.kind != "timer":
                self._idle.note_activity()


class IdleWatch:
    def __init__(self) -> None:
        self.runs: set[Activity] = set()
        self._still_ticks = 0
        self._watch: asyncio.Task[None] | None = None

    def note_activity(self) -> None:
        self._still_ticks = 0

    async def wait(self) -> None:
        """All who wait are woken together."""
        if not self._watch or self._watch.done():
            self._watch = asyncio.create_task(self._until_still())
        await asyncio.shield(self._watch)

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()

    async def _until_still(self) -> None:
        deadline = monotonic() + _LONGEST_SECONDS
        self.note_activity()
        while self._still_ticks < _STILL_TICKS and monotonic() < deadline:
            self._still_ticks += 1
            await asyncio.sleep(_TICK_SECONDS)
            if not all(run.is_waiting for run in self.runs):
                self.note_activity()
