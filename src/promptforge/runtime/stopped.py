"""A recorded run, and the spec with which it would go on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.json import to_canonical_json
from promptforge.contract.effects import EMBEDDINGS_ROLE
from promptforge.contract.errors import usage_error
from promptforge.contract.spec import RunSpec
from promptforge.journal.history import History
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.reader import from_a_later_version
from promptforge.runtime.packing import USED_FILE, pack_spec, unpack_spec
from promptforge.runtime.prepare import with_input_read

# Fields of a `RunSpec` that a resumed run is given anew. One that is None keeps its recorded value.
Changes = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class StoppedRun:
    summary: RunSummary
    history: History
    spec: RunSpec  # as it was started

    @property
    def id(self) -> str:
        return self.summary.id

    @property
    def is_done(self) -> bool:
        return self.summary.status == "done"

    def spec_with(self, changes: Changes) -> RunSpec:
        """A yes in advance does not carry over."""
        fields: dict[str, object] = {"assume_yes": False}
        fields |= {name: _absolute(value) for name, value in changes.items() if value is not None}
        fields["is_deferred"] = self.spec.is_deferred or changes.get("is_deferred", False)
        fields["models"] = self._models(changes.get("models") or ())
        if changes.get("models"):
            fields["vibe_config"] = None
        return msgspec.structs.replace(self.spec, **fields)

    def _models(self, choices: Sequence[str]) -> tuple[str, ...]:
        """Each role keeps its model by name. One that nobody chose stays unchosen, and is not downloaded unasked."""
        has_choice_for_all = any("=" not in choice for choice in choices)
        if has_choice_for_all or self.spec.vibe_config:
            return tuple(choices)
        binding = {role: model for role, model in self.history.header.binding.items() if role != EMBEDDINGS_ROLE}
        return (*(f"{role}={model.name}" for role, model in binding.items() if not model.is_implicit), *choices)


async def find_run(journal: Journal, name: str | None) -> StoppedRun:
    summary = await journal.find(name)
    history = await journal.history(summary)
    check_spec_is_known(summary.id, history)
    try:
        spec = unpack_spec(history.spec, history.limits)
    except msgspec.ValidationError as error:
        raise from_a_later_version(summary.id, str(error)) from None
    if journal.database.is_shared and spec.config and not spec.config.exists():  # it was on another machine
        spec = msgspec.structs.replace(spec, config=None)
    return StoppedRun(summary, history, spec)


def check_spec_is_known(run_id: str, history: History) -> None:
    """Refuses a run that was given an option or a kind of file that only a later version has."""
    options, parts = history.spec
    unknown = [name for name in options if name not in RunSpec.__struct_fields__]
    unknown += [name for name in parts if name not in ("source", "input") and not name.startswith(("file:", USED_FILE))]
    if unknown:
        raise from_a_later_version(run_id, f"it was given `{unknown[0]}`")


def _absolute(value: object) -> object:
    """A path given now starts from the caller's folder, and not from the run's."""
    return value.absolute() if isinstance(value, Path) else value


async def find_keyed_run(journal: Journal, spec: RunSpec) -> tuple[StoppedRun, Changes] | None:
    """The run that has the spec's key. It keeps its text and its folder, and its options are those given now.

    If two processes find none and both start one, the journal's unique index refuses the second before any effect.
    """
    assert spec.key is not None
    if not (summary := await journal.find_by_key(spec.key)):
        return None
    run = await find_run(journal, summary.id)
    if spec.key_covers_input:  # the record holds the text of a document, which a later reader may word otherwise
        spec = msgspec.structs.replace(spec, input=run.spec.input)
    elif spec.input != run.spec.input:
        spec = await with_input_read(spec)
    if difference := _difference(spec, run.spec):
        message = f"`{spec.key}` names run {run.id}, which was given {difference}"
        raise usage_error(message, "choose another id for a new run")
    as_given = msgspec.structs.replace(spec, program=run.spec.program, folder=run.spec.folder)
    changes: dict[str, Any] = {"assume_yes": spec.assume_yes, "models": spec.models}
    # A finished run does not write its own destinations again, so any others have to count as changes.
    for name in ("output", "save"):
        if getattr(spec, name) != getattr(run.spec, name):
            changes[name] = getattr(spec, name)
    return StoppedRun(run.summary, run.history, as_given), changes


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
