"""Resuming a run that is complete: it gives its result again, and writes the destinations that it never reached."""

from functools import partial

import msgspec

from promptforge.contract import events
from promptforge.contract.errors import PromptError
from promptforge.contract.spec import RunSpec
from promptforge.journal import entries
from promptforge.runtime.catch_up import CatchUp
from promptforge.runtime.masking import secrets_of_record
from promptforge.runtime.outputs import DESTINATIONS, check_destinations
from promptforge.runtime.session import Session
from promptforge.runtime.stopped import Changes, StoppedRun


def spec_of_finished(run: StoppedRun, changes: Changes) -> RunSpec:
    """What was written may have been edited since, so it is not written again unasked."""
    written = [name for name in DESTINATIONS if not changes.get(name) and _has_written(run, name)]
    spec = msgspec.structs.replace(run.spec_with(changes), **dict.fromkeys(written))
    return msgspec.structs.replace(spec, keeps_output=False) if "output" in written else spec


async def give_result_again(run: StoppedRun, changes: Changes, session: Session) -> str:
    check_destinations(session.spec)
    history, outcome = run.history, session.outcome
    session.secrets, session.setup = secrets_of_record(session.resources, history), history.setup
    outcome.count_calls(history.calls)
    if history.result is None or not history.has_store or session.spec.recording:
        session.recall(history)
        result = await _run_again(run, session)
    else:
        outcome.note_schemas_of(history)
        for text in history.logs:
            session.publish(events.Logged(text=text))
        for warning in history.warnings:
            session.publish(events.Warned(text=warning.text, line=warning.line, file=warning.file))
        result, outcome.files = history.result, history.store()
    outcome.run = run.id
    session.afterwards.push_async_callback(_mark_as_saved, session, changes)
    return result


async def _run_again(run: StoppedRun, session: Session) -> str:
    """For a recording, a store that was too large to keep, and a record of format 1, which has no result."""
    with session.stepping() as stepper:
        step = await stepper.run(partial(CatchUp(run.history).play, stepper.core))
    if step.result is None:
        raise PromptError("Record", f"run {run.id} is complete, but its record does not lead to its result")
    return step.result


async def _mark_as_saved(session: Session, changes: Changes) -> None:
    """Only the destinations that the record itself names count."""
    if not (saved := [name for name in session.outcome.saved if not changes.get(name)]):
        return
    try:
        summary, writer = await session.resources.journal.claim(session.run_id)
        writer.add(entries.Saved(saved))
        await writer.finish("done", summary.ending if session.outcome.error else _without_error(summary.ending))
    except PromptError as error:  # the files stand, whether or not the record says so
        session.warn(error.message, error.hint)


def _has_written(run: StoppedRun, destination: str) -> bool:
    if destination in run.history.saved:
        return True
    recorded = getattr(run.spec, destination)
    if run.history.has_ended or not recorded:
        return False
    path = run.spec.locate(recorded)  # format 1 does not say, so the file has to
    return path.is_dir() or (path.exists() and path.stat().st_mtime > run.summary.started)


def _without_error(ending: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in ending.items() if name not in ("error", "cause")}
