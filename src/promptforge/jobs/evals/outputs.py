"""What is written from an eval's job: the table of `--out`, and the data of its page."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from promptforge.base.json import from_json, to_json
from promptforge.base.text import printable, shortened
from promptforge.contract.errors import usage_error
from promptforge.contract.spec import spelled
from promptforge.jobs.evals.evaluation import Evaluation
from promptforge.jobs.results import Line
from promptforge.jobs.tables import check_destination, is_table, results_table
from promptforge.journal.jobs import JobRecord, JobRow
from promptforge.runtime.files import save_file

_LONGEST_TEXT = 2000  # on a page
_HOLDING_TEXT = ("confusions", "recall", "reasons", "broken_rows")  # of rows or replies, among the figures of a score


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


def page_data(record: JobRecord, columns: Sequence[str] | None) -> dict[str, Any]:
    """What eval.js draws of a finished eval. Without the data's `columns`, it holds no text of a row or a reply."""

    def cell(line: Line) -> list[Any]:
        remarks = [_problem_of(line), *(f"{name}: {reason}" for name, reason in line.get("reasons", {}).items())]
        texts = [] if columns is None else [_shown(line.get("result")), _shown("; ".join(filter(None, remarks)))]
        return [line["run"], line["ok"], list(line["scores"].values()), *texts]

    job, rows = record.job, []
    for _, group in groupby(_own_rows(record), lambda row: (row.number, row.sample)):
        texts = [row.line for row in group]
        if all(texts):  # else one of its runs has been removed
            lines = list(map(from_json, texts))
            values = [_shown(lines[0]["values"].get(name)) for name in columns or ()]
            rows.append(msgspec.Raw(to_json([values, list(map(cell, lines))])))  # JSON is several times smaller
    figures: dict[str, Any] = dict(job.ending["figures"])
    if columns is None:
        figures["variants"] = list(map(_without_texts, figures["variants"]))
    header = list(map(_shown, columns or ()))
    return figures | {"name": _shown(job.name), "group": job.run_group, "columns": header, "rows": rows}


def _without_texts(variant: dict[str, Any]) -> dict[str, Any]:
    scores = {
        name: {key: value for key, value in score.items() if key not in _HOLDING_TEXT}
        for name, score in variant["scores"].items()
    }
    return variant | {"problems": [], "scores": scores}


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else to_json(value).decode()
    return printable(shortened(text, _LONGEST_TEXT))


def _problem_of(line: Line) -> str:
    return line["error"]["message"] if "error" in line else "; ".join(line.get("score_errors", {}).values())
