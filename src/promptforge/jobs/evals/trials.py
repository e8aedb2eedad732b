"""Gets the run for one slot of an eval, paying only for what no earlier run has answered.

A slot is a variant or a judge, with a row and a repeat. Its runs have the keys `SLOT:GENERATION-VERSION`. The version
is a digest of the files and settings, and `--fresh` starts a new generation. Within the latest generation, a run of the
same version gives its result or goes on. Otherwise the newest run lends its replies to a new one.

No digest covers what a tool or a command reads. So a run that used one is followed by a new run, which borrows its
replies and pays only where the tools now lead to other requests.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import msgspec

from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.effects import Effect
from promptforge.contract.errors import PromptError, with_place
from promptforge.contract.reasons import STILL_RUNNING
from promptforge.contract.spec import RunSpec
from promptforge.cost.usage import Totals
from promptforge.jobs.evals.slots import Slot, generation_of
from promptforge.jobs.results import Line
from promptforge.jobs.runner import RowRuntime
from promptforge.journal.history import History
from promptforge.journal.journal import RunSummary
from promptforge.journal.outline import RecordedCall
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.verdict import data_of

_OUTSIDE = ("tool", "command", "system")  # kinds of effect


@dataclass(slots=True)
class Trial:
    line: Line  # with `ok`, `run`, `data`, and `result` or `error`
    usage: Totals = field(default_factory=Totals)  # of all its replies, whenever they were paid for
    latencies: list[float] = field(default_factory=list)  # the seconds that each call took when it was really made
    has_looked_outside: bool = False  # so the same version may give another result next time


def without_fallbacks(config: Config) -> Config:
    """A fallback's replies would be scored, and kept, as those of the model that failed."""
    return replace(config, models={name: replace(model, fallback=()) for name, model in config.models.items()})


class Trials:
    """Those of this process, with its records."""

    def __init__(self, runtime: RowRuntime, hooks: Hooks, least_generation: int, secrets: Secrets) -> None:
        self._runtime, self._hooks, self._least_generation, self._secrets = runtime, hooks, least_generation, secrets

    async def get(self, spec: RunSpec, slot: Slot, paid: Totals, on_event: events.Emit) -> Trial:
        """Adds to `paid` what it spends now."""
        journal = self._runtime.journal
        keys = await journal.keys_from(f"{slot.name}:") if spec.is_recorded else {}
        generation = max([self._least_generation, *map(generation_of, keys)])
        earlier = {own: run for own, run in keys.items() if generation_of(own) == generation}
        key, reuse = slot.key(generation), next(reversed(earlier.values()), None)
        if same_version := [own for own in earlier if own.startswith(key)]:
            run = await journal.find(earlier[same_version[-1]])
            key, reuse = same_version[-1], None  # it goes on, unless it has ended in one of the two ways below
            if history := await self._history_if_ended(run):
                line, has_looked_outside = self._stored_line(run, history), _looked_outside(history)
                if line and not (line["ok"] and has_looked_outside):
                    return await self._measured(line, history)
                if has_looked_outside:
                    key, reuse = f"{slot.key(generation)}-after-{run.id}", _lender_of(run, history)
        spec = msgspec.structs.replace(spec, key=key, reuse=reuse)
        return await self._run(spec, _Meter(paid, on_event), follows_another=bool(earlier))

    async def _run(self, spec: RunSpec, meter: "_Meter", follows_another: bool) -> Trial:
        journal = self._runtime.journal
        outcome = await self._runtime.outcome_of(spec, replace(self._hooks, on_event=meter.on_event))
        if outcome.error and outcome.error.reason == STILL_RUNNING:  # a 0 for that would be no measure of the variant
            raise PromptError(
                "Record", "this eval is running in another process", hint="wait for it", reason=STILL_RUNNING
            )
        if follows_another and outcome.is_recorded:  # some of its calls were made before
            run = await journal.find(outcome.run)
            return await self._measured(outcome.to_json(), await journal.history(run, with_files=False))
        return Trial(outcome.to_json(), outcome.usage, meter.latencies, meter.has_looked_outside)

    async def _history_if_ended(self, run: RunSummary) -> History | None:
        if run.status not in ("done", "failed"):
            return None
        try:
            return await self._runtime.journal.history(run, with_files=False)
        except PromptError:  # going on with it reports the damage, as that row's failure
            return None

    def _stored_line(self, run: RunSummary, history: History) -> Line | None:
        """None if the run should go on. A bad reply stands, or else each eval would give it another chance."""
        warnings = [with_place(own.text, own.file, own.line) for own in history.warnings]
        line: Line = {"run": run.id, "warnings": warnings}
        if history.result is not None:
            result = self._secrets.including(history.secrets).mask(history.result)
            return line | {"ok": True, "result": result, "data": data_of(result)}
        if any(call.id == run.ending.get("cause") for call in _replies_in(history)):
            return line | {"ok": False, "error": run.ending["error"], "data": None}
        return None

    async def _measured(self, line: Line, history: History) -> Trial:
        trial, replies = Trial(line, has_looked_outside=_looked_outside(history)), _replies_in(history)
        for call in replies:
            trial.usage.add(call.answer.get("usage", {}), call.answer["model"])
        trial.latencies = [_latency(call) for call in replies if not call.is_copy]
        trial.latencies += await self._latencies_of_copies(history, (call for call in replies if call.is_copy))
        return trial

    async def _latencies_of_copies(self, history: History, copies: Iterable[RecordedCall]) -> list[float]:
        """From the runs that made those calls, as far as their records are still there."""
        journal, wanted = self._runtime.journal, set(map(history.digest, copies))
        found: list[float] = []
        while wanted and history.header.reused_run:
            try:
                history = await journal.history(await journal.find(history.header.reused_run), with_files=False)
            except PromptError:
                break
            made = [call for call in _replies_in(history) if not call.is_copy and history.digest(call) in wanted]
            found += map(_latency, made)
            wanted -= set(map(history.digest, made))
        return found


class _Meter:
    """Follows the model calls of one run, and passes its events on."""

    def __init__(self, paid: Totals, on_event: events.Emit) -> None:
        self.latencies: list[float] = []
        self.has_looked_outside = False
        self._paid, self._pass_on = paid, on_event
        self._sent: dict[Effect, float] = {}

    def on_event(self, event: events.Event) -> None:
        if type(event) is events.CallStarted:
            self.has_looked_outside |= event.effect.kind in _OUTSIDE
        elif type(event) is events.AttemptStarted:
            self._sent[event.effect] = event.time
        elif type(event) is events.Replied:
            self._paid.add(event.usage, event.text)
            self.latencies.append(event.time - self._sent.pop(event.effect, event.time))
        self._pass_on(event)


def _looked_outside(history: History) -> bool:
    return any(call.kind in _OUTSIDE for call in history.calls)


def _lender_of(run: RunSummary, history: History) -> str:
    """A run that only copied its replies is passed over, so that the chain of reuse does not grow with each eval."""
    has_own_replies = any(not call.is_copy for call in _replies_in(history))
    return run.id if has_own_replies else history.header.reused_run or run.id


def _replies_in(history: History) -> list[RecordedCall]:
    return [call for call in history.standing() if call.kind == "chat" and not call.failed]


def _latency(call: RecordedCall) -> float:
    """Of the attempt that was answered, so without the queue."""
    started = call.attempts[-1].started if call.attempts else call.started
    return call.end(started) - started
