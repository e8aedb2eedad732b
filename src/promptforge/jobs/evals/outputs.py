"""The table of `--out`, which is written from an eval's job."""

from collections.abc import Iterator
from pathlib import Path

from promptforge.base.json import from_json
from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.results import Line
from promptforge.jobs.tables import check_destination, is_table, results_table
from promptforge.journal.jobs import JobRecord, JobRow
from promptforge.runtime.files import save_file


def check_out(path: Path, evaluation: Evaluation) -> None:
    """Raises a usage error for a table that could not be written, or would replace the data."""
    check_destination(path, evaluation.run_count)
    if path.is_dir():
        raise usage_error(f"{spelled('out')} takes a regular file, which {path} is not")
    if path.exists() and path.samefile(evaluation.plan.data.path):
        raise usage_error(f"{path} is the eval's data", f"choose another {spelled('out')}")


def save_out(path: Path, evaluation: Evaluation) -> None:
    """It has a line for each row, repeat and variant."""

    plan = evaluation.plan
    before = (*(["variant"] if plan.file.shape.variants else []), "file", "model", "repeat")
    judges = [judge.name for judge in plan.judges]

    def table_lines() -> Iterator[Line]:
        for line in (from_json(row.line) for row in _own_rows(evaluation.record)):
            reasons = map(line.get("reasons", {}).get, judges)
            cells = [*map(line.get, before), *line["scores"].values(), *reasons, line["run"]]
            yield line | {"cells": cells} | ({"error": {"message": text}} if (text := _problem_of(line)) else {})

    if is_table(path):
        after = (*(score.name for score in plan.scores), *(f"{name}.reason" for name in judges), "run")
        save_file(path, results_table(path, table_lines, evaluation.plan.data, evaluation.secrets, before, after))
    else:
        save_file(path, b"".join(row.line + b"\n" for row in _own_rows(evaluation.record)))


def _own_rows(record: JobRecord) -> Iterator[JobRow]:
    """Without those of an earlier revision, which follow the variants'."""
    count = len(record.job.ending["figures"]["variants"])
    return (row for row in record.rows() if row.variant < count)


def _problem_of(line: Line) -> str:
    return line["error"]["message"] if "error" in line else "; ".join(line.get("score_errors", {}).values())
