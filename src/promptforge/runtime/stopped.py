"""A recorded run, and the spec with which it would go on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import msgspec

from promptforge.contract.spec import RunSpec
from promptforge.journal.history import History
from promptforge.journal.journal import Journal, RunSummary
from promptforge.journal.reader import from_a_later_version
from promptforge.runtime.packing import USED_FILE, unpack_spec


class Changes(TypedDict, total=False):
    """The fields of a `RunSpec` that a resumed run may be given anew. None keeps the recorded value."""

    config: Path | None
    models: Sequence[str]
    max_calls: int | None
    max_cost: float | None
    is_deferred: bool
    assume_yes: bool
    output: Path | None
    save: Path | None
    fail_if: str | None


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
        """A yes in advance does not carry over, and the reused run is already known by its id."""
        fields: dict[str, object] = {"assume_yes": False, "reuse": None}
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
        binding = self.history.header.binding
        return (*(f"{role}={model.name}" for role, model in binding.items() if not model.is_implicit), *choices)


async def find_run(journal: Journal, name: str | None) -> StoppedRun:
    summary = await journal.find(name)
    history = await journal.history(summary)
    check_spec_is_known(summary.id, history)
    try:
        return StoppedRun(summary, history, unpack_spec(history.spec, history.limits))
    except msgspec.ValidationError as error:
        raise from_a_later_version(summary.id, str(error)) from None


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
