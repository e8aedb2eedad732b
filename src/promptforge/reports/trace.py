"""Finds what a record does not hold, by running its answers through a core.

A record of format 1 has no sections, logs, store or result. A later one lacks the store if the run was killed,
and a store or a `var` that is very large.
"""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial

from promptforge.base.json import from_json
from promptforge.contract import events
from promptforge.contract.effects import Core, Effect, Step, StoreFiles
from promptforge.contract.errors import PromptError
from promptforge.journal.history import History
from promptforge.journal.outline import Outline, RecordedCall, Visit
from promptforge.runtime.catch_up import CatchUp
from promptforge.runtime.packing import unpack_program
from promptforge.runtime.threads import Stepper, Workers

# A run that did not finish may have been stopped in an endless loop, which this would enter too.
_PATIENCE_SECONDS = 2.0
_PATIENCE_PER_CALL = 0.002


@dataclass(slots=True)
class Trace:
    outline: Outline = field(default_factory=Outline)
    logs: list[str] = field(default_factory=list)
    result: str | None = None
    store: StoreFiles = field(default_factory=dict)
    gap: str | None = None  # why it ended early


async def complete_trace(history: History, is_done: bool, workers: Workers) -> Trace:
    """What the record holds, with the rest from a core."""
    visits = history.outline.visits
    lacking_var = [key for key, visit in visits.items() if visit.var is None and not visit.var_is_whole]
    if history.format == 1:
        trace = await _trace_of(history, is_done, workers)
    elif lacking_var or not history.has_store:
        # With `var` withheld, showing all of it may take very long.
        traced = await _trace_of(history, is_done and not lacking_var, workers)
        for key in lacking_var:
            if visit := traced.outline.visits.get(key):
                visits[key].var, visits[key].var_is_whole = visit.var, visit.var_is_whole
        trace = Trace(history.outline, history.logs, store=traced.store, gap=traced.gap)
    else:
        trace = Trace(history.outline, history.logs)
    if history.has_ended:
        trace.result = history.result
    if history.has_store:
        trace.store = history.store()
    return trace


async def _trace_of(history: History, is_done: bool, workers: Workers) -> Trace:
    tracer = _Tracer(history)
    try:
        async with asyncio.timeout(None if is_done else _PATIENCE_SECONDS + _PATIENCE_PER_CALL * len(history.calls)):
            await tracer.run(workers)
        if is_done and tracer.trace.result is None:
            tracer.trace.gap = "its record does not lead to its result"
    except TimeoutError:
        tracer.trace.gap = "its Lua ran for too long"
    except PromptError as error:
        tracer.trace.gap = error.message if is_done else None
    return tracer.finished()


class _Tracer(CatchUp):
    """A section's times are those of the answers that led to its start and its end."""

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.trace = Trace()
        self._now = 0.0
        self._unplaced: dict[str, list[RecordedCall]] = {}  # by the id of the core's effect
        for call in history.calls:
            effect_id = "#".join(call.id.split("#")[:2])  # a question about an effect has that id and more
            self._unplaced.setdefault(effect_id, []).append(call)

    async def run(self, workers: Workers) -> None:
        setup = replace(self._history.setup, shows_all_var=True)
        core = unpack_program(self._history.spec, setup.limits).new_core(setup, self._on_event)
        stepper = Stepper(core, workers, lambda: None)
        try:
            self.trace.result = (await stepper.run(partial(self.play, core))).result
        finally:
            if not stepper.abandoned:
                core.close()
            self.trace.store = core.files()

    def finished(self) -> Trace:
        self.trace.outline.current.clear()  # so that the calls which no effect asked for come at the top level
        for calls in self._unplaced.values():
            for call in calls:
                self.trace.outline.place(call)
        return self.trace

    def _deliver(self, core: Core, effect: Effect, call: RecordedCall) -> Step:
        self._now = max(self._now, call.ended or 0)
        return super()._deliver(core, effect, call)

    def _note(self, step: Step) -> Step:
        for effect in step.effects:
            for call in self._unplaced.pop(effect.id, ()):
                self.trace.outline.place(call)
        return super()._note(step)

    def _on_event(self, event: events.Event) -> None:
        outline = self.trace.outline
        match event:
            case events.Logged():
                self.trace.logs.append(event.text)
            case events.SectionStarted():
                visit = Visit(event.text, event.id, event.chain, self._now, event.member, event.item, event.action)
                visit.file = event.file
                outline.enter(visit, event.caller)
            case events.SectionEnded(status="done"):
                visit = outline.current[event.chain]
                visit.ended, visit.status, visit.var_is_whole = self._now, "done", event.var_is_whole
                visit.caught, visit.output = event.caught, event.output
                visit.var = None if event.var is None else {name: from_json(text) for name, text in event.var.items()}
            case events.SectionEnded(status="failed"):
                visit = outline.current[event.chain]
                visit.status, visit.error, visit.line = "failed", event.error, event.line
                visit.error_file = event.file
