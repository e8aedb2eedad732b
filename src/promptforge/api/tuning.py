"""A tuning from Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from promptforge.api.callbacks import function_hooks, with_functions
from promptforge.api.options import Model
from promptforge.base.threads import in_thread
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.options import Given
from promptforge.runtime.runtime import Runtime


@dataclass(frozen=True, slots=True)
class TuneResult:
    """The fields of `promptforge tune --json`, and `warnings`."""

    written: str | None
    held_out: dict[str, Any]
    paid: dict[str, Any]
    score: str
    cost_per_1000_rows: dict[str, float | None]
    rewrites: int
    diff: str
    notes: list[str]
    warnings: list[str]


def with_writer(writer: Model, hooks: Hooks) -> tuple[str, Hooks]:
    """The writer's name, and hooks that have it among their models if it is a function."""
    if isinstance(writer, str):
        return writer, hooks
    models = function_hooks({"model": {"(writer)": writer}}).models  # no file can give a role that name
    [name] = models
    return name, hooks.replace(models={**hooks.models, **models})


async def run_tuning(path: Path, given: Given, hooks: Hooks, runtime: Runtime) -> TuneResult:
    from promptforge.jobs.tuning.tuning import Tuning

    warnings: list[str] = []
    config = with_functions(runtime.config_in(path.parent), hooks)
    tuning = await in_thread(Tuning, path, given, config, hooks, warnings.append)
    report = await tuning.run(runtime, lambda _: None)
    return TuneResult(**msgspec.structs.asdict(report), warnings=warnings)
