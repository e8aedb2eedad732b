"""A batch from Python. It has connections of its own, and runs on the caller's event loop."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from promptforge.api.hints import translated
from promptforge.api.options import BatchOptions
from promptforge.api.specs import batch_spec, with_functions
from promptforge.base.threads import in_thread
from promptforge.config.settings import Config
from promptforge.contract.program import Program
from promptforge.cost.usage import Totals
from promptforge.runtime.verdict import check_fail_if


@dataclass(slots=True)
class BatchResult:
    """Rows are numbered from 1. Their results are in `out`."""

    out: Path
    rows: int = 0
    earlier: int = 0  # those that had succeeded before this call
    succeeded: int = 0
    failed: int = 0  # with those that are waiting
    waiting: dict[int, str] = field(default_factory=dict)  # the run of each row that waits for an answer
    verdicts: dict[int, str] = field(default_factory=dict)  # "fail" where `fail_if` holds, "error" where it failed
    usage: Totals = field(default_factory=Totals)
    warnings: list[str] = field(default_factory=list)


async def run_batch(program: Program, data: Path, out: Path, config: Config, options: BatchOptions) -> BatchResult:
    from promptforge.jobs.batch import Batch

    if (fail_if := options.get("fail_if")) is not None:
        check_fail_if(fail_if, program)
    config = with_functions(config, options)
    spec, warnings = await batch_spec(program, data, out, config, options)
    result = BatchResult(out, warnings=warnings)

    def count(number: int, _: object, line: dict[str, Any]) -> None:
        result.usage.add(line["usage"])
        if line["ok"]:
            result.succeeded += 1
        else:
            result.failed += 1
        if "waiting" in line:
            result.waiting[number] = line["run"]
        if on_row := options.get("on_row"):
            on_row(number, line)

    batch = await in_thread(Batch, spec, config, lambda note: result.warnings.append(translated(note)))
    await batch.ask_workers()
    with batch:
        result.rows, result.earlier = batch.row_count, batch.done_count
        await batch.run(count)
        if fail_if is not None:
            result.verdicts = {row: verdict.word for row, verdict in (await batch.verdicts(fail_if)).items()}
    return result
