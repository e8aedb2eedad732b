"""Tells of a deferred batch's waves."""

from promptforge.contract import events
from promptforge.contract.events import Emit
from promptforge.jobs.brake import RUN_AGAIN
from promptforge.jobs.rows import Note


def noting_waves(on_event: Emit, note: Note, again: str = RUN_AGAIN) -> Emit:
    """A subscriber that also notes the news of each wave. Every row in the wave hears it, and it is noted once."""
    latest = ""

    def subscriber(event: events.Event) -> None:
        nonlocal latest
        if type(event) is events.Deferred and event.text != latest:
            note(event.text)
            if not latest:
                note(f"After a stop, {again} to collect the replies.")
            latest = event.text
        on_event(event)

    return subscriber
