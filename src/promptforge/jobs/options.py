"""The options that a batch and an eval both take."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from promptforge.contract.limits import Limits
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.jobs.rows import Note
from promptforge.runtime.files import gather_files, read_input


@dataclass(frozen=True, slots=True)
class JobOptions:
    """One that concerns each run goes into `shared_spec`, and so reaches both."""

    column: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    input_path: Path | None = None
    files: tuple[Path, ...] = ()
    limit: int | None = None  # only the first rows run
    models: tuple[str, ...] = ()
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    defer: bool = False
    assume_yes: bool = False
    no_record: bool = False
    temporal: str | None = None
    task_queue: str = "promptforge"

    def shared_spec(self, program: Program, limits: Limits, note: Note) -> RunSpec:
        """What the runs of all rows have in common."""
        gathered = gather_files(self.files, limits)
        if gathered.skipped:
            note(gathered.skipped)
        return RunSpec(
            program,
            self.arguments,
            input=read_input(self.input_path, limits) if self.input_path else None,
            files=gathered.files,
            models=self.models,
            max_calls=self.max_calls,
            max_cost=self.max_cost,
            is_deferred=self.defer,
            assume_yes=self.assume_yes,
            warns_of_findings=False,
            is_recorded=not self.no_record,
        )
