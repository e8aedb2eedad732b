"""The options that a batch and an eval both take."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from msgspec.structs import replace

from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.jobs.rows import Note
from promptforge.runtime.options import Given, run_spec


@dataclass(frozen=True, slots=True)
class JobOptions:
    """One that concerns each run goes into `shared_spec`, and so reaches both."""

    given: Given = field(default_factory=dict)
    column: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    limit: int | None = None  # only the first rows run
    models: tuple[str, ...] = ()
    concurrency: int | None = None
    max_cost: float | None = None
    defer: bool = False
    no_record: bool = False
    temporal: str | None = None
    task_queue: str = "promptforge"

    @classmethod
    def of(cls, given: Given) -> "JobOptions":
        same = {own.name: given[own.name] for own in fields(cls) if given.get(own.name) is not None}
        return cls(given, defer=given.get("is_deferred", False), no_record=not given.get("is_recorded", True), **same)

    def shared_spec(self, program: Program, limits: Limits, note: Note) -> RunSpec:
        """What the runs of all rows have in common."""
        spec = run_spec(program, {**self.given, "arguments": self.arguments}, limits)
        if spec.skipped_files:
            note(spec.skipped_files)
        return replace(spec, skipped_files=None, concurrency=None, fail_if=None, reuse=None, warns_of_findings=False)
