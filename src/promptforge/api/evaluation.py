"""An eval from Python. Like a batch, it has connections of its own, and runs on the caller's event loop."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from promptforge.api.hints import translated
from promptforge.api.options import EvalOptions, field_values
from promptforge.api.specs import with_functions
from promptforge.base.threads import in_thread
from promptforge.config.settings import Config
from promptforge.contract.spec import EVAL
from promptforge.runtime.options import job_spec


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


async def run_eval(path: Path, config: Config, options: EvalOptions) -> EvalResult:
    from promptforge.jobs.evals.evaluation import EvalSpec, Evaluation
    from promptforge.jobs.options import JobOptions
    from promptforge.view.eval_outputs import EvalOutputs

    given = field_values(EVAL, options)
    job, config = job_spec(given), with_functions(config, options)
    warnings: list[str] = []
    spec = EvalSpec(path, JobOptions.of(given), job.repeat, job.is_fresh)
    with await in_thread(Evaluation, spec, config, lambda note: warnings.append(translated(note))) as evaluation:
        outputs = EvalOutputs(evaluation, job.out, job.html)
        report = await evaluation.run(lambda *_: None)
        await in_thread(outputs.save, report)
    return EvalResult(**msgspec.structs.asdict(report), warnings=warnings)
