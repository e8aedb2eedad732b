"""Gets one row's run from a runtime, in the process of the command or on a worker.

A run's key is a digest of all that its result depends on. Asking for a key again gives the finished run's result, or
goes on with the run. A batch and an eval differ only in when they want a new run instead.

An eval's keys are `SERIES:SINCE-VERSION`. The series stands for a variant or a judge with a row and a sample, SINCE is
the time in microseconds of the last fresh eval that reached it, and the version is a digest of the files and settings.
"""

import asyncio
import base64
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec

from promptforge.base.json import to_json
from promptforge.config.settings import Config
from promptforge.contract import events
from promptforge.contract.effects import TRAITS
from promptforge.contract.endings import was_stopped_by_provider
from promptforge.contract.errors import PromptError, with_place
from promptforge.contract.reasons import KINDS_FROM_OUTSIDE, STILL_RUNNING
from promptforge.contract.spec import RunSpec, worded
from promptforge.cost.usage import Totals
from promptforge.jobs.data.inputs import INPUT, STORE
from promptforge.jobs.data.rows import Row
from promptforge.jobs.results import Line
from promptforge.journal.history import History
from promptforge.journal.journal import RunSummary
from promptforge.journal.outline import RecordedCall
from promptforge.redaction.secrets import Secrets
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.outcome import Outcome
from promptforge.runtime.prepare import usual_concurrency
from promptforge.runtime.runtime import Runtime

BATCH, EVAL, TUNING = "batch", "eval", "tuning"
MICROSECONDS = 1_000_000


class RowResult(NamedTuple):
    line: Line  # masked, so it may be stored and shown
    exact: str | None = None  # the result, for scores and verdicts. From a worker it is masked: see `judging.py`
    is_final: bool = False  # asking for the same key again would give the same
    secrets: Secrets | None = None  # those that the line was masked with


def failure(error: PromptError) -> RowResult:
    return RowResult(Outcome(error=error).to_json())


def spec_for(row: Row, shared: RunSpec, key: str | None = None) -> RunSpec:
    assert isinstance(shared.arguments, Mapping)
    values = {**shared.arguments, **row.values}
    given, stored = values.pop(INPUT, None), values.pop(STORE, None)
    files = {**shared.files, row.file: stored} if row.file and stored is not None else shared.files
    return msgspec.structs.replace(
        shared,
        arguments=values,
        input=shared.input if given is None else _encoded(given),
        files=files,
        key=key,
        key_covers_input=True,
        unread=row.unread,
    )


def _encoded(value: object) -> bytes:
    """An input that a JSON Lines row gives as an object or a list is its JSON."""
    if isinstance(value, bytes):
        return value
    return value.encode() if isinstance(value, str) else to_json(value)


def with_shared_permits(hooks: Hooks, config: Config, concurrency: int | None) -> Hooks:
    """All the rows, with all their arms, get the limits on model calls and on tools that one run would have."""
    calls = asyncio.Semaphore(concurrency or usual_concurrency(config, config.models.values()))
    actions = asyncio.Semaphore(concurrency or config.limits.concurrency)
    return hooks.replace(call_permits=calls, action_permits=actions)


def without_fallbacks(hooks: Hooks, config: Config) -> Hooks:
    """For an eval, where a fallback's replies would be scored as those of the model that failed."""
    alone = {name: replace(model, fallback=()) for name, model in config.models.items() if model.fallback}
    return hooks.replace(models={**hooks.models, **alone})


async def run_batch_row(runtime: Runtime, spec: RunSpec, hooks: Hooks) -> RowResult:
    """Goes on from the row's record. If that only leads to the same failure, the row needs new replies."""
    outcome = await _outcome_of(runtime, spec, hooks)
    if outcome.is_stuck and outcome.error and outcome.run:
        if outcome.has_acted:
            removal = worded(f"promptforge runs rm {outcome.run}", f"promptforge.remove_runs({outcome.run!r})")
            advice = f"the row has acted, so it starts afresh only after `{removal}`"
            outcome.error.hint = "; ".join(hint for hint in (outcome.error.hint, advice) if hint)
        else:
            await runtime.journal.release_key(outcome.run)
            outcome = await _outcome_of(runtime, msgspec.structs.replace(spec, reuse=None), hooks)
    masked = outcome.masked()
    return RowResult(masked.to_json() | _output_of(masked), outcome.result, not outcome.error, outcome.secrets)


def _output_of(outcome: Outcome) -> Line:
    if outcome.output is None:
        return {}
    try:
        return {"output": outcome.output.decode()}
    except UnicodeDecodeError:
        return {"output_base64": base64.b64encode(outcome.output).decode()}


