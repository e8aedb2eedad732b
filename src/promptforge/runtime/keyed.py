"""A run that its caller names by a key, so that asking for it again never starts it again."""

import os

import msgspec

from promptforge.base.json import to_canonical_json
from promptforge.contract.errors import PromptError, usage_error
from promptforge.contract.spec import RunSpec
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.live import LiveSession
from promptforge.runtime.packing import pack_spec
from promptforge.runtime.prepare import with_input_read
from promptforge.runtime.resources import Resources
from promptforge.runtime.session import Session


async def session_for_key(resources: Resources, spec: RunSpec, hooks: Hooks) -> Session:
    """One that starts the run, goes on with it, or gives its stored result.

    If two processes find no run and both start one, the journal's unique index refuses the second before any effect.
    """
    assert spec.key is not None
    try:
        summary = await resources.journal.find_by_key(spec.key)
        return await _going_on(resources, spec, hooks, summary.id) if summary else LiveSession(resources, spec, hooks)
    except PromptError as error:
        return _RefusedSession(resources, spec, hooks, error)


async def _going_on(resources: Resources, spec: RunSpec, hooks: Hooks, run_id: str) -> Session:
    """The run keeps its text and its folder. Its options are those given now."""
    from promptforge.runtime.finished import FinishedSession
    from promptforge.runtime.resume import ResumedSession
    from promptforge.runtime.stopped import Changes, StoppedRun, find_run

    run = await find_run(resources.journal, run_id)
    if spec.input != run.spec.input:  # the record holds the text of a document
        spec = await with_input_read(spec)
    if difference := _difference(spec, run.spec):
        message = f"`{spec.key}` names run {run.id}, which was given {difference}"
        raise usage_error(message, "choose another id for a new run")
    as_given = msgspec.structs.replace(spec, program=run.spec.program, folder=run.spec.folder)
    changes = Changes(assume_yes=spec.assume_yes, models=spec.models)
    # A finished run does not write its own destinations again, so any others have to count as changes.
    if spec.output != run.spec.output:
        changes["output"] = spec.output
    if spec.save != run.spec.save:
        changes["save"] = spec.save
    session = FinishedSession if run.is_done else ResumedSession
    return session(resources, StoppedRun(run.summary, run.history, as_given), changes, hooks)


def _difference(given: RunSpec, recorded: RunSpec) -> str | None:
    if _names_of(given) != _names_of(recorded):
        return "another file"
    if _arguments_of(given) != _arguments_of(recorded):
        return "other arguments"
    if given.input != recorded.input or given.files != recorded.files:
        return "another input or other files"
    return None


def _names_of(spec: RunSpec) -> tuple[str, str]:
    """Not its folder or its text, which a deploy may change."""
    return spec.program.name, os.path.basename(spec.program.path)


def _arguments_of(spec: RunSpec) -> bytes:
    """As a record holds them."""
    return to_canonical_json(pack_spec(spec).options["arguments"] or None)


class _RefusedSession(Session):
    """Gives a refusal the events and the outcome of any other failure."""

    def __init__(self, resources: Resources, spec: RunSpec, hooks: Hooks, refusal: PromptError) -> None:
        super().__init__(resources, spec, hooks)
        self._refusal = refusal

    async def _run(self) -> str:
        raise self._refusal
