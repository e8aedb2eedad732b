"""An eval from Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from promptforge.api.callbacks import with_functions
from promptforge.base.threads import in_thread
from promptforge.runtime.hooks import Hooks
from promptforge.runtime.options import Given
from promptforge.runtime.runtime import Runtime


@dataclass(frozen=True, slots=True)
class EvalResult:
    """The fields of `promptforge eval --json`, and `warnings`."""

    ok: bool
    variants: list[dict[str, Any]]
    repeat: int
    require: dict[str, float]
    unmet: list[str]
    errors: list[str]
    paid: dict[str, Any]
    warnings: list[str]
    choice: dict[str, Any] | None
    against: dict[str, Any] | None
    since_last: list[dict[str, Any]]
    notes: list[str]


async def run_eval(path: Path, given: Given, hooks: Hooks, runtime: Runtime) -> EvalResult:
    from promptforge.jobs.evals.evaluation import Evaluation
    from promptforge.view.eval_outputs import check_outputs, save_outputs

    warnings: list[str] = []
    config = with_functions(runtime.config_in(path.parent), hooks)
    evaluation = await in_thread(Evaluation, path, given, config, hooks, warnings.append)
    check_outputs(evaluation)
    async with evaluation.opened(runtime):
        report = await evaluation.run(lambda *_: None)
        await in_thread(save_outputs, evaluation, report, runtime)
    return EvalResult(**msgspec.structs.asdict(report), warnings=warnings)
