"""An eval from Python. Like a batch, it has connections of its own, and runs on the caller's event loop."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from promptforge.api.hints import translated
from promptforge.api.options import EvalOptions
from promptforge.api.specs import model_choices, paths_in, with_functions
from promptforge.base.threads import in_thread
from promptforge.config.settings import Config
from promptforge.contract.errors import usage_error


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

    if (repeat := options.get("repeat")) is not None and repeat < 1:
        raise usage_error("`repeat` must be at least 1")
    config = with_functions(config, options)
    job = JobOptions(
        column=options.get("column"),
        arguments=options.get("args") or {},
        input_path=Path(given) if (given := options.get("input")) else None,
        files=paths_in(options.get("files") or ()),
        limit=options.get("limit"),
        models=model_choices(options),
        concurrency=options.get("concurrency"),
        max_calls=options.get("max_calls"),
        max_cost=options.get("max_cost"),
        defer=options.get("defer", False),
        assume_yes=options.get("yes", False),
        no_record=not options.get("record", True),
        temporal=options.get("temporal"),
        task_queue=options.get("task_queue", "promptforge"),
    )
    warnings: list[str] = []
    spec = EvalSpec(path, job, options.get("repeat", 1), options.get("fresh", False))
    with await in_thread(Evaluation, spec, config, lambda note: warnings.append(translated(note))) as evaluation:
        out, html = (Path(own) if own else None for own in (options.get("out"), options.get("html")))
        outputs = EvalOutputs(evaluation, out, html)
        report = await evaluation.run(lambda *_: None)
        await in_thread(outputs.save, report)
    return EvalResult(**msgspec.structs.asdict(report), warnings=warnings)