async def run_eval_row(runtime: Runtime, spec: RunSpec, hooks: Hooks) -> RowResult:
    """The line's `usage` and `latencies` cover reused replies too, and its `paid` is what was spent now."""
    paid, pass_on = Totals(), hooks.on_event

    def count_payments(event: events.Event) -> None:
        if type(event) is events.Replied:
            paid.add(event.usage, event.text)
        elif type(event) is events.Charged:
            paid.add_charge(event.usage, event.text)
        if pass_on:
            pass_on(event)

    outcome = await _after_earlier_evals(runtime, spec, hooks.replace(on_event=count_payments))
    if outcome.error and outcome.error.reason == STILL_RUNNING:  # a 0 for that would be no measure of the variant
        raise PromptError("Record", "this eval is running in another process", hint="wait for it", reason=STILL_RUNNING)
    line = outcome.masked().to_json() | {"paid": paid.to_json(), "latencies": outcome.latencies}
    if outcome.reused:
        line["usage"] = outcome.usage_with_reused.to_json()
    stands = not outcome.error or await _failure_stands(runtime, outcome)
    return RowResult(line, outcome.result, stands and not outcome.has_looked_outside, outcome.secrets)


async def _after_earlier_evals(runtime: Runtime, spec: RunSpec, hooks: Hooks) -> Outcome:
    """That of the run that stands or goes on, or else of a new one.

    No digest covers what a tool or a command reads, so a run that used one is followed by a new run with its replies.
    So is one that failed of a bad reply, which a resume would give another chance.
    """
    assert spec.key
    series, _, ending = spec.key.rpartition(":")
    runs = await runtime.journal.keys_from(f"{series}:") if spec.is_recorded else {}
    since = max(map(_since_in, [spec.key, *runs]))
    key = f"{series}:{since}-{ending.partition('-')[2]}"
    latest_key = next((earlier for earlier in reversed(runs) if earlier.startswith(key)), key)
    spec = msgspec.structs.replace(spec, key=latest_key, reuses_since=since / MICROSECONDS)
    run = await runtime.journal.find_by_key(latest_key) if runs else None
    if run and (history := await _history_if_ended(runtime, run)):
        if _has_looked_outside(history) or _has_failed_of_a_reply(run, history):
            reuse = _run_to_reuse(run, history)
            spec = msgspec.structs.replace(spec, key=f"{key}-after-{run.id}", reuse=reuse, origin=None)
        elif history.result is not None:
            return _stored_outcome(run, history, _secrets_for(runtime, spec, hooks))
    return await _outcome_of(runtime, spec, hooks)


def _secrets_for(runtime: Runtime, spec: RunSpec, hooks: Hooks) -> Secrets:
    secrets = runtime.resources.secrets(runtime.resources.config_for(spec, hooks), ())
    return secrets.without_dummies_in(*spec.program.sources.values())


def _stored_outcome(run: RunSummary, history: History, secrets: Secrets) -> Outcome:
    """A session would read the record again, with its files, which doubles the time of an unchanged eval."""
    secrets = secrets.including(history.secrets)
    warnings = [secrets.mask(with_place(warning.text, warning.file, warning.line)) for warning in history.warnings]
    outcome = Outcome(run.id, history.result, warnings=warnings, is_recorded=True, secrets=secrets)
    outcome.count_calls(history.calls)
    outcome.note_schemas_of(history)
    return outcome


def _since_in(key: str) -> int:
    return int(key.rpartition(":")[2].partition("-")[0])


async def _history_if_ended(runtime: Runtime, run: RunSummary) -> History | None:
    if run.status not in ("done", "failed"):
        return None
    try:
        return await runtime.journal.history(run, with_files=False)
    except PromptError:  # going on with it reports the damage, as that row's failure
        return None


def _has_looked_outside(history: History) -> bool:
    return any(TRAITS[call.kind].looks_outside for call in history.calls)


def _has_failed_of_a_reply(run: RunSummary, history: History) -> bool:
    cause = run.ending.get("cause")
    return any(call.id == cause and TRAITS[call.kind].is_paid and not call.failed for call in history.standing())


def _run_to_reuse(run: RunSummary, history: History) -> str:
    """A run that only copied its replies is passed over, so that the chain of reuse does not grow with each eval."""
    has_paid = any(TRAITS[call.kind].is_paid and not call.is_copy for call in history.standing())
    return run.id if has_paid else history.header.reused_run or run.id


async def _failure_stands(runtime: Runtime, outcome: Outcome) -> bool:
    """Whether it came of bad replies. Another worker has no record of those, and would give it a second chance."""
    assert outcome.error
    if outcome.error.kind in KINDS_FROM_OUTSIDE or outcome.error.waiting:
        return False
    if not (outcome.is_recorded and outcome.usage_with_reused.calls):
        return False
    history = await _history_if_ended(runtime, await runtime.journal.find(outcome.run))
    return history is not None and not any(map(_was_failed_by_others, history.standing()))


def _was_failed_by_others(call: RecordedCall) -> bool:
    return call.failed or (TRAITS[call.kind].is_paid and was_stopped_by_provider(call.answer.get("finish_reason")))


async def _outcome_of(runtime: Runtime, spec: RunSpec, hooks: Hooks) -> Outcome:
    outcomes: list[Outcome] = []
    with suppress(Exception):  # a fault of ours is in the outcome, and must not end the other rows
        await runtime.run(spec, hooks.replace(on_outcome=outcomes.append))
    return outcomes[0]
